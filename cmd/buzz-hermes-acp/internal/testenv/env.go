// Package testenv is the environment in which tests, the demo and the benchmark run the real
// binary: an agent, its owner, a relay in memory and a scripted Hermes. It is never linked into that binary.
package testenv

import (
	"context"
	"encoding/json"
	"maps"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// maxLogShown is how many bytes from the end of the log a failed test prints.
const maxLogShown = 8000

// Options configure the fakes. The zero value is a classic Hermes that says "pong", and an open relay.
type Options struct {
	Hermes hermestest.Options
	Relay  relaytest.Options
	// Obedient makes [Obey] the model's script. [Model.Release] ends its held turns.
	Obedient bool
	// Verbose turns on the debug log.
	Verbose bool
}

// Env is the environment of one test. Any error ends the test. When the test is over, Env stops
// what it started, and prints the log if the test failed.
type Env struct {
	T T
	// Bin is the program under test, and Dir is its home and working directory.
	Bin, Dir string
	// Vars are all the environment variables of the next command.
	Vars map[string]string
	// Log holds the stderr of every harness process and daemon.
	Log *Log

	Owner, Agent *nostr.SecretKey
	Relay        *relaytest.Relay
	// Hermes is the fake. It is nil after [Env.UseRealHermes].
	Hermes *hermestest.Server

	// Channel is named "ops", and holds the owner and the agent.
	Channel *Channel
	Posts   *Posts
	Model   *Model
	State   *State
}

// New starts the fakes, and sets the variables with which the binary uses them.
func New(t T, opts Options) *Env {
	t.Helper()
	env := &Env{T: t, Bin: binPath, Dir: t.TempDir(), Log: &Log{}, Owner: nostr.GenerateKey()}
	env.Posts, env.Model, env.State = &Posts{env: env}, newModel(env), &State{env}
	if opts.Obedient {
		opts.Hermes.Script = Obey(env.Model.released)
	}
	env.Hermes, env.Relay = hermestest.Start(opts.Hermes), relaytest.Start(relaytest.OfChosenGeneration(opts.Relay))
	env.Model.prompts = env.Hermes.Prompts
	t.Cleanup(env.Hermes.Close)
	t.Cleanup(env.Relay.Close)
	t.Cleanup(func() {
		if text := env.Log.String(); t.Failed() {
			t.Logf("stderr:\n%s", text[max(0, len(text)-maxLogShown):])
		}
	})

	env.ClearSettings()
	env.UseAgent(nostr.GenerateKey())
	maps.Copy(env.Vars, map[string]string{
		"BUZZ_HERMES_URL": env.Hermes.URL(), "BUZZ_HERMES_API_KEY": env.Hermes.Key(), "BUZZ_HERMES_STATE_DIR": filepath.Join(env.Dir, "state"),
		"BUZZ_RELAY_URL": env.Relay.URL(), "BUZZ_AUTH_TAG": env.OwnerTag(env.Agent),
	})
	if opts.Verbose {
		env.Vars["BUZZ_HERMES_DEBUG"] = "true"
	}
	env.Channel = env.In(env.AddChannel("ops"))
	env.SetName(env.Owner, "Owner")
	return env
}

// ClearSettings removes every variable but those that name the home directory, and the one that accepts
// a Hermes of the same user, which every Hermes of a test is.
func (env *Env) ClearSettings() {
	env.Vars = map[string]string{
		"HOME": env.Dir, "USERPROFILE": env.Dir, "AppData": filepath.Join(env.Dir, ".config"), "LocalAppData": filepath.Join(env.Dir, ".local"),
		"SystemRoot": os.Getenv("SystemRoot"), "BUZZ_HERMES_SAME_USER": "true",
	}
}

// UseAgent makes key the agent of later commands. It leaves the owner's tag as it is.
func (env *Env) UseAgent(key *nostr.SecretKey) {
	env.Agent, env.Posts.Author, env.Vars["BUZZ_PRIVATE_KEY"] = key, key.Public(), key.Nsec()
}

// ForAgent returns a copy whose commands run as another agent of the owner's. The handle may be "".
func (env *Env) ForAgent(key *nostr.SecretKey, handle string) *Env {
	env.T.Helper()
	other := *env
	other.Vars = maps.Clone(env.Vars)
	maps.Copy(other.Vars, map[string]string{"BUZZ_PRIVATE_KEY": key.Nsec(), "BUZZ_AUTH_TAG": env.OwnerTag(key), "BUZZ_AGENT_HANDLE": handle})
	return &other
}

// OwnerTag returns the value of BUZZ_AUTH_TAG with which the owner vouches for an agent.
func (env *Env) OwnerTag(agent *nostr.SecretKey) string {
	env.T.Helper()
	tag, err := env.Owner.Attest(agent.Public(), "")
	check.NoError(env.T, err)
	return tag.String()
}

// UseOwnerKey names the owner by public key in place of the owner's tag.
func (env *Env) UseOwnerKey() {
	delete(env.Vars, "BUZZ_AUTH_TAG")
	env.Vars["BUZZ_ACP_AGENT_OWNER"] = env.Owner.Public().Npub()
}

// UseRealHermes points later commands at a Hermes from [StartRealHermes].
func (env *Env) UseRealHermes(hermes *hermestest.Real) {
	env.Vars["BUZZ_HERMES_URL"], env.Vars["BUZZ_HERMES_API_KEY"] = hermes.URL(), hermes.Key()
	env.Hermes, env.Model.prompts = nil, hermes.Model().Prompts
}

// UseProvider points later commands at a scripted provider in place of Hermes.
func (env *Env) UseProvider(script hermestest.Script) {
	provider := hermestest.StartModel(script)
	env.T.Cleanup(provider.Close)
	delete(env.Vars, "BUZZ_HERMES_URL")
	delete(env.Vars, "BUZZ_HERMES_API_KEY")
	maps.Copy(env.Vars, map[string]string{
		"BUZZ_AGENT_BASE_URL": provider.URL(), "BUZZ_AGENT_API_KEY": "provider-key", "BUZZ_AGENT_MODEL": hermestest.DefaultModel,
	})
	env.Model.prompts = provider.Prompts
}

// Context returns a context for one wait. It ends after [check.Timeout].
func (env *Env) Context() context.Context {
	ctx, cancel := context.WithTimeout(env.T.Context(), check.Timeout)
	env.T.Cleanup(cancel)
	return ctx
}

func (env *Env) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(env.Dir, name)
}

