package runtime

import (
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func TestOnlyThanksAndAgreementAreCourtesy(t *testing.T) {
	for _, text := range []string{"thanks", "Thank you so much!", "ok, great 👍🏽", "LGTM.", "+1", "谢谢！", "yes please"} {
		check.Equal(t, text, IsCourtesy(text), true)
	}
	for _, text := range []string{"", "no", "no thanks", "ok?", "thanks, but use staging", "typo", "tyok", "👎", "not good", "okay wait", "!!!", "..."} {
		check.Equal(t, text, IsCourtesy(text), false)
	}
}
