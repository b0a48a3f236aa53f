package doctor

import (
	"context"
	"errors"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup"
	"buzz-hermes-acp/runtime/hermes"
)

// checkGuests is told whether the main Hermes answers.
func (d *doctor) checkGuests(ctx context.Context, mainIsUp bool) {
	const name = "guests"
	s, err := d.app.Source.Guests()
	if s.URL == "" || err != nil { // the check of the settings has the error
		return
	}
	main, _ := hermes.SplitProfile(d.app.Core.HermesURL)
	gateway, profileName := hermes.SplitProfile(s.URL)
	if gateway == main && !mainIsUp && d.app.Core.Provider == nil {
		d.add(name, skipped, s.URL+" is checked once Hermes answers", "")
		return
	}
	guests := d.app.GuestHermes(s)
	if gateway == main && d.willServe(profileName) && errors.Is(guests.CheckProfile(ctx), hermes.ErrNoProfile) {
		d.add(name, failed, s.URL+": guests are refused, because "+notRestarted(profileName), restartHermes)
		return
	}
	if problem, fix := setup.GuestsProblem(ctx, guests); problem != "" {
		d.add(name, failed, s.URL+": "+problem, fix)
		return
	}
	profile := guests.Profile()
	if profile == nil {
		d.add(name, warned, s.URL+" lists only safe toolsets, but its config.yaml cannot be read from here, and Hermes's API does not list MCP servers",
			"see that it has exactly `platform_toolsets: {api_server: [todo, no_mcp]}`, or run doctor as a user who can read it")
	} else if file := profile.ShownContextFile(); file != "" {
		d.add(name, warned, "Hermes puts "+file+" into the prompt of every profile, so guests can read it",
			"move that file, or put `"+setup.HideContextFiles+"` in "+profile.Path+", which cuts the profile's SOUL.md too")
	} else {
		d.add(name, passed, s.URL+" has only safe toolsets, and no MCP servers or copied memory in "+profile.Path, "")
	}
}
