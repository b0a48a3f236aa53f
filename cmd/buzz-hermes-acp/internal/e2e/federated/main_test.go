// Package federated_test runs the binary in a community that requires federated identity.
package federated_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/federated/federatedtest"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const adapterVariable = "BUZZ_HERMES_IDENTITY_URL"

type community struct {
	*testenv.Env
	adapter    *federatedtest.Adapter
	federation *relaytest.Federation
}

// newCommunity starts the fakes, and names the adapter in the environment. The agent is not enrolled.
func newCommunity(t *testing.T, config federatedtest.Config, opts testenv.Options) *community {
	t.Parallel()
	c := &community{adapter: federatedtest.New(config)}
	c.federation = &relaytest.Federation{Verify: c.adapter.Verify}
	opts.Relay.Federation = c.federation
	c.Env = testenv.New(t, opts)
	c.adapter.Change(func(config *federatedtest.Config) {
		config.Owner, config.Relay = c.Owner.Public(), strings.Replace(c.Relay.URL(), "ws", "wss", 1)
	})
	server := httptest.NewServer(c.adapter)
	t.Cleanup(server.Close)
	c.Vars[adapterVariable] = server.URL + "/nip-fa/"
	return c
}

// signIn is a running init --login that has printed its page.
type signIn struct {
	*testenv.Process
	page   string
	input  io.WriteCloser
	output *testenv.Log
}

func (c *community) beginLogin(args ...string) signIn {
	cmd, output := c.Command(append([]string{"init", "--login"}, args...)...), &testenv.Log{}
	cmd.Stdout, cmd.Stderr = io.MultiWriter(output, c.Log), io.MultiWriter(output, c.Log)
	s := signIn{input: check.Must(cmd.StdinPipe()), output: output}
	s.Process = c.StartCommand(cmd)
	s.page = output.Await(c.T, `(http://\S+/v1/login/start\S+)\n`)[1]
	return s
}

// lastAddress is where a browser on another machine ends.
func lastAddress(page string) string {
	browser := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := browser.Get(page)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	return resp.Header.Get("Location")
}

// login enrols the agent as from a server with no browser.
func (c *community) login(args ...string) {
	c.T.Helper()
	s := c.beginLogin(args...)
	fmt.Fprintln(s.input, lastAddress(s.page))
	if code := s.Wait(); code != 0 {
		c.T.Fatalf("init --login gave exit code %d", code)
	}
}

func (c *community) grantFile() string {
	return filepath.Join(c.Dir, ".config", "buzz-hermes-acp", string(c.Agent.Public()[:16])+".grant.json")
}

func (c *community) setAdapterDown(down bool) {
	c.adapter.Change(func(config *federatedtest.Config) {
		config.Fault = nil
		if down {
			config.Fault = func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }
		}
	})
}

// wantNoLeak checks the log, the state, the channels and what the model was sent.
func (c *community) wantNoLeak() {
	c.T.Helper()
	seen := fmt.Sprint(c.Log.String(), c.Relay.History(c.Posts.Filter()), c.Model.Prompts())
	for _, file := range check.Must(filepath.Glob(c.State.File() + "*")) {
		seen += c.ReadFile(file)
	}
	check.Lacks(c.T, seen, c.adapter.Secrets()...)
}
