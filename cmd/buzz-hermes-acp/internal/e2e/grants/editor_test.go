package grants

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/check"
)

// The params of initialize in ACP's two versions.
const (
	editorV1 = `{"protocolVersion":1}`
	editorV2 = `{"protocolVersion":2,"info":{"name":"editor","version":"1"}}`
)

func sweepInEditor(w world, initialize string) {
	c := w.StartACP(w.Command("acp"))
	var asked atomic.Int32
	c.OnRequest(func(_ string, params json.RawMessage) any {
		asked.Add(1)
		option := gjson.GetBytes(params, `options.#(kind=="allow_always").optionId`).Str
		if option == "" {
			option = "deny"
		}
		return map[string]any{"outcome": map[string]string{"outcome": "selected", "optionId": option}}
	})
	check.NoError(w.T, c.Call(w.Context(), "initialize", json.RawMessage(initialize), nil))
	id, err := c.NewSession(w.Context(), "")
	check.NoError(w.T, err)
	c.StartPrompt(id, "sweep "+w.dir)
	frames := func() string { return fmt.Sprintf("%s", c.Frames()) }
	check.Eventually(w.T, "the answer", func() bool { return strings.Contains(frames(), "end_turn") })
	check.Equal(w.T, "requests", asked.Load(), 2)
	check.Contains(w.T, frames(), "Allow all of this kind for this turn (recursive delete, with rm -r)")
	w.wantRemoved(8)
	w.wantCovered(frames())
}

func TestEightDeletionsTakeOneApprovalInAnEditor(t *testing.T) {
	t.Parallel()
	for name, initialize := range map[string]string{"version 1": editorV1, "version 2": editorV2} {
		t.Run(name, func(t *testing.T) { onFakes(t, func(w world) { sweepInEditor(w, initialize) }) })
	}
}
