package yamledit

import (
	"strings"
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func TestSetChangesOnlyTheValue(t *testing.T) {
	for before, after := range map[string]string{
		"":                                        "a:\n  b: [x, z]\n",
		"# only a note":                           "# only a note\na:\n  b: [x, z]\n",
		"---\nc: 1\n...\n":                        "---\nc: 1\na:\n  b: [x, z]\n...\n",
		"a:\n    # why\n    c: 1\n\nd: é\n":       "a:\n    b: [x, z]\n    # why\n    c: 1\n\nd: é\n",
		"a:  # none yet\nc: 1\n":                  "a:  # none yet\n  b: [x, z]\nc: 1\n",
		"a: null\n":                               "a: {b: [x, z]}\n",
		"a: {}\n":                                 "a: {b: [x, z]}\n",
		"{é: 1, a: {c: 2}}\n":                     "{é: 1, a: {b: [x, z], c: 2}}\n",
		"a:\n  b: old words  # why\n":             "a:\n  b: [x, z]  # why\n",
		"a:\n  b:   # why\n":                      "a:\n  b: [x, z]   # why\n",
		"a: {b: 'it''s ]', c: 1}\n":               "a: {b: [x, z], c: 1}\n",
		"a:\n  b: [\"]\",\n    y] # why\n":        "a:\n  b: [x, z] # why\n",
		"a:\n  b: |\n    one\n    # two\nc: 1\n":  "a:\n  b: [x, z]\nc: 1\n",
		"a:\n  b:\n    # why\n    u: 1\n  c: 1\n": "a:\n  b: [x, z]\n    # why\n  c: 1\n",
		"a:\n  b:\n  - x # mine\n  - y\nc: 1\n":   "a:\n  b:\n  - x # mine\n  - z\nc: 1\n",
		"a: {b: 1}\na: {b: 2}\n":                  "a: {b: 1}\na: {b: [x, z]}\n",
		"s: &s {c: 1}\na: *s\n":                   "s: &s {c: 1}\na: {<<: *s, b: [x, z]}\n",
	} {
		for _, saved := range []*strings.Replacer{strings.NewReplacer(), strings.NewReplacer("\n", "\r\n"), strings.NewReplacer("\n", "\r")} {
			if !strings.Contains(before, "\n") {
				saved = strings.NewReplacer()
			}
			for _, mark := range []string{"", "\ufeff"} {
				got, err := Set(mark+saved.Replace(before), "a.b", "[x, z]")
				check.Equal(t, before, []any{got, err}, []any{mark + saved.Replace(after), nil})
			}
		}
	}
}

func TestSetRefusesToChangeAnythingElse(t *testing.T) {
	for _, text := range []string{"a: &s {c: 1}\nd: *s\n", "s: &s {a: {c: 1}}\n<<: *s\n", "- a list\n", "a: &s {c: *s}\n"} {
		_, err := Set(text, "a.b", "1")
		check.ErrorIs(t, err, ErrLayout)
	}
}

func TestAKeyComesFirstWhereItCannotComeLast(t *testing.T) {
	for before, after := range map[string]string{
		"  model: x\n":                "  a: 1\n  model: x\n",
		"agent:\n  prompt: |\n    hi": "a: 1\nagent:\n  prompt: |\n    hi",
	} {
		got, _ := Set(before, "a", "1")
		check.Equal(t, before, got, after)
	}
}
