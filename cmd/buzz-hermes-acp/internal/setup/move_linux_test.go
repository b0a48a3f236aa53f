package setup

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup/dialog"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// remoteHermes is an address that belongs to no machine. Nothing is sent to it.
const remoteHermes = "https://192.0.2.1"

func saveAgent(t *testing.T, values settings.Values) (earlier earlierAgent, home string) {
	home = t.TempDir()
	dir := filepath.Join(home, ".config", settings.Program)
	values[settings.KeyFile] = filepath.Join(dir, "identity.json")
	_, err := settings.CreateIdentity(values[settings.KeyFile])
	check.NoError(t, err)
	check.NoError(t, settings.Save(filepath.Join(dir, "env"), values))
	return agentInHome(home, settings.DefaultAgent), home
}

func newServiceApp(saved settings.Values) (*app.App, *dialog.Dialog, *strings.Builder) {
	out := &strings.Builder{}
	return &app.App{Source: settings.Source{File: "/root/service/env", Env: settings.Values{}, Saved: saved}}, dialog.New(nil, out, false), out
}

func TestTheServiceTakesOverAnAgentWhoseKeyHermesCannotRead(t *testing.T) {
	earlier, _ := saveAgent(t, settings.Values{settings.HermesURL: remoteHermes, settings.Handle: "Ops", settings.LogFile: "/etc/passwd"})
	a, ui, out := newServiceApp(nil)
	check.Equal(t, "to be saved", adopt(a, ui, earlier, false), settings.Values{settings.HermesURL: remoteHermes, settings.Handle: "Ops", settings.PrivateKey: earlier.key.Nsec()})
	check.Equal(t, "the service's key", a.Source.SavedKey().Public(), earlier.key.Public())
	check.Contains(t, out.String(), "takes over the agent "+earlier.key.Public().Npub(), "BUZZ_HERMES_LOG_FILE is left out")
	check.Lacks(t, out.String(), earlier.key.Nsec())

	a, ui, _ = newServiceApp(settings.Values{settings.Handle: "Other"})
	check.Equal(t, "beside settings of the service's own", adopt(a, ui, earlier, false), settings.Values{})
}

func TestTheServiceTakesOverAKeyThatHermesCanReadOnlyIfToldTo(t *testing.T) {
	local := hermestest.Start(hermestest.Options{})
	defer local.Close()
	earlier, _ := saveAgent(t, settings.Values{settings.HermesURL: local.URL()})
	a, ui, out := newServiceApp(nil)
	check.Equal(t, "to be saved", adopt(a, ui, earlier, false), settings.Values{})
	check.Contains(t, out.String(), "is not moved", "--same-user")
	check.Equal(t, "the key", adopt(a, ui, earlier, true)[settings.PrivateKey], earlier.key.Nsec())
}

func TestTheServiceGoesOnFromTheAgentsState(t *testing.T) {
	earlier, home := saveAgent(t, settings.Values{})
	b, to := settings.Buzz{RelayURL: "ws://127.0.0.1"}, filepath.Join(t.TempDir(), "service")
	b.Key = earlier.key
	name := message.StateName(b.Key.Public(), b.RelayURL)
	setFirstStart := func(date nostr.Timestamp) *store.Store {
		db := store.New(filepath.Join(home, ".local", "state", settings.Program, name))
		check.NoError(t, db.Write(func(tx *store.Tx) { store.CursorsIn(tx).PutListener(store.Listener{FirstStart: date}) }))
		return db
	}
	a, ui, _ := newServiceApp(nil)
	running := setFirstStart(7)
	check.Contains(t, fmt.Sprint(moveState(a, ui, b, earlier, to)), fmt.Sprint("process ", os.Getpid()), "stop it")
	running.Close()
	check.NoError(t, moveState(a, ui, b, earlier, to))
	setFirstStart(8).Close()
	check.NoError(t, moveState(a, ui, b, earlier, to)) // the service's own state is kept

	moved := store.New(filepath.Join(to, name))
	defer moved.Close()
	check.NoError(t, moved.Read(func(tx *store.Tx) { check.Equal(t, "first start", store.CursorsIn(tx).Listener().FirstStart, 7) }))
}
