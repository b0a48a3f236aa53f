package approval

import (
	"strings"
	"testing"
)

func FuzzDecision(f *testing.F) {
	for text, want := range map[string]Decision{
		"approve G2H3J4": {true, "G2H3J4"}, " `Deny g2h3j4`.": {false, "G2H3J4"}, "**approve** `G2H3J4`": {true, "G2H3J4"},
		"approve G2H3J4 not": {}, "do not approve": {}, "approve": {}, "approved G2H3J4": {}, "": {},
	} {
		if got, _ := ParseDecision(text); got != want {
			f.Errorf("%q: got %v, want %v", text, got, want)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		v, ok := ParseDecision(text)
		bare := strings.ToUpper(strings.Join(strings.Fields(strings.NewReplacer("`", "", "*", "", ".", "", "!", "").Replace(text)), " "))
		if ok && v.Approve && v.HasCode() && bare != "APPROVE "+v.Code {
			t.Errorf("%q counts as consent", text)
		}
	})
}