// WriteFile creates a file and its directories, and returns its path. A relative name is under [Env.Dir].
func (env *Env) WriteFile(name, text string) string {
	env.T.Helper()
	path := env.path(name)
	check.NoError(env.T, os.MkdirAll(filepath.Dir(path), 0o700))
	check.NoError(env.T, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// ReadFile returns the content of a file. A relative name is under [Env.Dir].
func (env *Env) ReadFile(name string) string {
	env.T.Helper()
	data, err := os.ReadFile(env.path(name))
	check.NoError(env.T, err)
	return string(data)
}

// ListDir returns the names in a directory under [Env.Dir], or nil if there is no such directory.
func (env *Env) ListDir(dir string) (names []string) {
	entries, _ := os.ReadDir(env.path(dir))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// DeadAddress returns a host and port of the test's own at which every connection is dropped.
func DeadAddress(t T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	return listener.Addr().String()
}

// FreeAddress returns a host and port at which connections are refused until a command listens there.
func FreeAddress(t T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check.NoError(t, err)
	defer listener.Close()
	release, err := hermestest.HoldPort(listener)
	check.NoError(t, err)
	t.Cleanup(release)
	return listener.Addr().String()
}

// Decode parses JSON text.
func Decode[V any](t T, text string) (v V) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return v
}

// AwaitNextSecond returns once a new event would be dated after all that exist now.
func AwaitNextSecond(t T) {
	t.Helper()
	now := nostr.Now()
	check.Eventually(t, "the next second", func() bool { return nostr.Now() > now })
}

// FailRelayOnce gives a fault to the first call to the relay that matches and is not for a status message.
// The test fails if there is no such call.
func (env *Env) FailRelayOnce(fault relaytest.Fault, matches func(relaytest.Call) bool) {
	var given atomic.Bool
	env.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		isStatus := c.Event != nil && message.IsProgress(*c.Event)
		if !isStatus && matches(c) && !given.Swap(true) {
			return fault
		}
		return relaytest.Fault{}
	})
	env.T.Cleanup(func() { check.Equal(env.T, "a call met the fault", given.Load(), true) })
}
