package runtime

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"buzz-hermes-acp/runtime/check"
)

func TestLeadingReasoningIsNoPartOfTheAnswer(t *testing.T) {
	for message, want := range map[string][2]string{
		"<mm:think>2+2</mm:think>It is 4.":                       {"2+2", "It is 4."},
		"\n <THINKING>a\nb</think>\n\nIt is 4.":                  {"a\nb", "It is 4."},
		"<think>a</think>\n<reasoning n=\"1\">b</reasoning> 4":   {"ab", "4"},
		"[THINK]a[/THINK]◁think▷b◁/think▷4":                      {"ab", "4"},
		"<|begin_of_thought|>a<|end_of_thought|>4":               {"a", "4"},
		"<think>not `</think>` or <thought>x</thought></think>4": {"not `</think>` or <thought>x</thought>", "4"},
		"<think>use `ls`</think>4":                               {"use `ls`", "4"},
		"<think>a</think>Write <think>b</think>.":                {"a", "Write <think>b</think>."},
		"Let me add.\n</think>\n\nIt is 4.":                      {"Let me add.\n", "It is 4."},
		"adding</mm:think>It is 4.":                              {"adding", "It is 4."},
		"</think>\n4":                                            {"", "4"},
		"<think>never closed </thi":                              {"never closed </thi", ""},
	} {
		thought, answer := splitReasoning(message)
		check.Equal(t, message, [2]string{thought, answer}, want)
	}
}

func TestAModelThatBeganWithReasoningLosesItsLaterBlocksToo(t *testing.T) {
	for message, want := range map[string][2]string{
		"<mm:think>a</mm:think>It is 4.\n\n<mm:think>b\n\nc</mm:think>\nSaved.": {"ab\n\nc", "It is 4.\n\nSaved."},
		"<think>a</think>4\n\n<think>b</think>\n\n<think>c</think>5":            {"abc", "4\n\n5"},
		"<think>a</think>```\nSo\n\n<think>b</think>\n```":                      {"a", "```\nSo\n\n<think>b</think>\n```"},
		"<think>a</think>Yes.\n\n<think> opens it.":                             {"a", "Yes.\n\n<think> opens it."},
		"Like this:\n\n<think>b</think>":                                        {"", "Like this:\n\n<think>b</think>"},
	} {
		thought, answer := splitReasoning(message)
		check.Equal(t, message, [2]string{thought, answer}, want)
	}
}

func TestTagsInsideAnAnswerStay(t *testing.T) {
	for _, message := range []string{
		"Models write <think>a.</think> First.", "End it with </think> and go on.", "用</think>结束", "It ends with \"</think>\".", "`<think>` is a tag",
		"```\na.\n</think>\nB\n```", "<thinker>a</thinker>", "[think](https://example.org)", "  <b>bold</b>", "<thi", "\n", "",
	} {
		thought, answer := splitReasoning(message)
		check.Equal(t, message, [2]string{thought, answer}, [2]string{"", message})
	}
}

func TestReasoningIsFoundHoweverTheStreamIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var message, wantThought string
		for _, name := range rapid.SliceOfN(rapid.SampledFrom([]string{"think", "mm:think", "Thinking", "reasoning"}), 0, 3).Draw(t, "blocks") {
			words := rapid.StringMatching(`[a-c<>/\[ \n想]{0,12}`).Draw(t, "thought")
			message, wantThought = message+"<"+name+">"+words+"</"+name+">\n", wantThought+words
		}
		wantText := rapid.StringMatching(`(<b>|\[|[A-C答])([a-c \n]|<think>|x </think>){0,8}`).Draw(t, "answer")
		var f reasoningFilter
		var thoughts, texts strings.Builder
		collect := func(thought, text string) {
			thoughts.WriteString(thought)
			texts.WriteString(text)
		}
		for rest := message + wantText; rest != ""; {
			size := rapid.IntRange(1, len(rest)).Draw(t, "piece")
			collect(f.write(rest[:size]))
			rest = rest[size:]
		}
		collect(f.flush())
		check.Equal(t, "thought and text", []string{thoughts.String(), texts.String()}, []string{wantThought, wantText})
	})
}
