package app

import (
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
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
