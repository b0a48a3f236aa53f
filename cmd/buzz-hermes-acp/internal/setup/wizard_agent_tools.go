package setup

import (
	"maps"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/hermesneeds"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/hermes"
)

// giveAgentTools adds a named agent's MCP server to Hermes's files. It comes after the agent's profile is made.
func (w *wizard) giveAgentTools() error {
	s := w.app.Source
	if s.Agent == settings.DefaultAgent || w.app.Core.Provider != nil || s.Get(settings.ServeURL) != "" || !w.mayAct() || w.declined {
		return nil
	}
	main := w.gateway()
	if main == nil {
		return nil
	}
	own := main
	if _, profile := hermes.SplitProfile(w.app.Core.HermesURL); profile != "" {
		if own = main.OfProfile(profile); own == nil {
			return nil
		}
	}
	server, added, err := w.toolServer(own)
	if server == nil || err != nil {
		return err
	}
	ofMain, ofOwn := hermesneeds.CheckAgentTools(main.Config(), own.Config(), *server)
	plans := []plan{w.planFor(own, ofOwn), w.planFor(main, ofMain)}
	if !w.agreeOn(plans...) {
		w.reportRefusal()
		return nil
	}
	for _, p := range plans {
		if err := w.apply(p); err != nil {
			return err
		}
	}
	if _, ofOwn = hermesneeds.CheckAgentTools(main.Config(), own.Config(), *server); isMet(ofOwn, hermesneeds.Tools) {
		w.tools = server
		maps.Copy(w.app.Source.Env, added)
	}
	return nil
}
