package doctor

import (
	"context"
	"errors"
	"fmt"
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
		d.add("hermes", warned, "Hermes "+server.Version+" answers at "+address+", but cannot ask for approvals", "upgrade Hermes to 0.18 or later")
	default:
		d.add("hermes", passed, "Hermes "+server.Version+" answers at "+address, "")
	}
	d.checkNextStart()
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
		d.add(name, failed, "the saved key is for another URL, and is not sent to "+core.HermesURL, "set BUZZ_HERMES_API_KEY beside BUZZ_HERMES_URL")
	case config == nil || config.APIKey() == "":
		d.add(name, failed, problem, "set BUZZ_HERMES_API_KEY to the API_SERVER_KEY in Hermes's .env")
	case config.APIKey() == core.HermesKey:
		d.add(name, failed, problem+", which its files have but it has not loaded", restartHermes)
	default:
		d.add(name, failed, problem, d.run("init")+", which takes the API_SERVER_KEY from Hermes's files in "+filepath.Dir(config.Path))
	}
}

// explainSilence tells a Hermes that is down from one whose API is off or at another address.
func (d *doctor) explainSilence(err error) {
	address, _ := hermes.SplitProfile(d.app.Core.HermesURL)
	problem := d.app.Core.HermesURL + ": " + runtime.Explain(err)
	if cause := transport.Cause(err); cause != "" {
		problem = "no Hermes answers at " + d.app.Core.HermesURL + " (" + cause + ")"
	}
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
	api := hermesneeds.Check(config, hermesneeds.Wants{API: &hermesneeds.APIServer{}}).Needs[0]
	switch {
	case !api.Met():
		d.add("hermes", failed, problem+". In "+files+", the API server is "+api.Found, d.run("init")+", which turns it on")
	case config.APIURL() != address && (!found || !strings.HasSuffix(address, ":"+strconv.Itoa(config.APIPort()))):
		d.add("hermes", failed, problem+". "+files+" have the address "+config.APIURL(), "set BUZZ_HERMES_URL="+config.APIURL()+", or "+d.run("init"))
	default:
		d.add("hermes", failed, problem, "start Hermes (`hermes gateway run`). If it is running, "+restartHermes)
	}
}

// checkNextStart finds an address or a key that Hermes will take from its files when it is restarted.
func (d *doctor) checkNextStart() {
	config := d.apiConfig()
	u, err := url.Parse(d.app.Core.HermesURL)
	if config == nil || err != nil || !d.local.IsGateway() || config.APIKey() == "" {
		return
	}
	fix := "undo that, or " + restartHermes + " and " + d.run("init")
	if config.APIKey() != d.app.Core.HermesKey {
		d.add("restart", warned, "Hermes's files have another API key than it runs with, so its next start will lock this program out", fix)
	}
	if d.local.Place == localhermes.Here && config.APIPort() != localhermes.Port(u) {
		d.add("restart", warned, fmt.Sprintf("Hermes listens on port %d, but its files have %d, where it will move at its next start", localhermes.Port(u), config.APIPort()), fix)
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
	case errors.Is(err, hermes.ErrNoProfile):
		d.add("memory", failed, runtime.Explain(err), setup.ProfileFix(name, err))
	default:
		d.add("memory", skipped, "the profile "+name+" is checked once Hermes answers", "")
	}
}
