package hermes

import (
	"net/http"
	"testing"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// newGateway returns a fixture on a gateway, and one on its profile "guest".
func newGateway(t testing.TB, opts, profile hermestest.Options) (gateway, guest fixture) {
	opts.Profiles = map[string]hermestest.Options{"guest": profile}
	gateway = newFixture(t, opts)
	guest = fixture{server: gateway.server.Profiles.Get("guest"), t: t}
	guest.b = guest.newBackend()
	return gateway, guest
}

func TestProfilesHaveTheirOwnSessionsAndTools(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		gateway, guest := newGateway(t, hermestest.Options{Generation: g}, hermestest.Restricted(shellThenDone("echo hello")))
		gateway.ask("a secret").wantAnswer(t, "pong")
		gateway.server.Restart()
		guest.ask("use the shell").wantAnswer(t, "done")

		prompts := guest.server.Prompts()
		check.Equal(t, "history", len(prompts[0].History), 0)
		check.Equal(t, "tools", prompts[0].Tools, []string{"todo"})
		check.Contains(t, prompts[1].ToolResults[0], "Tool 'terminal' does not exist")
		check.Equal(t, "commands", len(guest.server.Executed()), 0)

		_, err := New(Options{URL: guest.server.URL(), Key: gateway.server.Key(), HTTP: &http.Client{Transport: &http.Transport{}}}).Inspect().Describe(t.Context())
		if g == hermestest.Classic {
			check.NoError(t, err)
		} else {
			check.ErrorIs(t, err, runtime.ErrUnauthorized)
		}
	})
}

func TestAProfilesNameIsNotSentAsAModel(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		_, guest := newGateway(t, hermestest.Options{Generation: g}, hermestest.Options{})
		catalog, err := guest.b.Catalog(t.Context())
		check.NoError(t, err)
		req := request("hello")
		req.Model = catalog.Models[0].ID
		guest.begin(req, &recorder{})().wantAnswer(t, "pong")
		check.Equal(t, "the model", guest.server.Prompts()[0].Model, hermestest.DefaultModel)
	})
}
