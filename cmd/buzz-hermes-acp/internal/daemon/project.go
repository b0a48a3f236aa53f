package daemon

import (
	"buzz-hermes-acp/acp"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/acpserver"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/tools/project/link"
)

// lendsProjects reports whether editors can connect, and Hermes can call their projects' tools.
func (c Config) lendsProjects() bool { return c.Endpoints.ACPToken != "" && c.Endpoints.MCPToken != "" }

// remoteACP returns the options of /acp. Its clients lend their projects through hub, if Hermes can call that.
func (d *daemon) remoteACP(hub *link.Hub) acp.Options {
	opts := acpserver.Remote(d.app)
	opts.Projects.Advice = "To lend it the project, give this server " + string(settings.MCPToken) + ", and have Hermes use its /mcp."
	if d.lendsProjects() {
		opts.Projects.Lender, opts.Projects.Key = hub, d.Endpoints.ACPToken
	}
	return opts
}

// hasBuzzTurns reports whether a turn in Buzz may want one of the Buzz tools.
func (d *daemon) hasBuzzTurns() (found bool) {
	if d.agent == nil {
		return false
	}
	err := d.agent.Store.Read(func(tx *store.Tx) { found = len(store.BacklogIn(tx).Conversations()) > 0 })
	return found || err != nil
}
