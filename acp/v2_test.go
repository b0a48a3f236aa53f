package acp_test

import (
	"context"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

const helloV2 = `{"protocolVersion":2,"info":{"name":"editor","version":"1"},"capabilities":{"auth":{"terminal":{}}}}`

func TestVersion2StateFollowsTheTurnAndNotACommandBesideIt(t *testing.T) {
	hanging := make(chan context.Context, 1)
	p := connect(t, newOptions(t, echoBackend(hanging), t.TempDir()))
	p.call("initialize", helloV2)
	id := p.open("")
	check.NoError(t, p.StartPrompt(id, "hang").Wait(p.ctx, nil))
	receive(t, hanging)
	check.NoError(t, p.StartPrompt(id, "/help").Wait(p.ctx, nil))
	check.Contains(t, p.await("agent_message_chunk").Text, "/stop")
	p.call("session/resume", object{"sessionId": id})
	check.NoError(t, p.Cancel(id))
	check.NoError(t, p.Close())
	var states []string
	for _, u := range p.Updates() {
		if u.Kind == "state_update" {
			states = append(states, gjson.GetBytes(u.Raw, "[state,stopReason]").Raw)
		}
	}
	check.Equal(t, "states", states, []string{`["running"]`, `["running"]`, `["idle","cancelled"]`})
}

func TestVersion2OffersALoginOnlyWhileThereIsNoKey(t *testing.T) {
	opts := newOptions(t, stubBackend{}, t.TempDir())
	p := connect(t, opts)
	check.Equal(t, "methods with a key", p.call("initialize", helloV2).Get("authMethods").Exists(), false)
	wantRPCError(t, p.Call(p.ctx, "auth/logout", nil, nil), -32601, "no login")

	opts.MissingKey = true
	p = connect(t, opts)
	check.Equal(t, "methods", p.call("initialize", helloV2).Get("authMethods.#.[methodId,type]").Raw, `[["settings","agent"],["init","terminal"]]`)
	p.call("auth/login", `{"methodId":"settings"}`)
	p.call("auth/logout", "{}")
}

func TestHarnessThatSpeaksVersion2IsStillNeverAskedForPermission(t *testing.T) {
	hermes, backend := startHermes(t, hermestest.Options{Script: shellThenSay})
	p := connect(t, newOptions(t, backend, t.TempDir()))
	p.call("initialize", strings.Replace(helloV2, "editor", "buzz-acp", 1))
	id := p.open("")
	check.NoError(t, p.StartPrompt(id, "rm -rf /tmp/cache").Wait(p.ctx, nil))
	check.NoError(t, p.Close())
	check.Contains(t, p.Text(id), "nobody here to ask")
	check.Equal(t, "commands run", len(hermes.Executed()), 0)
}
