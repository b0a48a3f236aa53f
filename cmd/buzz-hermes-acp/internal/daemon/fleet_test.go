package daemon

import (
	"context"
	"log/slog"
	"path/filepath"
	"sync"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// bug is a log that panics when the agent has connected, which it does in a goroutine of its own.
type bug struct{ slog.Handler }

func (bug) Enabled(context.Context, slog.Level) bool { return true }

func (bug) Handle(_ context.Context, r slog.Record) error {
	if r.Message == "connected" {
		panic("a bug")
	}
	return nil
}

func TestAnAgentThatPanicsIsStartedAgainAndTheOtherGoesOn(t *testing.T) {
	relay, hermes, dir := relaytest.Start(relaytest.Options{}), hermestest.Start(hermestest.Options{}), t.TempDir()
	defer relay.Close()
	defer hermes.Close()
	f := &fleet{app: &app.App{EnvFile: filepath.Join(dir, "env")}, members: []*member{{name: settings.DefaultAgent}, {name: "scout"}}}
	for _, m := range f.members {
		check.NoError(t, settings.Save(f.app.Installation().File(m.name), settings.Values{
			settings.PrivateKey: nostr.GenerateKey().Hex(), settings.Owner: nostr.GenerateKey().Public().Npub(), settings.RelayURL: relay.URL(),
			settings.HermesURL: hermes.URL(), settings.HermesKey: hermes.Key(), settings.StateDir: dir, settings.SameUser: "true",
		}))
	}
	check.NoError(t, f.app.Start(app.NoLog))
	defer f.app.Close()
	sound, faulty := f.prepare(f.members[0]), f.prepare(f.members[1])
	faulty.app.Log = slog.New(bug{slog.DiscardHandler})

	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	running.Go(func() { f.supervise(ctx, f.members[0], sound) })
	running.Go(func() { f.supervise(ctx, f.members[1], faulty) })
	check.Eventually(t, "the panic to stop its agent", func() bool { return panics.Is(f.snapshot()[1].problem) })
	check.Eventually(t, "both agents to be well", func() bool { return f.snapshot()[0].health() == nil && f.snapshot()[1].health() == nil })
	check.Equal(t, "the other agent still has its first start", f.snapshot()[0].daemon.app == sound.app, true)
}
