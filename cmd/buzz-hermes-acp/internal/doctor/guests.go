package doctor

import (
	"context"
	"errors"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup"
	"buzz-hermes-acp/runtime/hermes"
)

// checkGuests checks that the guests' Hermes answers and is restricted. It is told whether the main Hermes answers.
func (c hermesChecks) checkGuests(ctx context.Context, guests *app.GuestHermes, address string, mainIsUp bool) {
	const name = "guests"
	main, _ := hermes.SplitProfile(c.core.HermesURL)
	gateway, profileName := hermes.SplitProfile(address)
	if gateway == main && !mainIsUp && c.core.Provider == nil {
		c.out.add(name, skipped, address+" is checked once Hermes answers", "")
		return
	}
	if gateway == main && c.willServe(profileName) && errors.Is(guests.Inspect().CheckProfile(ctx), hermes.ErrNoProfile) {
		c.out.add(name, failed, address+": guests are refused, because "+notRestarted(profileName), restartHermes)
		return
	}
	if problem, fix := setup.GuestsProblem(ctx, guests); problem != "" {
		c.out.add(name, failed, address+": "+problem, fix)
		return
	}
	profile := guests.Profile()
	if profile == nil {
		c.out.add(name, warned, address+" lists only safe toolsets, but its config.yaml cannot be read from here, and Hermes's API does not list MCP servers",
			"see that it has exactly `platform_toolsets: {api_server: [todo, no_mcp]}`, or run doctor as a user who can read it")
	} else if file := profile.ShownContextFile(); file != "" {
		c.out.add(name, warned, "Hermes puts "+file+" into the prompt of every profile, so guests can read it",
			"move that file, or put `"+setup.HideContextFiles+"` in "+profile.Path+", which cuts the profile's SOUL.md too")
	} else {
		c.out.add(name, passed, address+" has only safe toolsets, and no MCP servers or copied memory in "+profile.Path, "")
	}
}
