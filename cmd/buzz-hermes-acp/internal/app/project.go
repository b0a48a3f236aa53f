package app

import (
	"fmt"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/tools/project"
	"buzz-hermes-acp/tools/project/link"
)

// ProjectRoute returns the ways by which the backend may reach a project that is open on this machine.
func (a *App) ProjectRoute() project.Route {
	route := project.Route{
		Direct: a.Core.Provider != nil, Secrets: a.Secrets,
		Advice: fmt.Sprintf("To lend it the project, run serve beside it, and set %s and %s here.", settings.ServeURL, settings.ACPToken),
	}
	if s := a.Core.Link; s.URL != "" {
		route.Lender, route.Key = link.Client{URL: s.URL, Key: s.Token, HTTP: a.HTTP, Log: a.Log}, s.Token
	}
	if !route.Direct {
		route.SharesDisk = func(dir string) bool { return a.LocalHermes().SharesDisk(dir) }
	}
	return route
}
