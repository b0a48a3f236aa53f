package status

import (
	"path/filepath"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/service"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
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
	use := func(unit service.Unit) []any {
		a := &app.App{Source: settings.Source{Installation: settings.Installation{EnvFile: file}}, Core: settings.Core{StateDir: own}}
		ok := UseServiceOutbox(a, unit, s)
		return []any{ok, a.Core.StateDir}
	}
	queue := func(root string, state store.ItemState) {
		db := store.New(filepath.Join(root, message.StateName(s.Key.Public(), s.RelayURL)))
		defer db.Close()
		check.NoError(t, db.Write(func(tx *store.Tx) {
			store.OutboxIn(tx).Add(store.OutboxItem{Kind: store.Message, State: state, Body: []byte("{}")})
		}))
	}
	check.Equal(t, "with no service", use(nil), []any{true, own})
	check.Equal(t, "before the service has run", use(unit), []any{false, own})
	queue(services, store.Ready)
	check.Equal(t, "once it has", use(unit), []any{true, services})
	queue(own, store.Refused)
	check.Equal(t, "with a refused message of its own", use(unit), []any{true, services})
	queue(own, store.Ready)
	check.Equal(t, "with one that waits", use(unit), []any{false, own})
}
