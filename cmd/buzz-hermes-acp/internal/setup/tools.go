package setup

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/hermesneeds"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup/dialog"
)

const (
	serverName = "buzz"
	// agentPort is where an agent on another machine listens. It differs from the default, which a tunnel takes there.
	agentPort = "8663"
	// portsTried is how many ports, from the default one on, are looked at for a free one.
	portsTried = 20
)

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

func defaultPort() string {
	_, port, _ := net.SplitHostPort(settings.DefaultListen)
	return port
}

// freeAddress returns where this program can listen: with the other agents, or else on a port that nothing has taken.
// The host "" is loopback.
func freeAddress(a *app.App, host string) string {
	if shared := SharedListener(a.Source); shared != "" {
		return shared
	}
	host = cmp.Or(host, "127.0.0.1")
	first, _ := strconv.Atoi(defaultPort())
	hermesPort, _ := localPort(a.Core.HermesURL)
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

// enableMCP enables the /mcp endpoint for a Hermes whose files init does not change, and returns its token if that is new.
func enableMCP(a *app.App) (newToken string) {
	if a.Source.Get(settings.Listen) == "" {
		a.Source.Env[settings.Listen] = cmp.Or(SharedListener(a.Source), settings.DefaultListen)
	}
	if !hasSecret(a, settings.MCPToken) {
		newToken = rand.Text()
		a.Source.Env[settings.MCPToken] = newToken
	}
	return newToken
}

// printMCP prints what a person must put into Hermes's files after [enableMCP].
func printMCP(a *app.App, ui *dialog.Dialog, endpoints settings.Endpoints, newToken string) {
	variable := tokenVariable(a.Source.Agent)
	server := hermesneeds.MCPServer{
		Command: settings.Program, BuzzURL: OwnURL(cmp.Or(endpoints.Listen, settings.DefaultListen)) + "/mcp", Variable: variable,
	}
	ui.Printf(`
For the Buzz tools, put %s=%s in Hermes's .env and this in its config.yaml, and restart it.
Hermes must find %s on its PATH.

    mcp_servers:
      %s: %s

`, variable, cmp.Or(newToken, fmt.Sprintf("<the value of %s in %s>", settings.MCPToken, a.Source.File)), settings.Program, labelled(a.Source.Agent, serverName), server.Entry())
	if a.Source.Agent != settings.DefaultAgent {
		ui.Print("Put both in the files of the agent's profile. Hermes 0.19 and 0.20 need them in the main profile's files too.\n\n")
	}
}
