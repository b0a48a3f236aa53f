package runtime_test

import (
	"testing"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
)

func TestAReplyNamesChoicesOrIsKeptAsItIs(t *testing.T) {
	const first = "Salt and pepper (Recommended)"
	one := runtime.Question{Choices: []string{first, "Oil, cold", "Lime"}}
	several, numbers := one, runtime.Question{Choices: []string{"2", "4", "8"}}
	several.Multiple = true
	for _, c := range []struct {
		q    runtime.Question
		text string
		want runtime.Reply
	}{
		{one, " 2. ", runtime.Reply{"Oil, cold"}},
		{one, "Option #3", runtime.Reply{"Lime"}},
		{one, "3️⃣", runtime.Reply{"Lime"}},
		{one, "salt and  PEPPER!", runtime.Reply{first}},
		{one, "4", runtime.Reply{"4"}},
		{one, "0", runtime.Reply{"0"}},
		{one, "1, 2", runtime.Reply{"1, 2"}},
		{one, "not lime", runtime.Reply{"not lime"}},
		{one, " \n", nil},
		{numbers, "2", runtime.Reply{"2"}},
		{several, "3 1 3", runtime.Reply{"Lime", first}},
		{several, "1, 2 and 3", runtime.Reply{first, "Oil, cold", "Lime"}},
		{several, "lime, salt and pepper", runtime.Reply{"Lime", first}},
		{several, "oil, cold", runtime.Reply{"Oil, cold"}},
		{several, "1, but not 3", runtime.Reply{"1, but not 3"}},
		{runtime.Question{}, "1", runtime.Reply{"1"}},
	} {
		check.Equal(t, "the reply of "+c.text, c.q.Read(c.text), c.want)
	}
}
