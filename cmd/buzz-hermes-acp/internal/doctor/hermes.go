package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/hermesneeds"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/transport"
)

// hermesChecks checks that Hermes answers at the configured addresses. Where it does not, it looks for the cause in Hermes's files.
type hermesChecks struct {
	out    *results
	source settings.Source
	core   settings.Core
	local  localhermes.Hermes
}

// check reports whether Hermes answers, and returns what it says of itself.
func (c hermesChecks) check(ctx context.Context, backend *hermes.Backend) (server hermes.Description, up bool) {
	address := c.core.HermesURL
	server, err := backend.Inspect().Describe(ctx)
	switch {
	case errors.Is(err, runtime.ErrUnauthorized):
		c.explainRefusal()
		return server, false
	case err != nil:
		c.explainSilence(err)
		return server, false
	case !server.Approvals:
		c.out.add("hermes", warned, "Hermes "+server.Version+" answers at "+address+", but cannot ask for approvals", "upgrade Hermes to 0.18.2 or later")
	default:
		c.out.add("hermes", passed, "Hermes "+server.Version+" answers at "+address, "")
	}
	c.checkNextStart()
	c.checkDefaultModel()
	return server, true
}

// apiConfig returns the files that have the address and the key of the Hermes that answers, or nil.
func (c hermesChecks) apiConfig() *localhermes.Config {
	if _, profile := hermes.SplitProfile(c.core.HermesURL); profile != "" {
		return nil // whose key a profile takes depends on Hermes's version
	}
	return c.local.Config()
}

func (c hermesChecks) explainRefusal() {
	const name = "hermes-key"
	core, config := c.core, c.apiConfig()
	problem := "Hermes at " + core.HermesURL + " refuses the API key"
	if core.HermesKey == "" {
		problem = "Hermes at " + core.HermesURL + " needs a key, and BUZZ_HERMES_API_KEY is not set"
	}
	switch {
	case core.KeyWithheld:
		c.out.add(name, failed, "the saved key is for another URL, and is not sent to "+core.HermesURL,
			"unset BUZZ_HERMES_URL in the environment, or set BUZZ_HERMES_API_KEY beside it")
	case config == nil || config.APIKey() == "":
		c.out.add(name, failed, problem, "set BUZZ_HERMES_API_KEY to the API_SERVER_KEY in Hermes's .env")
	case config.APIKey() != core.HermesKey && inEnvironment(c.source, settings.HermesKey):
		c.out.add(name, failed, problem+" that the environment has", "unset BUZZ_HERMES_API_KEY there, and "+runAdvice(c.source, "init"))
	case config.APIKey() == core.HermesKey:
		c.out.add(name, failed, problem+", which its files have but it has not loaded", restartHermes)
	default:
		c.out.add(name, failed, problem, runAdvice(c.source, "init")+", which takes the API_SERVER_KEY from Hermes's files in "+filepath.Dir(config.Path))
	}
}

// explainSilence tells a Hermes that is down from one whose API is off or at another address.
func (c hermesChecks) explainSilence(err error) {
	address, _ := hermes.SplitProfile(c.core.HermesURL)
	problem := describeSilence(c.core.HermesURL, err)
	gateway, found := c.local.Gateway(), true
	if gateway == nil && c.local.Place != localhermes.Elsewhere && c.source.Get(settings.ServeURL) == "" {
		gateway, found = localhermes.OwnGateway(c.source.Env), false
	}
	if gateway == nil {
		c.out.add("hermes", failed, problem, "correct BUZZ_HERMES_URL, or start Hermes (`hermes gateway run`) and any tunnel to it. `"+
			settings.Program+" init` on its machine turns its API server on")
		return
	}
	config := gateway.Config()
	files := "Hermes's files in " + filepath.Dir(config.Path)
	// The gateway that was found by its port may have another name for its host.
	sameAddress := config.APIURL() == address || found && strings.HasPrefix(address, "http://") && strings.HasSuffix(address, ":"+strconv.Itoa(config.APIPort()))
	switch api := apiNeed(config); {
	case !api.Met():
		c.out.add("hermes", failed, problem+". In "+files+", the API server is "+api.Found, runAdvice(c.source, "init")+", which turns it on")
	case !sameAddress:
		c.out.add("hermes", failed, problem+". "+files+" have the address "+config.APIURL(),
			"set BUZZ_HERMES_URL="+config.APIURL()+" in "+whereSet(c.source, settings.HermesURL))
	default:
		c.out.add("hermes", failed, problem, "start Hermes (`hermes gateway run`). If it is running, "+restartHermes)
	}
}

