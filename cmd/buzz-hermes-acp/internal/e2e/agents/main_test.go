// Package agents tests several agents in one installation. The relay is real if BUZZ_TEST_RELAY_URL is set.
package agents

import (
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// install is one installation, whose agents init makes. Its Hermes has the profiles scout and clerk.
type install struct {
	*testenv.Env
	relayURL string
	owner    *testenv.OwnerClient
	agents   map[string]agent
}

type agent struct {
	key    *nostr.SecretKey
	file   string
	output string // of its init
}

// newInstall returns an installation on the fake relay, with no agent yet.
func newInstall(t *testing.T, script hermestest.Script) *install {
	t.Parallel()
	profiles := map[string]hermestest.Options{"scout": {Script: script}, "clerk": {Script: script}}
	env := testenv.New(t, testenv.Options{Hermes: hermestest.Options{Script: script, Profiles: profiles}})
	env.ClearSettings()
	env.Vars["BUZZ_HERMES_API_KEY"] = env.Hermes.Key()
	return &install{Env: env, relayURL: env.Relay.URL(), agents: map[string]agent{}}
}

func (in *install) preferRealRelay() *install {
	in.relayURL = in.RelayURL()
	in.T.Logf("the relay is %s", in.relayURL)
	return in
}

// addDefault makes the default agent, which is called Hermes.
func (in *install) addDefault(flags ...string) agent {
	url := in.Vars["BUZZ_HERMES_URL"]
	if in.Hermes != nil {
		url = in.Hermes.URL()
	}
	return in.add("default", append([]string{"--hermes-url", url, "--relay", in.relayURL, "--owner", in.Owner.Public().Npub()}, flags...)...)
}

func (in *install) add(name string, flags ...string) agent {
	in.T.Helper()
	a := agent{output: in.MustRun("", append([]string{"init", "--agent", name}, flags...)...).Stdout}
	a.file = regexp.MustCompile(`The settings are saved in (.+)\.\n`).FindStringSubmatch(a.output)[1]
	a.key = check.Must(settings.Load(nil, a.file, false)).SavedKey()
	in.agents[strings.ToLower(name)] = a
	return a
}

func (a agent) saved() settings.Values { return check.Must(settings.ReadFile(a.file)) }

func (a agent) save(t testenv.T, values settings.Values) {
	t.Helper()
	check.NoError(t, settings.Save(a.file, values))
}

func (in *install) stateOf(a agent) string {
	return filepath.Join(in.Vars["BUZZ_HERMES_STATE_DIR"], message.StateName(a.key.Public(), in.relayURL))
}

// openChannel puts the owner, the agents and some others in a new channel. Nobody has the role of a bot.
func (in *install) openChannel(others ...nostr.PubKey) {
	in.T.Helper()
	for _, a := range in.agents {
		others = append(others, a.key.Public())
	}
	in.owner = in.ConnectOwner(in.relayURL)
	in.Channel.ID = in.owner.CreateChannel(relaytest.Channel{Members: others})
}

// startAll runs relay --all, and returns once the given agents are connected.
func (in *install) startAll(connected ...string) *testenv.Server {
	in.T.Helper()
	in.Vars["BUZZ_HERMES_LISTEN"] = "127.0.0.1:0"
	cmd, log := in.Command("relay", "--all"), &testenv.Log{}
	cmd.Stderr = io.MultiWriter(log, in.Log)
	server := &testenv.Server{Process: in.StartCommand(cmd), Log: log}
	server.Address = log.Await(in.T, `listening address=(\S+)`)[1]
	for _, name := range connected {
		log.Await(in.T, `INF connected agent=`+name)
	}
	return server
}

func (in *install) ask(name, text string) nostr.Event {
	return in.owner.Publish(testenv.Message(in.Channel.ID, "", text, in.agents[name].key.Public()))
}

// wantAnswer waits for the one answer to a message, and checks which agent gave it.
func (in *install) wantAnswer(to nostr.Event, by string) nostr.Event {
	in.T.Helper()
	answer := in.owner.AwaitAnswer(to)
	check.Equal(in.T, "who answered "+to.Content, answer.PubKey, in.agents[by].key.Public())
	return answer
}
