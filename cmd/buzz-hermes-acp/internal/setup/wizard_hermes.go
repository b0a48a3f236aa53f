package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/connection"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/transport"
)

const noLocalHermes = `No Hermes is installed for this user.
If yours is another user's, run this again with sudo, and with HERMES_HOME set to its directory.
If it is on another machine, run "` + settings.Program + ` init" there first, and paste the lines that it prints.

`

// findHermes settles the URL and the key. A Hermes that is not up is an error only if nothing more can be done about it.
func (w *wizard) findHermes(ctx context.Context) error {
	if err := w.readKeyAndConnection(); err != nil {
		return err
	}
	err := w.reconfigure()
	switch {
	case err == nil && w.app.Core.Provider != nil && w.app.Core.KeyWithheld: // saving the URL would send the key there
		return fmt.Errorf("the saved key is not for %s: give that server's own in BUZZ_AGENT_API_KEY", w.app.Core.Provider.BaseURL)
	case err != nil, w.app.Core.Provider != nil:
		return err
	}
	if w.app.Source.Get(settings.HermesURL) == "" {
		w.chooseURL()
	}
	err = w.reachHermes(ctx)
	if err != nil && w.movesToLocalHermes(ctx) {
		err = nil
	}
	if errors.Is(err, runtime.ErrUnauthorized) && w.in != nil {
		key, _ := terminal.AskHidden("Hermes's API_SERVER_KEY") // no answer is refused below
		w.useKey(key)
		err = w.tryHermes(ctx)
	}
	_, invalid := errors.AsType[settings.Problems](err)
	switch {
	case invalid, errors.Is(err, transport.ErrPlainText):
		return err
	case errors.Is(err, runtime.ErrUnauthorized), err == nil && w.app.Core.KeyWithheld:
		return fmt.Errorf("the Hermes at %s needs its own API_SERVER_KEY: give it in %s or with --hermes-key-file", w.app.Core.HermesURL, settings.HermesKey)
	case err != nil:
		w.hermesDown = true
		return w.reportDown(err)
	}
	fmt.Fprintf(w.out, "Hermes answers at %s.\n", w.app.Core.HermesURL)
	return w.checkServe(ctx)
}

func (w *wizard) readKeyAndConnection() error {
	if w.Connect != "" {
		text, err := settings.ReadText(w.Connect)
		if err == nil {
			err = w.takeConnection(text)
		}
		if err != nil {
			return fmt.Errorf("--connect: %w", err)
		}
	}
	if w.HermesKeyFile != "" {
		key, err := settings.ReadText(w.HermesKeyFile)
		if err != nil {
			return fmt.Errorf("--hermes-key-file: %w", err)
		}
		w.useKey(key)
	}
	return nil
}

// takeConnection takes the lines that init has printed on Hermes's machine.
func (w *wizard) takeConnection(text string) error {
	values, err := connection.Parse(text)
	if err == nil {
		maps.Copy(w.app.Source.Env, values)
		w.useKey(values[settings.HermesKey])
		w.applyFlags()
	}
	return err
}

// chooseURL takes the address that a local Hermes has or will have, and asks if there is no such Hermes.
func (w *wizard) chooseURL() {
	env := w.app.Source.Env
	usual := localhermes.OwnConfig(env).APIURL()
	if w.in != nil && localhermes.OwnGateway(env) == nil {
		fmt.Fprint(w.out, noLocalHermes)
		w.ask(settings.HermesURL, "Hermes's URL, or those lines ["+usual+"]", func(text string) error {
			if !strings.HasPrefix(text, "BUZZ_") {
				_, err := hermes.NormalizeURL(text)
				return err
			}
			fmt.Fprint(w.out, "(An empty line ends the paste.)\n")
			for line := text; strings.TrimSpace(line) != ""; text += "\n" + line {
				line, _ = w.in.ReadString('\n') // the end of input is an empty line
			}
			return w.takeConnection(text)
		})
	}
	env[settings.HermesURL] = cmp.Or(env[settings.HermesURL], usual)
}

// reachHermes tries the key that is set, and then the one in a local Hermes's files. That goes to no other server.
func (w *wizard) reachHermes(ctx context.Context) error {
	err := w.tryHermes(ctx)
	if w.HermesKeyFile != "" || w.app.Core.HermesKey != "" && !errors.Is(err, runtime.ErrUnauthorized) {
		return err
	}
	config := localhermes.OwnConfig(w.app.Source.Env)
	if gateway := w.app.LocalHermes().Gateway(); gateway != nil && !w.isOtherHermes(gateway) {
		config = gateway.Config() // of the process that listens, with what it has from its environment
	} else if !w.isAddressOf(config) {
		return err
	}
	if key := config.APIKey(); key != "" {
		w.useKey(key)
		err = w.tryHermes(ctx)
	}
	return err
}

// isOtherHermes reports whether a gateway only happens to listen where this user's own would.
func (w *wizard) isOtherHermes(gateway *localhermes.Gateway) bool {
	own := localhermes.OwnGateway(w.app.Source.Env)
	return own != nil && w.HermesURL == "" && !own.IsSame(gateway)
}

