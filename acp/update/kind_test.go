package update

import (
	"testing"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
)

func TestTheProcessToolHasAKindThatEditorsKnow(t *testing.T) {
	call := runtime.ToolCall{Name: "process", Kind: runtime.ToolProcess}
	check.Equal(t, "kind", DescribeCall(call, 100, nil).ToolKind, runtime.ToolExecute)
}
