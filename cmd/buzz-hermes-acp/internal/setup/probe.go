package setup

import (
	"context"
	"errors"
	"net/netip"
	"net/url"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/hermes"
)

// hermesProbe is what init knows of the Hermes that the settings lead to. It prints nothing, and changes no file.
type hermesProbe struct {
	app *app.App
	// urlGiven and keyGiven say that flags have named them, so that no other is tried.
	urlGiven, keyGiven bool

	server      hermes.Description // as of its last answer
	down        bool
	mustRestart bool // it has yet to read a change to its files
}

// try has Hermes describe itself, with the settings as they are now.
func (p *hermesProbe) try(ctx context.Context) (err error) {
	if err := reconfigure(p.app); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	p.server, err = p.app.Hermes().Inspect().Describe(ctx)
	return err
}

// reach tries the key that is set, and then the one in a local Hermes's files. That goes to no other server.
func (p *hermesProbe) reach(ctx context.Context) error {
	err := p.try(ctx)
	if p.keyGiven || p.app.Core.HermesKey != "" && !errors.Is(err, runtime.ErrUnauthorized) {
		return err
	}
	config := localhermes.OwnConfig(p.app.Source.Env)
	if gateway := p.app.LocalHermes().Gateway(); gateway != nil && !p.isOtherHermes(gateway) {
		config = gateway.Config() // of the process that listens, with what it has from its environment
	} else if !p.isAddressOf(config) {
		return err
	}
	if key := config.APIKey(); key != "" {
		useKey(p.app, key)
		err = p.try(ctx)
	}
	return err
}

// isOtherHermes reports whether a gateway only happens to listen where this user's own would.
func (p *hermesProbe) isOtherHermes(gateway *localhermes.Gateway) bool {
	own := localhermes.OwnGateway(p.app.Source.Env)
	return own != nil && !p.urlGiven && !own.IsSame(gateway)
}

// isAddressOf reports whether the URL leads to where a configuration has its API server.
func (p *hermesProbe) isAddressOf(config *localhermes.Config) bool {
	port, here := localPort(p.app.Core.HermesURL)
	base, _ := hermes.SplitProfile(p.app.Core.HermesURL)
	return here && port == config.APIPort() || base == config.APIURL()
}

// isUnverified reports whether the address or the key is new, and Hermes has not answered to it.
func (p *hermesProbe) isUnverified() bool {
	saved, _ := settings.Source{Saved: p.app.Source.Saved}.Core() // its other settings do not matter here
	return p.down && (p.app.Source.Saved[settings.HermesURL] == "" || saved.HermesURL != p.app.Core.HermesURL || saved.HermesKey != p.app.Core.HermesKey)
}

// isAwaited reports whether Hermes is to run on this machine, and has yet to be set up at the URL.
func (p *hermesProbe) isAwaited(local localhermes.Hermes) bool {
	return p.down && local.Place == localhermes.Unseen && local.User == nil
}

// gateway returns the files of the main Hermes, or nil if they are out of reach.
func (p *hermesProbe) gateway() *localhermes.Gateway {
	local := p.app.LocalHermes()
	if !p.isAwaited(local) {
		return local.Gateway()
	}
	// One whose API server is off can still be given any port.
	own := localhermes.OwnGateway(p.app.Source.Env)
	if _, here := localPort(p.app.Core.HermesURL); own != nil && (p.isAddressOf(own.Config()) || here && own.Config().APIKey() == "") {
		return own
	}
	return nil
}

// pid returns 0 if Hermes does not say.
func (p *hermesProbe) pid(ctx context.Context) int {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	pid, _ := p.app.Hermes().Inspect().PID(ctx)
	return pid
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