// isAddressOf reports whether the URL leads to where a configuration has its API server.
func (w *wizard) isAddressOf(config *localhermes.Config) bool {
	port, here := localPort(w.app.Core.HermesURL)
	base, _ := hermes.SplitProfile(w.app.Core.HermesURL)
	return here && port == config.APIPort() || base == config.APIURL()
}

// movesToLocalHermes replaces a saved address on this machine that does not work, if the local Hermes answers at another.
func (w *wizard) movesToLocalHermes(ctx context.Context) bool {
	s, old := w.app.Source, w.app.Core.HermesURL
	own := localhermes.OwnConfig(s.Env)
	_, profile := hermes.SplitProfile(old)
	if _, here := localPort(old); !here || profile != "" || s.Env[settings.HermesURL]+s.Get(settings.ServeURL) != "" || own.APIKey() == "" {
		return false
	}
	w.app.Source.Env = maps.Clone(s.Env)
	w.app.Source.Env[settings.HermesURL] = own.APIURL()
	w.useKey(own.APIKey())
	if w.tryHermes(ctx) != nil {
		w.app.Source.Env = s.Env
		_ = w.reconfigure() // these settings have been read before
		return false
	}
	fmt.Fprintf(w.out, "The saved address, %s, does not work. It gives way to the one in Hermes's own files.\n", old)
	return true
}

// reportDown fails unless Hermes's address has been verified before, or init can bring Hermes to answer there.
func (w *wizard) reportDown(cause error) error {
	address, gateway := w.app.Core.HermesURL, w.gateway()
	switch {
	case gateway != nil && w.mayAct() && (w.app.Source.Agent == settings.DefaultAgent || !w.isUnverified()):
		fmt.Fprintf(w.out, "Found Hermes's settings in %s. It does not answer at %s yet.\n", gateway.Config().Path, address)
	case !w.isUnverified():
		fmt.Fprintf(w.out, "Hermes does not answer at %s just now.\n", address)
	case gateway != nil && gateway.Config().APIKey() == "":
		return fmt.Errorf("nothing is saved, since Hermes's API server is off. To turn it on, run `%s init` at a terminal or with --yes", settings.Program)
	case gateway != nil:
		return fmt.Errorf("nothing is saved, since Hermes does not answer at %s. Start it (`hermes gateway run`), and run init again", address)
	default:
		return fmt.Errorf("nothing is saved, since no Hermes answers at %s: %s\nRun `%s init` on Hermes's machine first, as its user or with sudo. "+
			"That turns its API server on, and prints what another machine needs", address, transport.Cause(cause), settings.Program)
	}
	return nil
}

// isUnverified reports whether the address or the key is new, and Hermes has not answered to it.
func (w *wizard) isUnverified() bool {
	saved, _ := settings.Source{Saved: w.app.Source.Saved}.Core() // its other settings do not matter here
	return w.hermesDown && (w.app.Source.Saved[settings.HermesURL] == "" || saved.HermesURL != w.app.Core.HermesURL || saved.HermesKey != w.app.Core.HermesKey)
}

// checkServe verifies a serve command on Hermes's machine, if its settings are new.
func (w *wizard) checkServe(ctx context.Context) (err error) {
	core, env := w.app.Core, w.app.Source.Env
	if env[settings.ServeURL]+env[settings.FilesToken]+env[settings.ACPToken] == "" || core.Files.ServeURL+core.Link.URL == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	var works []string
	if core.Files.ServeURL != "" {
		_, err = w.app.FileStore().Check(ctx)
		works = append(works, "files")
	}
	if core.Link.URL != "" && err == nil {
		err = connection.CheckLink(ctx, transport.NewClient(core.AllowPlainText), core.Link)
		works = append(works, "an editor's project")
	}
	address := cmp.Or(core.Files.ServeURL, core.Link.URL)
	if err != nil {
		return fmt.Errorf("nothing is saved, since serve does not work at %s: %w\nSee that it runs on Hermes's machine, and copy the lines again", address, err)
	}
	fmt.Fprintf(w.out, "serve answers at %s, for %s.\n", address, strings.Join(works, " and "))
	return nil
}

func (w *wizard) useKey(key string) {
	w.app.Source.Env[settings.HermesKey] = key
	delete(w.app.Source.Env, settings.HermesKey+"_FILE")
}

func (w *wizard) tryHermes(ctx context.Context) (err error) {
	if err := w.reconfigure(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	w.server, err = w.app.Hermes().Describe(ctx)
	return err
}

// localPort returns the port of a URL, and whether it names this machine.
func localPort(rawURL string) (int, bool) {
	u, err := url.Parse(rawURL)
	if err != nil {
		return 0, false
	}
	addr, _ := netip.ParseAddr(u.Hostname())
	return localhermes.Port(u), addr.IsLoopback() || addr.IsUnspecified() || u.Hostname() == "localhost"
}

// gateway returns the files of the main Hermes, or nil if they are out of reach.
func (w *wizard) gateway() *localhermes.Gateway {
	local := w.app.LocalHermes()
	if !w.awaits(local) {
		return local.Gateway()
	}
	// One whose API server is off can still be given any port.
	own := localhermes.OwnGateway(w.app.Source.Env)
	if _, here := localPort(w.app.Core.HermesURL); own != nil && (w.isAddressOf(own.Config()) || here && own.Config().APIKey() == "") {
		return own
	}
	return nil
}
