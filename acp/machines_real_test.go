//go:build e2e

package acp_test

import (
	"fmt"
	"slices"
	"testing"

	"buzz-hermes-acp/acp/acptest"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestSessionsOnRealHermes(t *testing.T) {
	// The model answers "metered" prompts one round at a time, as a real one is slower than our reading.
	next := make(chan struct{})
	script := func(p hermestest.Prompt) hermestest.Reply {
		reply := recalling(p)
		if p.Input == "metered tool tool" && p.Round > 0 {
			reply.Wait = next
		}
		return reply
	}
	server, err := hermestest.StartReal(t.Context(), hermestest.RealOptions{Bin: setting(t, "HERMES_BIN"), Dir: t.TempDir(), Script: script})
	check.NoError(t, err)
	defer server.Close()
	for name, run := range sessionCases {
		t.Run(name, func(t *testing.T) { run(t, server) })
	}
	for version, hello := range map[int]string{1: `{"protocolVersion":1}`, 2: helloV2} {
		t.Run(fmt.Sprint("the meter follows each call in version ", version), func(t *testing.T) {
			m := newMachine(t, server)
			p := connect(t, newOptions(t, hermes.New(m.runtimeOptions()), m.state))
			p.call("initialize", hello)
			p.StartPrompt(p.open(""), "metered tool tool")
			want := []string{"[1010,64000]", "[2010,64000]", "[3010,64000]"}
			for i, figure := range want {
				if i > 0 {
					next <- struct{}{}
				}
				check.Must(p.AwaitUpdate(p.ctx, func(u acptest.Update) bool { return slices.Contains(fills([]acptest.Update{u}), figure) }))
			}
			check.NoError(t, p.Close())
			check.Equal(t, "figures", fills(p.Updates()), want)
		})
	}
}
