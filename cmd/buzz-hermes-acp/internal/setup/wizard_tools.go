package setup

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/hermesneeds"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/service"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
)

const (
	serverName = "buzz"
	// agentPort is where an agent on another machine listens. It differs from the default, which a tunnel takes there.
	agentPort = "8663"
	// portsTried is how many ports, from the default one on, are looked at for a free one.
	portsTried = 20
)

// toolServer returns the MCP server that Hermes should have, or nil, and the settings of ours that it needs and that are missing.
func (w *wizard) toolServer(gateway *localhermes.Gateway) (*hermesneeds.MCPServer, settings.Values, error) {
	s, local := w.app.Source, w.app.LocalHermes()
	if !w.inBuzz() && !lendsProjects(s) {
		return nil, nil, nil
	} else if local.IsBehindPort() {
		fmt.Fprintln(w.out, "Hermes is in a container with a network of its own, so it gets no tools from here. docs/tools.md shows how to add them.")
		return nil, nil, nil
	}
	e, err := s.Endpoints()
	if err != nil {
		return nil, nil, err
	}
	added := settings.Values{}
	if e.Listen == "" {
		e.Listen = w.freeAddress()
		added[settings.Listen] = e.Listen
	}
	if e.MCPToken == "" {
		e.MCPToken = rand.Text()
		added[settings.MCPToken] = e.MCPToken
	}
	server := new(ToolServer(s, e, gateway.Config()))
	if w.AgentAddress != "" && !w.inBuzz() {
		server.BuzzURL = "http://" + net.JoinHostPort(w.AgentAddress, agentPort) + "/mcp"
	}
	if local.InContainer() { // this program is not in there
		return server, added, nil
	}
	if server.Command, err = InstalledBinary(); err == nil && !gateway.Owner().CanEnter(filepath.Dir(server.Command)) {
		err = fmt.Errorf("the user that Hermes runs as cannot start %s, which gives it its tools; move it to /usr/local/bin, and run init again", server.Command)
	}
	return server, added, err
}

// ToolServer returns the MCP server that an agent's settings call for, without its command. It has no URL if they
// call for none. The Buzz tools of an agent on another machine stay where Hermes's configuration has them.
func ToolServer(s settings.Source, e settings.Endpoints, config *localhermes.Config) hermesneeds.MCPServer {
	own := OwnURL(cmp.Or(e.Listen, SharedListener(s), settings.DefaultListen)) + "/mcp"
	server := hermesneeds.MCPServer{Name: labelled(s.Agent, serverName), Variable: tokenVariable(s.Agent), Token: e.MCPToken}
	if lendsProjects(s) {
		args := append(config.List("mcp_servers."+server.Name+".args"), "--buzz", "")
		server.BuzzURL, server.ProjectURL = args[slices.Index(args, "--buzz")+1], own
	}
	if s.Get(settings.RelayURL) != "" {
		server.BuzzURL = own
	}
	return server
}

func lendsProjects(s settings.Source) bool {
	return s.Get(settings.ACPToken)+s.Get(settings.ACPToken+"_FILE") != "" && s.Get(settings.ServeURL) == ""
}

// tokenVariable returns the name under which Hermes's .env has an agent's token for /mcp.
func tokenVariable(agent settings.AgentName) settings.Name {
	return settings.Name(strings.ToUpper(strings.ReplaceAll(labelled(agent, string(hermesneeds.TokenVariable)), "-", "_")))
}

// InstalledBinary returns this program's path. It prefers the one on the PATH, which outlasts an upgrade if it is a link.
func InstalledBinary() (string, error) {
	own, err := os.Executable()
	if found, lookErr := exec.LookPath(settings.Program); err == nil && lookErr == nil && filepath.IsAbs(found) {
		if target, _ := filepath.EvalSymlinks(found); target == own {
			return found, nil
		}
	}
	return own, err
}

// has reports whether a secret is set, in either of its forms.
func (w *wizard) has(name settings.Name) bool {
	return w.app.Source.Get(name)+w.app.Source.Get(name+"_FILE") != ""
}

func defaultPort() string {
	_, port, _ := net.SplitHostPort(settings.DefaultListen)
	return port
}

