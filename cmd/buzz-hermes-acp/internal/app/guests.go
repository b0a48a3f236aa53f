package app

import (
	"context"
	"path/filepath"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/textutil"
	"buzz-hermes-acp/skills"
)

// GuestHermes is the restricted Hermes that answers guests.
type GuestHermes struct {
	*hermes.GuestBackend
	finder *localhermes.Finder
}

// GuestHermes returns a client of the guests' Hermes. The settings must have a URL.
func (a *App) GuestHermes(s settings.Guests) *GuestHermes {
	g := &GuestHermes{finder: &localhermes.Finder{URL: s.URL, Key: s.Key, Env: a.Source.Env}}
	if settings.SameGateway(s.URL, a.Core.HermesURL) { // a gateway is recognised by its own key, not by a profile's
		g.finder.Key, g.finder.AskPID = a.Core.HermesKey, a.hermesPID
	}
	inspect := func() *hermes.UnsafeError {
		if profile := g.Profile(); profile != nil {
			return profile.CheckRestricted(a.LocalHermes().Profile())
		}
		return nil
	}
	tripFile := filepath.Join(a.Core.StateDir, "guests-stopped-"+textutil.Digest(s.URL)[:12])
	g.GuestBackend = hermes.NewForGuests(
		hermes.Options{URL: s.URL, Key: s.Key, HTTP: a.HTTP, Keepalive: a.Core.Keepalive, Log: a.Log},
		hermes.Restriction{Inspect: inspect, TripFile: tripFile},
	)
	return g
}

// Profile returns the files of the guests' profile, or nil if they cannot be read from here.
func (g *GuestHermes) Profile() *localhermes.Profile { return g.finder.Find().Profile() }

// guests returns what answers guests: their Hermes, with none of the owner's skills, model or files.
func (a *App) guests(db *store.Store, s settings.Guests) *buzz.Guests {
	backend := a.GuestHermes(s).GuestBackend
	rt := runtime.New(runtime.Options{
		Backend: backend, Meter: backend, Store: db, Skills: skills.Open(""), Keepalive: a.Core.Keepalive, Secrets: a.Secrets, Tally: &a.Tally, Log: a.Log,
	})
	a.OnClose(rt.Close)
	return &buzz.Guests{Runtime: rt, Turns: s.Turns, Verify: func() error {
		ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
		defer cancel()
		return backend.Verify(ctx)
	}}
}
