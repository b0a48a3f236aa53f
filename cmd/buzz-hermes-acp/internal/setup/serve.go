package setup

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/url"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/connection"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/hermesneeds"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup/dialog"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/transport"
)

// sharing sets this machine's Hermes up for an agent or an editor on another.
type sharing struct {
	app    *app.App
	ui     *dialog.Dialog
	hermes *hermesProbe

	on bool
	// address is this machine's, and agentAddress that of the agent's. Either may be "".
	address, agentAddress string
}

// choose settles whether other machines use this one's Hermes, and gives serve its tokens if so.
func (sh *sharing) choose(isNew, forEditor bool) error {
	s := sh.app.Source
	couldServe := !inBuzz(sh.app) && !forEditor && s.Get(settings.ServeURL) == "" && sh.app.Core.Provider == nil && sh.hermes.gateway() != nil
	switch {
	case sh.on, !couldServe:
	case hasSecret(sh.app, settings.FilesToken) && hasSecret(sh.app, settings.ACPToken): // it was set up so before
		sh.on = true
	case isNew && sh.ui.Confirm("Is this Hermes for an agent or an editor on another machine?", false):
		sh.on = true
		sh.address = sh.ui.Accepted("This machine's private IP address, at which the other reaches it (leave it empty for an SSH tunnel)", connection.CheckAddress)
		sh.agentAddress = sh.ui.Accepted("If the other is to run a Buzz agent, its private IP address (127.0.0.1 for an SSH tunnel; leave it empty if not)", connection.CheckAddress)
	}
	if !sh.on {
		return nil
	} else if s.Agent != settings.DefaultAgent {
		return app.Usagef("--serve sets up the machine, and --agent one agent; choose one of them")
	}
	for _, name := range []settings.Name{settings.FilesToken, settings.ACPToken} {
		if !hasSecret(sh.app, name) {
			s.Env[name] = rand.Text()
		}
	}
	e, err := s.Endpoints()
	if _, port, _ := net.SplitHostPort(e.Listen); port == "" {
		s.Env[settings.Listen] = freeAddress(sh.app, sh.address)
	} else if sh.address != "" {
		s.Env[settings.Listen] = net.JoinHostPort(sh.address, port)
	}
	return err
}

// printConnection prints what init needs on the other machine.
func (sh *sharing) printConnection(tools *hermesneeds.MCPServer) {
	e, _ := sh.app.Source.Endpoints() // they have been checked and saved
	base, _ := hermes.SplitProfile(sh.app.Core.HermesURL)
	values := settings.Values{
		settings.HermesURL: base, settings.HermesKey: sh.app.Core.HermesKey,
		settings.ServeURL: OwnURL(e.Listen), settings.FilesToken: e.FilesToken, settings.ACPToken: e.ACPToken,
	}
	var tunnel []string
	for _, name := range []settings.Name{settings.HermesURL, settings.ServeURL} {
		if port, here := localPort(values[name]); here {
			tunnel = append(tunnel, fmt.Sprintf("-L %d:127.0.0.1:%[1]d", port))
		}
	}
	if tools != nil && tools.BuzzURL != "" && !inBuzz(sh.app) {
		agent, _ := url.Parse(tools.BuzzURL)
		values[settings.Listen], values[settings.MCPToken] = cmp.Or(agent, &url.URL{}).Host, e.MCPToken
		if port, here := localPort(tools.BuzzURL); here {
			tunnel = append(tunnel, fmt.Sprintf("-R %d:127.0.0.1:%[1]d", port))
		}
	}
	if tunnel != nil {
		sh.ui.Printf("\nOn the other machine, keep this tunnel open:\n\n    ssh -N %s USER@THIS-MACHINE\n", strings.Join(tunnel, " "))
	}
	sh.ui.Printf("\nOn the other machine, run `%[1]s init` for a Buzz agent or `%[1]s init --editors` for an editor.\n"+
		"Paste these lines when it asks, or save them in a file for its --connect. Whoever has them can use Hermes's shell.\n\n%s",
		settings.Program, connection.Format(values))
}

// checkServe verifies a serve command on Hermes's machine, if its settings are new.
func checkServe(ctx context.Context, a *app.App, ui *dialog.Dialog) (err error) {
	core, env := a.Core, a.Source.Env
	if env[settings.ServeURL]+env[settings.FilesToken]+env[settings.ACPToken] == "" || core.Files.ServeURL+core.Link.URL == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	var works []string
	if core.Files.ServeURL != "" {
		_, err = a.FileStore().Check(ctx)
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
	ui.Printf("serve answers at %s, for %s.\n", address, strings.Join(works, " and "))
	return nil
}
