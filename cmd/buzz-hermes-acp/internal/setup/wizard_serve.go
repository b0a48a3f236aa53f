package setup

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net"
	"net/url"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/connection"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/hermes"
)

// chooseServe settles whether other machines use this one's Hermes, and gives serve its tokens if so.
func (w *wizard) chooseServe(isNew bool) error {
	s := w.app.Source
	couldServe := !w.inBuzz() && !w.Editors && !w.Desktop && s.Get(settings.ServeURL) == "" && w.app.Core.Provider == nil && w.gateway() != nil
	switch {
	case w.Serve, !couldServe:
	case w.has(settings.FilesToken) && w.has(settings.ACPToken): // it was set up so before
		w.Serve = true
	case isNew && w.confirm("Is this Hermes for an agent or an editor on another machine?", false):
		w.Serve = true
		w.Address = w.askAddress("This machine's private IP address, at which the other reaches it (leave it empty for an SSH tunnel)")
		w.AgentAddress = w.askAddress("If the other is to run a Buzz agent, its private IP address (127.0.0.1 for an SSH tunnel; leave it empty if not)")
	}
	if !w.Serve {
		return nil
	} else if s.Agent != settings.DefaultAgent {
		return app.Usagef("--serve sets up the machine, and --agent one agent; choose one of them")
	}
	for _, name := range []settings.Name{settings.FilesToken, settings.ACPToken} {
		if !w.has(name) {
			s.Env[name] = rand.Text()
		}
	}
	e, err := s.Endpoints()
	if _, port, _ := net.SplitHostPort(e.Listen); port == "" {
		s.Env[settings.Listen] = w.freeAddress()
	} else if w.Address != "" {
		s.Env[settings.Listen] = net.JoinHostPort(w.Address, port)
	}
	return err
}

func (w *wizard) askAddress(question string) string {
	for {
		text := w.answer(question)
		err := connection.CheckAddress(text)
		if text == "" || err == nil {
			return text
		}
		fmt.Fprintf(w.out, "That will not do: %v.\n", err)
	}
}

// printConnection prints what init needs on the other machine.
func (w *wizard) printConnection() {
	e, _ := w.app.Source.Endpoints() // they have been checked and saved
	base, _ := hermes.SplitProfile(w.app.Core.HermesURL)
	values := settings.Values{
		settings.HermesURL: base, settings.HermesKey: w.app.Core.HermesKey,
		settings.ServeURL: OwnURL(e.Listen), settings.FilesToken: e.FilesToken, settings.ACPToken: e.ACPToken,
	}
	var tunnel []string
	for _, name := range []settings.Name{settings.HermesURL, settings.ServeURL} {
		if port, here := localPort(values[name]); here {
			tunnel = append(tunnel, fmt.Sprintf("-L %d:127.0.0.1:%[1]d", port))
		}
	}
	if w.tools != nil && w.tools.BuzzURL != "" && !w.inBuzz() {
		agent, _ := url.Parse(w.tools.BuzzURL)
		values[settings.Listen], values[settings.MCPToken] = cmp.Or(agent, &url.URL{}).Host, e.MCPToken
		if port, here := localPort(w.tools.BuzzURL); here {
			tunnel = append(tunnel, fmt.Sprintf("-R %d:127.0.0.1:%[1]d", port))
		}
	}
	if tunnel != nil {
		fmt.Fprintf(w.out, "\nOn the other machine, keep this tunnel open:\n\n    ssh -N %s USER@THIS-MACHINE\n", strings.Join(tunnel, " "))
	}
	fmt.Fprintf(w.out, "\nOn the other machine, run `%[1]s init` for a Buzz agent or `%[1]s init --editors` for an editor.\n"+
		"Paste these lines when it asks, or save them in a file for its --connect. Whoever has them can use Hermes's shell.\n\n%s",
		settings.Program, connection.Format(values))
}
