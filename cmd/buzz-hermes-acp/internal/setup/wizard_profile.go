package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/hermes"
)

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

// keepProfile takes the URL of a named agent's gateway for the URL of its saved profile there.
func keepProfile(s settings.Source) {
	normal := parsed(hermes.NormalizeURL)
	if gateway, _ := hermes.SplitProfile(normal(s.Saved[settings.HermesURL])); s.Agent != settings.DefaultAgent && normal(s.Env[settings.HermesURL]) == gateway {
		delete(s.Env, settings.HermesURL)
	}
}

// chooseProfile gives a named agent a Hermes profile of its own, so that it shares no memory with the others.
func (w *wizard) chooseProfile(ctx context.Context, isNew bool) error {
	s := w.app.Source
	if s.Agent == settings.DefaultAgent || w.app.Core.Provider != nil {
		return nil
	}
	if err := w.reconfigure(); err != nil {
		return err
	}
	base, name := hermes.SplitProfile(w.app.Core.HermesURL)
	gateway := w.gateway()
	// Only the flag chooses a new agent's profile. One that comes from elsewhere is another agent's.
	if isNew && w.HermesURL == "" || w.HermesURL != "" && name == "" {
		name = profileFor(s.Agent)
		address := base + "/p/" + name
		if user := agentAt(s, address); user != nil {
			return app.Usagef("the Hermes profile %s is in use by %s; name another with --hermes-url %s/p/NAME", name, user.File, base)
		}
		s.Env[settings.HermesURL], s.Saved[settings.HermesURL] = address, address // the saved key is for this address too
	}
	if name == "" || name == "default" {
		return nil
	}
	var mustRestart bool
	var err error
	if gateway != nil {
		mustRestart, err = w.makeAgentProfile(gateway, name)
	}
	if err = cmp.Or(err, w.reconfigure()); err != nil {
		return err
	}
	w.reportProfile(ctx, gateway, mustRestart)
	return w.checkServiceApprovals()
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

// makeAgentProfile leaves a profile that exists as it is. It reports whether Hermes must be restarted.
func (w *wizard) makeAgentProfile(gateway *localhermes.Gateway, name string) (mustRestart bool, err error) {
	key := cmp.Or(gateway.Config().APIKey(), w.app.Core.HermesKey)
	copied, err := gateway.CreateProfile(localhermes.NewProfile{Name: name, Key: key, Sections: agentSections(), Config: ownJobSessions})
	switch {
	case errors.Is(err, fs.ErrExist):
		fmt.Fprintf(w.out, "Hermes has the profile %s already, which is left as it is.\n", name)
	case err != nil:
		return false, fmt.Errorf("the Hermes profile %s was not made: %w", name, err)
	default:
		if key != w.app.Core.HermesKey { // that is the key of the default agent's profile
			w.useKey(key)
		}
		fmt.Fprintf(w.out, "Made the Hermes profile %s, with the main profile's model, approvals and tool settings, and with %s.\n"+
			"It has no memory, skills, MCP servers or other keys yet; `hermes -p %s setup` adds to it.\n",
			gateway.Profile(name).Path, settings.JoinNames(append([]settings.Name{"API_SERVER_KEY"}, copied...)), name)
	}
	return w.multiplex(gateway)
}

// reportProfile says whether the agent's URL reaches its profile, and what is left to do if not.
func (w *wizard) reportProfile(ctx context.Context, gateway *localhermes.Gateway, mustRestart bool) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	_, name := hermes.SplitProfile(w.app.Core.HermesURL)
	err := w.app.Hermes().CheckProfile(ctx)
	if errors.Is(err, runtime.ErrUnauthorized) && gateway != nil {
		if profile := gateway.Profile(name); profile != nil && profile.APIKey() != "" { // since 0.20 each profile has its own
			w.useKey(profile.APIKey())
			err = cmp.Or(w.reconfigure(), w.app.Hermes().CheckProfile(ctx))
		}
	}
	switch {
	case err == nil:
		fmt.Fprintf(w.out, "The agent's own profile answers at %s.\n", w.app.Core.HermesURL)
	case mustRestart && w.mayAct(): // the restart is asked for later
	case mustRestart:
		fmt.Fprintf(w.out, "To do: restart Hermes (`hermes gateway restart`); the agent takes no requests until then. `%s` checks it.\n",
			w.commandLine("doctor"))
	case w.hermesDown && gateway != nil: // the person is told to start it
	default:
		fmt.Fprintf(w.out, "At %s: %s\nTo do: %s. Then `%s` checks it.\n", w.app.Core.HermesURL, runtime.Explain(err), ProfileFix(name, err), w.commandLine("doctor"))
	}
}

// ProfileFix returns what the owner of a Hermes must do after an error of [hermes.Backend.CheckProfile].
func ProfileFix(name string, err error) string {
	if errors.Is(err, runtime.ErrUnauthorized) {
		return "give the API_SERVER_KEY of the profile's own .env with --hermes-key-file"
	}
	return fmt.Sprintf("on the Hermes host, run `hermes profile create %s --clone` unless that profile exists, and delete the MEMORY.md and USER.md "+
		"that it copies. Set `gateway.multiplex_profiles: true` in the main config.yaml, and restart Hermes (0.19 or later)", name)
}
