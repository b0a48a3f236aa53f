package app

import (
	"context"
	"testing"

	"buzz-hermes-acp/acp"
	"buzz-hermes-acp/acp/harness"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/buzz/profile"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

func newApp(t *testing.T, env settings.Values) *App {
	env[settings.StateDir] = t.TempDir()
	a := &App{Source: settings.Source{Env: env}}
	t.Cleanup(a.Close)
	check.NoError(t, a.Configure(NoLog))
	return a
}

func TestProfileOffersTheAgentToThoseWhoMayAsk(t *testing.T) {
	owner, friend := nostr.GenerateKey().Public(), nostr.GenerateKey().Public()
	for audience, want := range map[rights.Audience]profile.Profile{
		rights.OwnerOnly: {Allowed: []nostr.PubKey{owner}},
		rights.Allowlist: {Allowed: []nostr.PubKey{owner, friend}},
		rights.Anyone:    {Allowed: []nostr.PubKey{owner}, Anyone: true},
		rights.Nobody:    {Allowed: []nostr.PubKey{}},
	} {
		policy := rights.Policy{Audience: audience, Allow: []nostr.PubKey{friend, owner}}
		agent := Agent{Settings: settings.Buzz{Owner: owner, Rights: policy, Intake: settings.Intake{PublishProfile: true}}}
		check.Equal(t, string(audience), agent.WantedProfile(), want)
	}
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
	a := newApp(t, settings.Values{})
	a.Source.Saved = settings.Values{settings.PrivateKey: nostr.GenerateKey().Hex()}
	agent := a.HarnessAgent()
	_, err := agent.Answer(t.Context(), acp.BuzzRequest{}, nil)
	check.Contains(t, runtime.Explain(err), "I cannot answer in Buzz", "BUZZ_PRIVATE_KEY: is not set")
	agent.Close()
	check.ErrorIs(t, agent.Steer(t.Context(), acp.BuzzRequest{}), context.Canceled)
}

func TestOnlyALocalClientGetsMCPServersAndReloads(t *testing.T) {
	a := newApp(t, settings.Values{})
	describe := func(o acp.Options) []bool { return []bool{o.Remote, o.StartMCP != nil, o.Reload != nil} }
	check.Equal(t, "local", describe(a.LocalACP()), []bool{false, true, true})
	check.Equal(t, "remote", describe(a.RemoteACP()), []bool{true, false, false})
}

func TestTheLoginCommandNamesThisAgentsSettings(t *testing.T) {
	a := App{Source: settings.Source{Installation: settings.Installation{EnvFile: "/srv/my bot/env"}, Agent: "scout"}}
	check.Equal(t, "by hand", a.LoginCommand(), "buzz-hermes-acp init --login --env-file '/srv/my bot/env' --agent scout")
	a.Source.Env = settings.Values{"CREDENTIALS_DIRECTORY": "/run/credentials/x"}
	check.Equal(t, "as a service", a.LoginCommand(), "sudo buzz-hermes-acp init --login --agent scout")
}