func describeSilence(address string, err error) string {
	switch cause := transport.Cause(err); {
	case cause != "":
		return "no Hermes answers at " + address + " (" + cause + ")"
	case llmapi.Status(err) == http.StatusNotFound:
		return "a server answers at " + address + ", but has no Hermes API there (HTTP 404)"
	}
	return address + ": " + strings.TrimSuffix(runtime.Explain(err), ".")
}

// apiNeed says whether Hermes's files turn its API server on.
func apiNeed(config *localhermes.Config) hermesneeds.Need {
	return hermesneeds.Check(config, hermesneeds.Wants{API: &hermesneeds.APIServer{}}).Needs[0]
}

// checkNextStart finds a change in Hermes's files that will lock this program out when Hermes is restarted.
func (c hermesChecks) checkNextStart() {
	const name = "restart"
	config := c.apiConfig()
	u, err := url.Parse(c.core.HermesURL)
	if config == nil || err != nil || !c.local.IsGateway() || config.APIKey() == "" {
		return
	}
	if api := apiNeed(config); api.Chosen {
		c.out.add(name, warned, "at Hermes's next start, its API server will be "+api.Found, "undo that in "+filepath.Dir(config.Path))
		return
	}
	fix := "undo that, or " + restartHermes + " and " + runAdvice(c.source, "init")
	if config.APIKey() != c.core.HermesKey {
		c.out.add(name, warned, "Hermes's files have another API key than it runs with, so its next start will lock this program out", fix)
	}
	if c.local.Place == localhermes.Here && config.APIPort() != localhermes.Port(u) {
		c.out.add(name, warned, fmt.Sprintf("Hermes listens on port %d, but its files have %d, where it will move at its next start", localhermes.Port(u), config.APIPort()), fix)
	}
}

// checkDefaultModel finds a Hermes whose own set-up has not been done. Its API answers all the same.
func (c hermesChecks) checkDefaultModel() {
	config := c.local.Config()
	if config != nil && config.Err == nil && c.local.IsGateway() && config.DefaultModel()+c.core.Choice.Model == "" {
		c.out.add("model", warned, config.Path+" names no model, so turns may fail", "choose one with `hermes model`")
	}
}

// checkProfile checks that a URL with /p/NAME leads to that profile.
func (c hermesChecks) checkProfile(ctx context.Context, backend *hermes.Backend) {
	_, name := hermes.SplitProfile(c.core.HermesURL)
	if name == "" || name == "default" {
		return
	}
	switch err := backend.Inspect().CheckProfile(ctx); {
	case err == nil:
		c.out.add("memory", passed, "the Hermes profile "+name+" answers, with a memory of its own", "")
	case errors.Is(err, hermes.ErrNoProfile) && c.willServe(name):
		c.out.add("memory", failed, notRestarted(name), restartHermes)
	case errors.Is(err, hermes.ErrNoProfile):
		c.out.add("memory", failed, runtime.Explain(err), setup.ProfileFix(name, err))
	default:
		c.out.add("memory", skipped, "the profile "+name+" is checked once Hermes answers", "")
	}
}

// willServe reports whether the local Hermes will serve a profile from its next start.
func (c hermesChecks) willServe(profile string) bool {
	gateway := c.local.Gateway()
	return gateway != nil && gateway.WillServe(profile)
}

func notRestarted(profile string) string {
	return "multiplexing is off in the running Hermes, which has not loaded the files that set up the profile " + profile
}
