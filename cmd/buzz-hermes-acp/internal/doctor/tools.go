package doctor

import (
	"os/exec"
	"path/filepath"
	"slices"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/hermesneeds"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup"
)

// checkTools checks that Hermes's files name this program's MCP server, and that a Hermes that is up has loaded it.
func (c configChecks) checkTools(config *localhermes.Config, up bool) {
	const name = "tools"
	e, err := c.source.Endpoints()
	own := config
	if gateway := c.local.Gateway(); gateway != nil { // 0.19 and 0.20 start only the servers of the main profile
		config = gateway.Config()
	}
	server := setup.ToolServer(c.source, e, config)
	switch {
	case err != nil, server.BuzzURL+server.ProjectURL == "":
		return
	case e.MCPToken == "":
		c.out.add(name, warned, "the model has none of this program's tools, since "+string(settings.MCPToken)+" is not set", runAdvice(c.source, "init", "--mcp"))
		return
	}
	server = adaptTo(config, server)
	key := "mcp_servers." + server.Name
	byURL := config.Text(key+".url") != "" && config.Text(key+".headers.Authorization") == "Bearer "+e.MCPToken && !config.IsOff(key+".enabled")
	before := len(c.out.checks)
	report := func(config *localhermes.Config, list hermesneeds.List) {
		for _, n := range list.Unmet() {
			if n.Name != hermesneeds.Tools || !byURL {
				c.addNeed(name, failed, config, list, n)
			}
		}
	}
	ofMain, ofOwn := hermesneeds.CheckAgentTools(config, own, server)
	report(config, ofMain)
	report(own, ofOwn)
	switch {
	case len(c.out.checks) > before:
	case byURL && (c.local.InContainer() || c.local.IsBehindPort()):
		c.out.add(name, skipped, key+" is a URL, and whether Hermes has loaded it cannot be seen; start Hermes after this program", "")
	case byURL:
		c.out.add(name, warned, key+" is a URL, so Hermes lacks the tools for up to five minutes if it starts before this program",
			runAdvice(c.source, "init")+", or set "+key+" to `"+server.Entry()+"` in "+config.Path+", and "+restartHermes)
	case up:
		c.checkLoaded(config, server)
	}
}

// adaptTo lets the wanted server have the name and the path that Hermes's files give it, since any will do.
func adaptTo(config *localhermes.Config, server hermesneeds.MCPServer) hermesneeds.MCPServer {
	tokenKey := func(name string) string { return "mcp_servers." + name + ".env." + string(hermesneeds.TokenVariable) }
	for _, name := range config.MCPServers() {
		if config.Text(tokenKey(name)) == server.Token || config.Text("mcp_servers."+name+".headers.Authorization") == "Bearer "+server.Token {
			server.Name = name
		}
	}
	server.Command, _ = setup.InstalledBinary() // without it, an entry with a URL is advised
	command := config.Text("mcp_servers." + server.Name + ".command")
	if _, err := exec.LookPath(command); err == nil {
		server.Command = command
	}
	return server
}

// checkLoaded looks for the mcp command among Hermes's processes, since no route of its API lists MCP tools.
// Hermes keeps that command running for as long as it has the tools.
func (c configChecks) checkLoaded(config *localhermes.Config, server hermesneeds.MCPServer) {
	const name = "tools"
	key := "mcp_servers." + server.Name
	started, known := c.local.Started(server.Args())
	onDemand := config.IsOn(key+".lazy") || config.Has(key+".idle_timeout_seconds") || config.Has(key+".max_lifetime_seconds")
	hasToken := func(env settings.Values) bool { // the environment of another user's process is hidden
		return len(env) == 0 || env[hermesneeds.TokenVariable] == server.Token
	}
	switch user := c.local.User; {
	case slices.ContainsFunc(started, hasToken):
		c.out.add(name, passed, "Hermes has loaded "+key, "")
	case len(started) > 0:
		c.out.add(name, failed, "Hermes runs this program's MCP server with another token than its files have now for "+key, restartHermes)
	case user != nil && filepath.IsAbs(server.Command) && !user.CanEnter(filepath.Dir(server.Command)):
		c.out.add(name, failed, "Hermes's user cannot start "+server.Command+", which gives it the tools", "move it to /usr/local/bin, and "+runAdvice(c.source, "init"))
	case !known || onDemand:
		c.out.add(name, skipped, key+" is right in "+config.Path+", but whether Hermes has loaded it cannot be seen", "")
	default:
		c.out.add(name, failed, key+" is in "+config.Path+", but Hermes has not loaded it",
			restartHermes+". If that does not help, install Hermes with its mcp extra, and read logs/mcp-stderr.log beside that file")
	}
}
