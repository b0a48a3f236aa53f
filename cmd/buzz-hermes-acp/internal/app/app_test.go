package app

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/buzz/profile"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/secret"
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

func TestAPersonIsWarnedInASentenceUnlessALevelIsSet(t *testing.T) {
	const key = "a-key-of-sixteen-or-more"
	for level, want := range map[string]string{"": "Warning: the list is short (page 2; refused " + secret.Placeholder + "[2J).\n", "INFO": " INF all is well\n"} {
		var out strings.Builder
		a := &App{Stderr: &out, notes: true, Source: settings.Source{Env: settings.Values{"LOG_LEVEL": level, settings.HermesKey: key}}}
		check.NoError(t, a.Configure(slog.LevelWarn))
		a.Log.Info("all is well")
		a.Log.With("page", 2).Warn("the list is short", "err", errors.New("refused "+key+"\x1b[2J"))
		check.Contains(t, out.String(), want)
		check.Equal(t, "only the warning", out.String() == want, level == "")
	}
}