// freeAddress returns where this program can listen: with the other agents, or else on a port that nothing has taken.
func (w *wizard) freeAddress() string {
	if shared := SharedListener(w.app.Source); shared != "" {
		return shared
	}
	host := cmp.Or(w.Address, "127.0.0.1")
	first, _ := strconv.Atoi(defaultPort())
	hermesPort, _ := localPort(w.app.Core.HermesURL)
	for port := first; port < first+portsTried; port++ {
		address := net.JoinHostPort(host, strconv.Itoa(port))
		if listener, err := net.Listen("tcp", address); err == nil && listener.Close() == nil && port != hermesPort {
			return address
		}
	}
	return net.JoinHostPort(host, defaultPort())
}

// OwnURL returns the URL at which this machine reaches a listener.
func OwnURL(listen string) string {
	host, port, _ := net.SplitHostPort(listen)
	if host == "" || host == "0.0.0.0" || host == "::" {
		host = "127.0.0.1"
	}
	return "http://" + net.JoinHostPort(host, port)
}

// makeExchange makes the directory through which files pass between this program and Hermes, unless another is named.
func (w *wizard) makeExchange(ctx context.Context, gateway *localhermes.Gateway) error {
	s, local := w.app.Source, w.app.LocalHermes()
	dir, hermesUser := s.Get(settings.FilesDir), gateway.Owner().ID
	if !w.mayAct() || s.Get(settings.ServeURL) != "" || dir != "" && dir != service.Exchange {
		return nil
	}
	if backend := cmp.Or(gateway.Config().Text("terminal.backend"), "local"); backend != "local" || local.InContainer() || local.IsBehindPort() {
		fmt.Fprintln(w.out, "Hermes's commands run in a container or on another machine, so no file exchange is made. docs/files.md shows how to add one.")
		return nil
	}
	var err error
	if isNew := dir == ""; os.Geteuid() == 0 && (hermesUser != 0 || w.Systemd != "") {
		dir, err = service.Exchange, service.MakeExchange(ctx, hermesUser, w.Systemd != "")
	} else if isNew {
		if dir, err = os.UserHomeDir(); err == nil {
			dir = filepath.Join(dir, "hermes-files")
			err = os.MkdirAll(dir, 0o700)
		}
	}
	if err != nil {
		return fmt.Errorf("the file exchange was not made: %w", err)
	}
	if s.Get(settings.FilesDir) == "" {
		fmt.Fprintf(w.out, "Files pass between people and Hermes through %s.\n", dir)
		s.Env[settings.FilesDir] = dir
	}
	return w.reconfigure()
}

// chooseMCP enables the /mcp endpoint for a Hermes whose files init does not change, and returns its token if that is new.
func (w *wizard) chooseMCP() (newToken string) {
	if !w.MCP || w.tools != nil {
		return ""
	}
	if w.app.Source.Get(settings.Listen) == "" {
		w.app.Source.Env[settings.Listen] = cmp.Or(SharedListener(w.app.Source), settings.DefaultListen)
	}
	if !w.has(settings.MCPToken) {
		newToken = rand.Text()
		w.app.Source.Env[settings.MCPToken] = newToken
	}
	return newToken
}

func (w *wizard) printMCP(endpoints settings.Endpoints, newToken string) {
	if !w.MCP || w.tools != nil {
		return
	}
	variable := tokenVariable(w.app.Source.Agent)
	server := hermesneeds.MCPServer{
		Command: settings.Program, BuzzURL: OwnURL(cmp.Or(endpoints.Listen, settings.DefaultListen)) + "/mcp", Variable: variable,
	}
	fmt.Fprintf(w.out, `
For the Buzz tools, put %s=%s in Hermes's .env and this in its config.yaml, and restart it.
Hermes must find %s on its PATH.

    mcp_servers:
      %s: %s

`, variable, cmp.Or(newToken, fmt.Sprintf("<the value of %s in %s>", settings.MCPToken, w.app.Source.File)), settings.Program, w.labelled(serverName), server.Entry())
	if w.app.Source.Agent != settings.DefaultAgent {
		fmt.Fprint(w.out, "Put both in the files of the agent's profile. Hermes 0.19 and 0.20 need them in the main profile's files too.\n\n")
	}
}
