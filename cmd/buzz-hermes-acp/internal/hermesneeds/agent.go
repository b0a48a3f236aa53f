package hermesneeds

import "buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"

// CheckAgentTools returns what the MCP server of an agent with a profile needs in the gateway's own profile and in the
// agent's. Hermes starts only the servers that the first lists, and offers a profile only those that it lists itself.
func CheckAgentTools(main, own *localhermes.Config, server MCPServer) (ofMain, ofOwn List) {
	ofMain, ofOwn = newList(main, nil), newList(own, nil)
	ofOwn.Needs = []Need{server.need(own), toolsAllowed(own, server.Name)}
	if main.Path == own.Path {
		ofOwn.Needs = append(ofOwn.Needs, notDisabled(own, server.Name))
		return ofMain, ofOwn
	}
	started := server.need(main)
	started.Why = "Hermes starts the agent's tools, which it does only if its main profile lists them."
	ofMain.Needs = []Need{started, setDisabled(main, adding(server.Name), "The main profile's model is not offered these tools.")}
	// A profile begins with a copy of the main one's list.
	ofOwn.Needs = append(ofOwn.Needs, setDisabled(own, removing(server.Name), "The agent's own model is offered these tools."))
	return ofMain, ofOwn
}
