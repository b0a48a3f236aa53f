package hermes

import (
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func TestEachPartOfAJoinedAnswerLosesItsReasoning(t *testing.T) {
	for _, last := range []string{"<mm:think>done?</mm:think>Saved.", "It is stored.</think>\n\nSaved."} {
		check.Equal(t, last, joinAnswer([]string{"<think>only this</think>", "It is 4."}, last), "It is 4.\n\nSaved.")
	}
}
