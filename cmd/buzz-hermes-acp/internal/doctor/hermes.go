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
	"buzz-hermes-acp/runtime/provider"
	"buzz-hermes-acp/runtime/transport"
)

// checkBackend reports whether the backend answers, and returns what a Hermes says of itself.
func (d *doctor) checkBackend(ctx context.Context) (server hermes.Description, up bool) {
	if d.app.Core.Provider != nil {
		d.checkProvider(ctx)
		return server, false
	}
	address := d.app.Core.HermesURL
	server, err := d.app.Hermes().Describe(ctx)
	switch {
	case errors.Is(err, runtime.ErrUnauthorized):
		d.explainRefusal()
		return server, false
	case err != nil:
		d.explainSilence(err)
		return server, false
	case !server.Approvals:
		d.add("hermes", warned, "Hermes "+server.Version+" answers at "+address+", but cannot ask for approvals", "upgrade Hermes to 0.18.2 or later")
	default:
		d.add("hermes", passed, "Hermes "+server.Version+" answers at "+address, "")
	}
	d.checkNextStart()
	d.checkDefaultModel()
	d.checkChoice(ctx)
	d.checkProfile(ctx)
	return server, true
}

func (d *doctor) checkProvider(ctx context.Context) {
	address := d.app.Core.Provider.BaseURL
	if catalog, err := d.app.SessionRuntime().Models.Catalog(ctx); err != nil {
		d.add("provider", failed, address+": "+runtime.Explain(err), "check BUZZ_AGENT_BASE_URL and the provider's key")
	} else if model, err := provider.DefaultModel(catalog); err != nil {
		d.add("provider", failed, runtime.Explain(err), "set BUZZ_AGENT_MODEL")
	} else {
		d.add("provider", passed, fmt.Sprintf("%s answers; the model is %s", address, model), "")
		d.checkChoice(ctx)
	}
}

// apiConfig returns the files that have the address and the key of the Hermes that answers, or nil.
func (d *doctor) apiConfig() *localhermes.Config {
	if _, profile := hermes.SplitProfile(d.app.Core.HermesURL); profile != "" {
		return nil // whose key a profile takes depends on Hermes's version
	}
	return d.local.Config()
}

func (d *doctor) explainRefusal() {
	const name = "hermes-key"
	core, config := d.app.Core, d.apiConfig()
	problem := "Hermes at " + core.HermesURL + " refuses the API key"
	if core.HermesKey == "" {
		problem = "Hermes at " + core.HermesURL + " needs a key, and BUZZ_HERMES_API_KEY is not set"
	}
	switch {
	case core.KeyWithheld:
		d.add(name, failed, "the saved key is for another URL, and is not sent to "+core.HermesURL,
			"unset BUZZ_HERMES_URL in the environment, or set BUZZ_HERMES_API_KEY beside it")
	case config == nil || config.APIKey() == "":
		d.add(name, failed, problem, "set BUZZ_HERMES_API_KEY to the API_SERVER_KEY in Hermes's .env")
	case config.APIKey() != core.HermesKey && d.inEnvironment(settings.HermesKey):
		d.add(name, failed, problem+" that the environment has", "unset BUZZ_HERMES_API_KEY there, and "+d.run("init"))
	case config.APIKey() == core.HermesKey:
		d.add(name, failed, problem+", which its files have but it has not loaded", restartHermes)
	default:
		d.add(name, failed, problem, d.run("init")+", which takes the API_SERVER_KEY from Hermes's files in "+filepath.Dir(config.Path))
	}
}

