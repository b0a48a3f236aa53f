package hermesneeds

import (
	"slices"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
)

// CheckAgentTools returns what a named agent's MCP server needs in the gateway's own profile and in the agent's. Hermes
// starts only the servers that the first lists, and offers a profile only those that it lists itself.
func CheckAgentTools(main, own *localhermes.Config, server MCPServer) (ofMain, ofOwn List) {
	ofOwn = List{toolsets: startingToolsets(own, toolsetsKey, nil), Needs: []Need{server.need(own), toolsAllowed(own, server.Name)}}
	if main.Path == own.Path {
		return List{}, ofOwn
	}
	started := server.need(main)
	started.Why = "Hermes starts the agent's tools, which it does only if its main profile lists them."
	ofMain.Needs = []Need{started, setDisabled(main, adding(server.Name), "The main profile's model is not offered these tools.")}
	// A profile begins with a copy of the main one's list.
	ofOwn.Needs = append(ofOwn.Needs, setDisabled(own, removing(server.Name), "The agent's own model is offered these tools."))
	return ofMain, ofOwn
}

// setDisabled is met if a change leaves the list of disabled toolsets as it is.
func setDisabled(c *localhermes.Config, change func([]string) []string, why string) Need {
	found, wanted := c.List(disabledKey), change(c.List(disabledKey))
	n := Need{Name: Disabled, Found: yamlList(found), Wanted: yamlList(wanted), Why: why}
	if !slices.Equal(found, wanted) {
		n.edits = []localhermes.Edit{{Key: disabledKey, Value: n.Wanted}}
	}
	return n
}
