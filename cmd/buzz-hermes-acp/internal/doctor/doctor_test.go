package doctor

import (
	"os"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app/apptest"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/secret"
)

// summary lists each check as "name:status".
func summary(r Report) string {
	var checks []string
	for _, c := range r.Checks {
		checks = append(checks, c.Name+":"+string(c.Status))
	}
	return strings.Join(checks, " ")
}

func TestWizardAsksAgainAfterABadAnswerAndDoctorAcceptsTheResult(t *testing.T) {
	a, server := apptest.New(t)
	fake, owner := relaytest.Start(relaytest.Options{}), nostr.GenerateKey().Public()
	defer fake.Close()
	var out strings.Builder
	answers := strings.NewReader(fake.URL() + "\nyes\nnot a key\n" + owner.Npub() + "\n")
	check.NoError(t, setup.Init(t.Context(), a, setup.Options{Name: "Ops"}, answers, &out))
	check.Contains(t, out.String(), "Hermes answers at", "That will not do", "Its owner is "+owner.Npub(), "To do: in Buzz", "mention @Ops")
	check.Lacks(t, out.String(), server.Key())
	saved, err := settings.ReadFile(a.EnvFile)
	check.NoError(t, err)
	check.Equal(t, "saved owner", saved[settings.Owner], owner.Npub())

	report := Diagnose(t.Context(), a)
	check.Contains(t, summary(report), "channels:fail")
	check.Equal(t, "ok without a channel", report.OK, false)
	fake.AddChannel(relaytest.Channel{Name: "ops", Bots: []nostr.PubKey{a.Source.SavedKey().Public()}})
	report = Diagnose(t.Context(), a)
	check.Contains(t, summary(report), "settings:ok hermes:ok approvals:skip config:warn state:ok owner-tag:ok relay:ok", "membership:ok socket:ok channels:ok")
	check.Equal(t, "ok with a channel", report.OK, true)
}

func TestDoctorSkipsWhatBadSettingsMakeMeaningless(t *testing.T) {
	a, server := apptest.New(t)
	t.Setenv("BUZZ_HERMES_KEEPALIVE", server.Key())
	report := Diagnose(t.Context(), a)
	check.Equal(t, "checks", summary(report), "settings:fail hermes:skip relay:skip")
	var out strings.Builder
	report.Print(&out)
	check.Contains(t, out.String(), "BUZZ_HERMES_KEEPALIVE: expected a duration", secret.Placeholder, "Fix: correct it in the environment")
	check.Lacks(t, out.String(), server.Key())
}

func TestAFixNamesWhereTheSettingIs(t *testing.T) {
	a, _ := apptest.New(t)
	check.NoError(t, os.WriteFile(a.EnvFile, []byte("BUZZ_HERMES_KEEPALIVE=soon\nBUZZ_RELAY_ULR=ws://127.0.0.1:1\n"), 0o600))
	checks := Diagnose(t.Context(), a).Checks
	check.Equal(t, "fixes", []string{checks[0].Fix, checks[1].Fix}, []string{"correct it in " + a.EnvFile, "rename it to BUZZ_RELAY_URL in " + a.EnvFile})
	a.EnvFile += "2"
	check.Contains(t, Diagnose(t.Context(), a).Checks[0].Fix, "name settings that exist")
}
