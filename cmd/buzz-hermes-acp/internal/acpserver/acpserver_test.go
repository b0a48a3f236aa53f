package acpserver

import (
	"context"
	"testing"

	"buzz-hermes-acp/acp"
	"buzz-hermes-acp/acp/harness"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

func newApp(t *testing.T) *app.App {
	a := &app.App{Source: settings.Source{Env: settings.Values{settings.StateDir: t.TempDir()}}}
	t.Cleanup(a.Close)
	check.NoError(t, a.Configure(app.NoLog))
	return a
}

func TestHarnessRequestBecomesABatch(t *testing.T) {
	current, continued, superseded := []nostr.Event{{Content: "a"}}, []nostr.Event{{Content: "b"}}, []nostr.Event{{Content: "c"}}
	names, choice := map[nostr.PubKey]string{"key": "Ann"}, runtime.Choice{Model: "fast"}
	req := acp.BuzzRequest{Choice: choice, Prompt: harness.Prompt{
		Events: current, Continued: continued, Superseded: superseded, Unconfirmed: true, Names: names, Persona: "Be terse.",
	}}
	want := buzz.Batch{
		Events: current, Continued: continued, Superseded: superseded, Unconfirmed: true, Names: names, Persona: "Be terse.", Choice: choice,
	}
	check.Equal(t, "in an unknown channel", batchOf(req), want)
	req.Scope, want.Channel = harness.ScopeChannel, buzz.SharedChannel
	check.Equal(t, "in a channel", batchOf(req), want)
	req.Scope, want.Channel = harness.ScopeDM, buzz.DirectChannel
	check.Equal(t, "in a direct message", batchOf(req), want)
}

func TestHarnessAgentNeverAnswersWithASavedKey(t *testing.T) {
	a := newApp(t)
	a.Source.Saved = settings.Values{settings.PrivateKey: nostr.GenerateKey().Hex()}
	agent := NewHarnessAgent(a)
	_, err := agent.Answer(t.Context(), acp.BuzzRequest{}, nil)
	check.Contains(t, runtime.Explain(err), "I cannot answer in Buzz", "BUZZ_PRIVATE_KEY: is not set")
	agent.Close()
	check.ErrorIs(t, agent.Steer(t.Context(), acp.BuzzRequest{}), context.Canceled)
}

func TestOnlyALocalClientGetsMCPServersAndReloads(t *testing.T) {
	a := newApp(t)
	describe := func(o acp.Options) []bool { return []bool{o.Remote, o.StartMCP != nil, o.Reload != nil} }
	check.Equal(t, "local", describe(Local(a)), []bool{false, true, true})
	check.Equal(t, "remote", describe(Remote(a)), []bool{true, false, false})
}
