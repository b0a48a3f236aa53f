package status

import (
	"path/filepath"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/service"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/buzz/channel"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

func TestACommandPostsThroughTheServiceUnlessThatWouldStrandAMessage(t *testing.T) {
	own, services, file := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "env")
	unit := service.Unit{"Environment=BUZZ_HERMES_STATE_DIR=" + services, "LoadCredential=env:" + file}
	var s settings.Buzz
	s.Key, s.RelayURL = nostr.GenerateKey(), "wss://relay.invalid"
	type outcome struct {
		state string
		warns bool
	}
	use := func(unit service.Unit) outcome {
		a := &app.App{Source: settings.Source{Installation: settings.Installation{EnvFile: file}}, Core: settings.Core{StateDir: own}}
		explain := UseServiceOutbox(a, unit, s)
		check.NoError(t, explain(nil))
		check.ErrorIs(t, explain(channel.ErrQueued), channel.ErrQueued)
		return outcome{a.Core.StateDir, strings.Contains(explain(channel.ErrQueued).Error(), "the service does not have it")}
	}
	queue := func(root string, state store.ItemState) {
		db := store.New(filepath.Join(root, message.StateName(s.Key.Public(), s.RelayURL)))
		defer db.Close()
		check.NoError(t, db.Write(func(tx *store.Tx) {
			store.OutboxIn(tx).Add(store.OutboxItem{Kind: store.Message, State: state, Body: []byte("{}")})
		}))
	}
	check.Equal(t, "with no service", use(nil), outcome{own, false})
	check.Equal(t, "before the service has run", use(unit), outcome{own, true})
	queue(services, store.Ready)
	check.Equal(t, "once it has", use(unit), outcome{services, false})
	queue(own, store.Refused)
	check.Equal(t, "with a refused message of its own", use(unit), outcome{services, false})
	queue(own, store.Ready)
	check.Equal(t, "with one that waits", use(unit), outcome{own, true})
}
