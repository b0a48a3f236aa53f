package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup/dialog"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/hermes"
)

// profileMaker gives an agent a Hermes profile of its own, so that it shares no memory with the others.
type profileMaker struct {
	app    *app.App
	ui     *dialog.Dialog
	hermes *hermesProbe
}

// agentSections are the parts of the gateway's config.yaml that an agent's profile gets too. They hold all
// that limits what its tools may do, and nothing that leads to the gateway's memory or its MCP servers.
func agentSections() []string {
	return []string{
		"approvals", "security", "privacy", "terminal", "code_execution", "delegation", "browser", "toolsets", "platform_toolsets",
		"agent", "platform_hints", "auxiliary", "compression", "curator",
	}
}

// ownJobSessions is for an agent's config.yaml. With a timeout, Hermes 0.20 opens the store for a job's
// session in a thread that does not know the profile, and the result lands where the agent cannot read it.
const ownJobSessions = "# Keeps the results of this profile's jobs in this profile.\ncron:\n  session_db_timeout_seconds: 0\n"

// profileFor returns the name of an agent's Hermes profile. It avoids the names that Hermes reserves, and the guests'.
func profileFor(agent settings.AgentName) string {
	if name := string(agent); localhermes.IsProfileName(name) && name != guestProfile {
		return name
	}
	return "agent-" + string(agent)
}

// isMainAgent reports whether this is the default agent, with a URL that names no profile.
func isMainAgent(a *app.App) bool {
	_, profile := hermes.SplitProfile(a.Core.HermesURL)
	return a.Source.Agent == settings.DefaultAgent && profile == ""
}

// keepProfile takes the URL of a named agent's gateway for the URL of its saved profile there.
func keepProfile(s settings.Source) {
	normal := parsed(hermes.NormalizeURL)
	if gateway, _ := hermes.SplitProfile(normal(s.Saved[settings.HermesURL])); s.Agent != settings.DefaultAgent && normal(s.Env[settings.HermesURL]) == gateway {
		delete(s.Env, settings.HermesURL)
	}
}

// choose settles a named agent's profile, and makes it if it is missing. The URL is that of --hermes-url, or "".
func (m *profileMaker) choose(ctx context.Context, givenURL string, isNew bool) error {
	s := m.app.Source
	if s.Agent == settings.DefaultAgent || m.app.Core.Provider != nil {
		return nil
	}
	if err := reconfigure(m.app); err != nil {
		return err
	}
	base, name := hermes.SplitProfile(m.app.Core.HermesURL)
	// Only the flag chooses a new agent's profile. One that comes from elsewhere is another agent's.
	if isNew && givenURL == "" || givenURL != "" && name == "" {
		name = profileFor(s.Agent)
		address := base + "/p/" + name
		if user := agentAt(s, address); user != nil {
			return app.Usagef("the Hermes profile %s is in use by %s; name another with --hermes-url %s/p/NAME", name, user.File, base)
		}
		s.Env[settings.HermesURL], s.Saved[settings.HermesURL] = address, address // the saved key is for this address too
	}
	return m.provide(ctx, name)
}

// provide has the gateway serve a profile, which it makes if it is missing.
func (m *profileMaker) provide(ctx context.Context, name string) error {
	if name == "" || name == "default" {
		return nil
	}
	gateway := m.hermes.gateway()
	if gateway != nil {
		if m.ui.CanAsk() && !gateway.WillServe(name) && !m.ui.Confirm(profileQuestion(gateway, name), true) {
			return fmt.Errorf("the agent cannot run in the Hermes profile %s without that; name another with --hermes-url", name)
		}
		if err := m.create(gateway, name); err != nil {
			return err
		}
	}
	if err := reconfigure(m.app); err != nil {
		return err
	}
	m.report(ctx, gateway)
	return nil
}

// profileQuestion says what must change in Hermes's directory before its gateway serves a profile.
func profileQuestion(gateway *localhermes.Gateway, name string) string {
	what := "Hermes has no profile " + name + ", so it is made."
	if gateway.Profile(name) != nil {
		what = "Hermes's gateway does not serve its profile " + name + "."
	}
	return "\n" + what + " gateway.multiplex_profiles must be on in " + gateway.Config().Path +
		", so that the gateway serves all of its profiles, with their chat platforms.\nSet the profile up?"
}

