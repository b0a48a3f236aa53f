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

func sweepInEditor(env removalEnv, initialize string) {
	c := env.StartACP(env.Command("acp"))
	var asked atomic.Int32
	c.OnRequest(func(_ string, params json.RawMessage) any {
		asked.Add(1)
		option := gjson.GetBytes(params, `options.#(kind=="allow_always").optionId`).Str
		if option == "" {
			option = "deny"
		}
		return map[string]any{"outcome": map[string]string{"outcome": "selected", "optionId": option}}
	})
	check.NoError(env.T, c.Call(env.Context(), "initialize", json.RawMessage(initialize), nil))
	id, err := c.NewSession(env.Context(), "")
	check.NoError(env.T, err)
	c.StartPrompt(id, "sweep "+env.dir)
	frames := func() string { return fmt.Sprintf("%s", c.Frames()) }
	check.Eventually(env.T, "the answer", func() bool { return strings.Contains(frames(), "end_turn") })
	check.Equal(env.T, "requests", asked.Load(), 2)
	check.Contains(env.T, frames(), "Allow all of this kind for this turn (recursive delete, with rm -r)")
	env.wantRemoved(8)
	env.wantCovered(frames())
}

func TestEightDeletionsTakeOneApprovalInAnEditor(t *testing.T) {
	t.Parallel()
	for name, initialize := range map[string]string{"version 1": editorV1, "version 2": editorV2} {
		t.Run(name, func(t *testing.T) { onFakes(t, func(env removalEnv) { sweepInEditor(env, initialize) }) })
	}
}
