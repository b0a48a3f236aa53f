package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/connection"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup/dialog"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/transport"
)

// hermesFinder settles Hermes's URL and key, from the flags, from a local Hermes's files, or by asking.
type hermesFinder struct {
	app    *app.App
	ui     *dialog.Dialog
	hermes *hermesProbe
	opts   Options
}

const noLocalHermes = `No Hermes is installed for this user.
If yours is another user's, run this again with sudo, and with HERMES_HOME set to its directory.
If it is on another machine, run "` + settings.Program + ` init" there first, and paste the lines that it prints.

`

// find fails for a Hermes that is not up only if nothing more can be done about it.
func (f *hermesFinder) find(ctx context.Context) error {
	if err := f.readKeyAndConnection(); err != nil {
		return err
	}
	err := reconfigure(f.app)
	switch {
	case err == nil && f.app.Core.Provider != nil && f.app.Core.KeyWithheld: // saving the URL would send the key there
		return fmt.Errorf("the saved key is not for %s: give that server's own in BUZZ_AGENT_API_KEY", f.app.Core.Provider.BaseURL)
	case err != nil, f.app.Core.Provider != nil:
		return err
	}
	if f.app.Source.Get(settings.HermesURL) == "" {
		f.chooseURL()
	}
	err = f.hermes.reach(ctx)
	if err != nil && f.moveToLocalHermes(ctx) {
		err = nil
	}
	if errors.Is(err, runtime.ErrUnauthorized) && f.ui.CanAsk() {
		key, _ := terminal.AskHidden("Hermes's API_SERVER_KEY") // no answer is refused below
		useKey(f.app, key)
		err = f.hermes.try(ctx)
	}
	_, invalid := errors.AsType[settings.Problems](err)
	switch {
	case invalid, errors.Is(err, transport.ErrPlainText):
		return err
	case errors.Is(err, runtime.ErrUnauthorized), err == nil && f.app.Core.KeyWithheld:
		return fmt.Errorf("the Hermes at %s needs its own API_SERVER_KEY: give it in %s or with --hermes-key-file", f.app.Core.HermesURL, settings.HermesKey)
	case err != nil:
		f.hermes.down = true
		return f.reportDown(err)
	}
	f.ui.Printf("Hermes answers at %s.\n", f.app.Core.HermesURL)
	return checkServe(ctx, f.app, f.ui)
}

func (f *hermesFinder) readKeyAndConnection() error {
	if f.opts.Connect != "" {
		text, err := settings.ReadText(f.opts.Connect)
		if err == nil {
			err = f.takeConnection(text)
		}
		if err != nil {
			return fmt.Errorf("--connect: %w", err)
		}
	}
	if f.opts.HermesKeyFile != "" {
		key, err := settings.ReadText(f.opts.HermesKeyFile)
		if err != nil {
			return fmt.Errorf("--hermes-key-file: %w", err)
		}
		useKey(f.app, key)
	}
	return nil
}

// takeConnection takes the lines that init has printed on Hermes's machine.
func (f *hermesFinder) takeConnection(text string) error {
	values, err := connection.Parse(text)
	if err == nil {
		maps.Copy(f.app.Source.Env, values)
		useKey(f.app, values[settings.HermesKey])
		applyFlags(f.app, f.opts)
	}
	return err
}

// chooseURL takes the address that a local Hermes has or will have, and asks if there is no such Hermes.
func (f *hermesFinder) chooseURL() {
	env := f.app.Source.Env
	usual := localhermes.OwnConfig(env).APIURL()
	if f.ui.CanAsk() && localhermes.OwnGateway(env) == nil {
		f.ui.Print(noLocalHermes)
		askSetting(f.app, f.ui, settings.HermesURL, "Hermes's URL, or those lines ["+usual+"]", func(text string) error {
			if !strings.HasPrefix(text, "BUZZ_") {
				_, err := hermes.NormalizeURL(text)
				return err
			}
			f.ui.Print("(An empty line ends the paste.)\n")
			return f.takeConnection(f.ui.Continue(text, func(string) bool { return true }))
		})
	}
	env[settings.HermesURL] = cmp.Or(env[settings.HermesURL], usual)
}

// moveToLocalHermes replaces a saved address on this machine that does not work, if the local Hermes answers at another.
func (f *hermesFinder) moveToLocalHermes(ctx context.Context) bool {
	s, old := f.app.Source, f.app.Core.HermesURL
	own := localhermes.OwnConfig(s.Env)
	_, profile := hermes.SplitProfile(old)
	if _, here := localPort(old); !here || profile != "" || s.Env[settings.HermesURL]+s.Get(settings.ServeURL) != "" || own.APIKey() == "" {
		return false
	}
	f.app.Source.Env = maps.Clone(s.Env)
	f.app.Source.Env[settings.HermesURL] = own.APIURL()
	useKey(f.app, own.APIKey())
	if f.hermes.try(ctx) != nil {
		f.app.Source.Env = s.Env
		_ = reconfigure(f.app) // these settings have been read before
		return false
	}
	f.ui.Printf("The saved address, %s, does not work. It gives way to the one in Hermes's own files.\n", old)
	return true
}

// reportDown fails unless Hermes's address has been verified before, or init can bring Hermes to answer there.
func (f *hermesFinder) reportDown(cause error) error {
	address, gateway := f.app.Core.HermesURL, f.hermes.gateway()
	base, profile := hermes.SplitProfile(address)
	switch {
	case gateway != nil && gateway.Config().APIKey() == "" && profile != "" && f.hermes.isUnverified():
		return fmt.Errorf("nothing is saved, since Hermes's API server is off. To turn it on, run `%s`. Then run this command again",
			f.app.Source.Command("init", "--hermes-url", base))
	case gateway != nil && f.ui.MayAct() && (f.app.Source.Agent == settings.DefaultAgent || !f.hermes.isUnverified()):
		f.ui.Printf("Found Hermes's settings in %s. It does not answer at %s yet.\n", gateway.Config().Path, address)
	case !f.hermes.isUnverified():
		f.ui.Printf("Hermes does not answer at %s just now.\n", address)
	case gateway != nil && gateway.Config().APIKey() == "":
		return fmt.Errorf("nothing is saved, since Hermes's API server is off. To turn it on, run `%s` at a terminal or with --yes", f.app.Source.Command("init"))
	case gateway != nil:
		return fmt.Errorf("nothing is saved, since Hermes does not answer at %s. Start it (`hermes gateway run`), and run init again", address)
	default:
		return fmt.Errorf("nothing is saved, since no Hermes answers at %s: %s\nRun `%s init` on Hermes's machine first, as its user or with sudo. "+
			"That turns its API server on, and prints what another machine needs", address, transport.Cause(cause), settings.Program)
	}
	return nil
}