// agentAt returns another agent whose turns run at an address, or nil.
func agentAt(s settings.Source, address string) *settings.Source {
	others, normal := s.Others(), parsed(hermes.NormalizeURL)
	i := slices.IndexFunc(others, func(other settings.Source) bool {
		return normal(other.Get(settings.HermesURL)) == address || normal(other.Get(settings.GuestURL)) == address
	})
	if i < 0 {
		return nil
	}
	return &others[i]
}

// create leaves a profile that exists as it is.
func (m *profileMaker) create(gateway *localhermes.Gateway, name string) error {
	key := cmp.Or(gateway.Config().APIKey(), m.app.Core.HermesKey)
	copied, err := gateway.CreateProfile(localhermes.NewProfile{Name: name, Key: key, Sections: agentSections(), Config: ownJobSessions})
	switch {
	case errors.Is(err, fs.ErrExist):
		m.ui.Printf("Hermes has the profile %s already, which is left as it is.\n", name)
	case err != nil:
		return fmt.Errorf("the Hermes profile %s was not made: %w", name, err)
	default:
		if key != m.app.Core.HermesKey { // that is the key of the default agent's profile
			useKey(m.app, key)
		}
		m.ui.Printf("Made the Hermes profile %s, with the main profile's model, approvals and tool settings, and with %s.\n"+
			"It has no memory, skills, MCP servers or other keys yet; `hermes -p %s setup` adds to it.\n",
			gateway.Profile(name).Path, settings.JoinNames(append([]settings.Name{"API_SERVER_KEY"}, copied...)), name)
	}
	return multiplex(m.ui, m.hermes, gateway)
}

// report says whether the agent's URL reaches its profile, and what is left to do if not.
func (m *profileMaker) report(ctx context.Context, gateway *localhermes.Gateway) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	_, name := hermes.SplitProfile(m.app.Core.HermesURL)
	err := m.app.Hermes().Inspect().CheckProfile(ctx)
	if errors.Is(err, runtime.ErrUnauthorized) && gateway != nil {
		if profile := gateway.Profile(name); profile != nil && profile.APIKey() != "" { // since 0.20 each profile has its own
			useKey(m.app, profile.APIKey())
			err = cmp.Or(reconfigure(m.app), m.app.Hermes().Inspect().CheckProfile(ctx))
		}
	}
	switch {
	case err == nil:
		m.ui.Printf("The agent's own profile answers at %s.\n", m.app.Core.HermesURL)
	case m.hermes.mustRestart && m.ui.MayAct(): // the restart is asked for later
	case m.hermes.mustRestart:
		m.ui.Printf("To do: restart Hermes (`hermes gateway restart`); the agent takes no requests until then. `%s` checks it.\n",
			m.app.Source.Command("doctor"))
	case m.hermes.down && gateway != nil: // the person is told to start it
	default:
		m.ui.Printf("At %s: %s\nTo do: %s. Then `%s` checks it.\n", m.app.Core.HermesURL, runtime.Explain(err), ProfileFix(name, err), m.app.Source.Command("doctor"))
	}
}

// ProfileFix returns what the owner of a Hermes must do after an error of [hermes.Inspector.CheckProfile].
func ProfileFix(name string, err error) string {
	if errors.Is(err, runtime.ErrUnauthorized) {
		return "give the API_SERVER_KEY of the profile's own .env with --hermes-key-file"
	}
	return fmt.Sprintf("on the Hermes host, run `hermes profile create %s --clone` unless that profile exists, and delete the MEMORY.md and USER.md "+
		"that it copies. Set `gateway.multiplex_profiles: true` in the main config.yaml, and restart Hermes (0.19 or later)", name)
}

// multiplex makes the gateway serve its profiles, and notes if it must be restarted for that.
func multiplex(ui *dialog.Dialog, probe *hermesProbe, gateway *localhermes.Gateway) error {
	done, err := gateway.Multiplex()
	if !done.Changed {
		return err
	}
	ui.Printf("Multiplexing is turned on in %s, so that one gateway serves all of these profiles: %s.\n",
		gateway.Config().Path, strings.Join(gateway.ProfileNames(), ", "))
	if done.Saved != nil {
		ui.Printf("Hermes then takes secrets only from its .env, so these were added to it: %s.\n", settings.JoinNames(done.Saved))
	}
	if done.Unsaved != nil {
		ui.Printf("To do: if Hermes uses any of these from its environment, put them in its .env: %s.\n", settings.JoinNames(done.Unsaved))
	}
	probe.mustRestart = true
	return nil
}
