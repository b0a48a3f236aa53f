package approval

import (
	"strings"
	"testing"

	"buzz-hermes-acp/runtime/buzz/poll"
)

func FuzzDecision(f *testing.F) {
	for text, want := range map[string]Decision{
		"approve G2H3J4": {Approve: true, Code: "G2H3J4"}, " `Deny g2h3j4`.": {Code: "G2H3J4"}, "**approve** `G2H3J4`": {Approve: true, Code: "G2H3J4"},
		"approve G2H3J4 all": {true, true, "G2H3J4"}, "approve all g2h3j4": {true, true, "G2H3J4"}, "deny all G2H3J4": {}, "approve all": {},
		"approve G2H3J4 not": {}, "do not approve": {}, "approve": {}, "approved G2H3J4": {}, "": {},
	} {
		if got, _ := ParseDecision(text); got != want {
			f.Errorf("%q: got %v, want %v", text, got, want)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		v, ok := ParseDecision(text)
		bare := strings.ToUpper(strings.Join(strings.Fields(strings.NewReplacer("`", "", "*", "", ".", "", "!", "", ",", " ").Replace(poll.BareEmoji(text))), " "))
		if v.WholeKind {
			bare = strings.Replace(bare, " ALL", "", 1)
		}
		if ok && v.Approve && v.HasCode() && bare != "APPROVE "+v.Code {
			t.Errorf("%q counts as consent", text)
		}
	})
}
