package setup

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net"
	"path/filepath"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/hermesneeds"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/hermes"
)

// giveAgentTools adds the MCP server of any agent but the main one to Hermes's files. It comes after the agent's profile is made.
func (e *hermesEditor) giveAgentTools() error {
	s := e.app.Source
	if isMainAgent(e.app) || e.app.Core.Provider != nil || s.Get(settings.ServeURL) != "" || !e.ui.MayAct() || e.declined {
		return nil
	}
	main := e.hermes.gateway()
	if main == nil {
		return nil
	}
	own := main
	if _, profile := hermes.SplitProfile(e.app.Core.HermesURL); profile != "" {
		if own = main.OfProfile(profile); own == nil {
			return nil
		}
	}
	server, added, err := e.toolServer(own)
	if server == nil || err != nil {
		return err
	}
	ofMain, ofOwn := hermesneeds.CheckAgentTools(main.Config(), own.Config(), *server)
	plans := []plan{e.planFor(own, ofOwn), e.planFor(main, ofMain)}
	if !e.agreeOn(plans...) {
		e.reportRefusal()
		return nil
	}
	for _, p := range plans {
		if err := e.apply(p); err != nil {
			return err
		}
	}
	if _, ofOwn = hermesneeds.CheckAgentTools(main.Config(), own.Config(), *server); isMet(ofOwn, hermesneeds.Tools) {
		e.tools = server
		maps.Copy(e.app.Source.Env, added)
	}
	return nil
}

// toolServer returns the MCP server that Hermes should have, or nil, and the settings of ours that it needs and that are missing.
func (e *hermesEditor) toolServer(gateway *localhermes.Gateway) (*hermesneeds.MCPServer, settings.Values, error) {
	s, local := e.app.Source, e.app.LocalHermes()
	if !inBuzz(e.app) && !lendsProjects(s) {
		return nil, nil, nil
	} else if local.IsBehindPort() {
		e.ui.Printf("To do: Hermes is in a container with a network of its own, from which it cannot reach this program's tools. "+
			"Start the container with `--network host`, and run `%s` again.\n", e.app.Source.Command("init"))
		return nil, nil, nil
	}
	endpoints, err := s.Endpoints()
	if err != nil {
		return nil, nil, err
	}
	added := settings.Values{}
	if endpoints.Listen == "" {
		endpoints.Listen = freeAddress(e.app, e.sharing.address)
		added[settings.Listen] = endpoints.Listen
	}
	if endpoints.MCPToken == "" {
		endpoints.MCPToken = rand.Text()
		added[settings.MCPToken] = endpoints.MCPToken
	}
	server := new(ToolServer(s, endpoints, gateway.Config()))
	if e.sharing.agentAddress != "" && !inBuzz(e.app) {
		server.BuzzURL = "http://" + net.JoinHostPort(e.sharing.agentAddress, agentPort) + "/mcp"
	}
	if local.InContainer() { // this program is not in there
		return server, added, nil
	}
	if server.Command, err = InstalledBinary(); err == nil && !gateway.Owner().CanEnter(filepath.Dir(server.Command)) {
		err = fmt.Errorf("the user that Hermes runs as cannot start %s, which gives it its tools; move it to /usr/local/bin, and run init again", server.Command)
	}
	return server, added, err
}

// lacksTools reports whether a running Hermes is seen not to have started the mcp command that its files name.
func (e *hermesEditor) lacksTools() bool {
	if e.tools == nil || e.tools.Command == "" || e.hermes.down {
		return false
	}
	started, known := e.app.LocalHermes().HasStarted(e.tools.Args())
	return known && !started
}