// explainSilence tells a Hermes that is down from one whose API is off or at another address.
func (d *doctor) explainSilence(err error) {
	address, _ := hermes.SplitProfile(d.app.Core.HermesURL)
	problem := describeSilence(d.app.Core.HermesURL, err)
	gateway, found := d.local.Gateway(), true
	if gateway == nil && d.local.Place != localhermes.Elsewhere && d.app.Source.Get(settings.ServeURL) == "" {
		gateway, found = localhermes.OwnGateway(d.app.Source.Env), false
	}
	if gateway == nil {
		d.add("hermes", failed, problem, "correct BUZZ_HERMES_URL, or start Hermes (`hermes gateway run`) and any tunnel to it. `"+
			settings.Program+" init` on its machine turns its API server on")
		return
	}
	config := gateway.Config()
	files := "Hermes's files in " + filepath.Dir(config.Path)
	// The gateway that was found by its port may have another name for its host.
	sameAddress := config.APIURL() == address || found && strings.HasPrefix(address, "http://") && strings.HasSuffix(address, ":"+strconv.Itoa(config.APIPort()))
	switch api := apiNeed(config); {
	case !api.Met():
		d.add("hermes", failed, problem+". In "+files+", the API server is "+api.Found, d.run("init")+", which turns it on")
	case !sameAddress:
		d.add("hermes", failed, problem+". "+files+" have the address "+config.APIURL(),
			"set BUZZ_HERMES_URL="+config.APIURL()+" in "+d.whereSet(settings.HermesURL))
	default:
		d.add("hermes", failed, problem, "start Hermes (`hermes gateway run`). If it is running, "+restartHermes)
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
func (d *doctor) checkNextStart() {
	const name = "restart"
	config := d.apiConfig()
	u, err := url.Parse(d.app.Core.HermesURL)
	if config == nil || err != nil || !d.local.IsGateway() || config.APIKey() == "" {
		return
	}
	if api := apiNeed(config); api.Chosen {
		d.add(name, warned, "at Hermes's next start, its API server will be "+api.Found, "undo that in "+filepath.Dir(config.Path))
		return
	}
	fix := "undo that, or " + restartHermes + " and " + d.run("init")
	if config.APIKey() != d.app.Core.HermesKey {
		d.add(name, warned, "Hermes's files have another API key than it runs with, so its next start will lock this program out", fix)
	}
	if d.local.Place == localhermes.Here && config.APIPort() != localhermes.Port(u) {
		d.add(name, warned, fmt.Sprintf("Hermes listens on port %d, but its files have %d, where it will move at its next start", localhermes.Port(u), config.APIPort()), fix)
	}
}

// checkDefaultModel finds a Hermes whose own set-up has not been done. Its API answers all the same.
func (d *doctor) checkDefaultModel() {
	config := d.local.Config()
	if config != nil && config.Err == nil && d.local.IsGateway() && config.DefaultModel()+d.app.Core.Choice.Model == "" {
		d.add("model", warned, config.Path+" names no model, so turns may fail", "choose one with `hermes model`")
	}
}

// checkChoice checks the configured model and reasoning effort. An unknown effort is only a warning,
// since turns run without it.
func (d *doctor) checkChoice(ctx context.Context) {
	session := d.app.SessionRuntime().Sessions.New(runtime.SessionOptions{})
	if err := session.Choose(ctx, runtime.Choice{Model: d.app.Core.Choice.Model}); err != nil {
		d.add("model", failed, runtime.Explain(err), "correct BUZZ_HERMES_MODEL, or add the model to Hermes's model_routes")
	}
	if err := session.Choose(ctx, runtime.Choice{Effort: d.app.Core.Choice.Effort}); err != nil {
		d.add("thinking", warned, runtime.Explain(err), "correct or unset BUZZ_HERMES_THINKING")
	}
}

// checkProfile checks that a URL with /p/NAME leads to that profile.
func (d *doctor) checkProfile(ctx context.Context) {
	_, name := hermes.SplitProfile(d.app.Core.HermesURL)
	if name == "" || name == "default" {
		return
	}
	switch err := d.app.Hermes().CheckProfile(ctx); {
	case err == nil:
		d.add("memory", passed, "the Hermes profile "+name+" answers, with a memory of its own", "")
	case errors.Is(err, hermes.ErrNoProfile) && d.willServe(name):
		d.add("memory", failed, notRestarted(name), restartHermes)
	case errors.Is(err, hermes.ErrNoProfile):
		d.add("memory", failed, runtime.Explain(err), setup.ProfileFix(name, err))
	default:
		d.add("memory", skipped, "the profile "+name+" is checked once Hermes answers", "")
	}
}

// willServe reports whether the local Hermes will serve a profile from its next start.
func (d *doctor) willServe(profile string) bool {
	gateway := d.local.Gateway()
	return gateway != nil && gateway.WillServe(profile)
}

func notRestarted(profile string) string {
	return "multiplexing is off in the running Hermes, which has not loaded the files that set up the profile " + profile
}
