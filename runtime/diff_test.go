package runtime

import (
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func TestUnifiedDiffHasOnlyTheHunks(t *testing.T) {
	for d, want := range map[Diff]string{
		{Old: "a\n", New: "a\n"}:         "",
		{New: "a\n", Created: true}:      "@@ -0,0 +1,1 @@\n+a\n",
		{Old: "@@\na\n", New: "@@\nb\n"}: "@@ -1,2 +1,2 @@\n @@\n-a\n+b\n",
	} {
		check.Equal(t, "diff", d.Unified(), want)
	}
}
