package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/hermes"
)

// guestProfile is the name of the profile that init makes. All agents of one Hermes share it, since it remembers nothing.
const guestProfile = "guest"

// HideContextFiles cuts each context file to four characters. Hermes's API has no setting that leaves them out.
const HideContextFiles = "context_file_max_chars: 5"

const guestsQuestion = `
Guests can be answered by a second Hermes profile that has your model, and no shell, files or memory.
For that, gateway.multiplex_profiles is turned on in Hermes's config.yaml, so that its gateway serves all of its profiles.
Should people outside your team get answers too?`

const guestConfig = `# Guests may have only todo and clarify. With any other toolset they get no answers.
platform_toolsets:
  api_server: [todo, no_mcp]
agent:
  # Hermes turns the toolsets of plugins on by itself, and some new ones.
  disabled_toolsets: [%s]
memory:
  memory_enabled: false
  user_profile_enabled: false
platform_hints:
  api_server:
    replace: "Your answers are shown as Markdown."
`

// chooseGuests makes the guests' profile if asked to, unless they have a Hermes elsewhere.
func (w *wizard) chooseGuests(ctx context.Context) error {
	if !w.Guests {
		return nil
	}
	if err := w.reconfigure(); err != nil {
		return err
	}
	given, err := w.app.Source.Guests()
	if err != nil {
		return err
	}
	base, _ := hermes.SplitProfile(w.app.Core.HermesURL)
	address, gateway := base+"/p/"+guestProfile, w.gateway()
	switch {
	case given.URL != "" && (given.URL != address || gateway == nil):
		w.reportGuests(ctx, false)
		return nil
	case gateway == nil:
		return fmt.Errorf("--guests needs a Hermes on this machine whose files this user can read. For any other, "+
			"make the profile there as docs/guests.md shows, and give its URL in %s", settings.GuestURL)
	}
	key := cmp.Or(gateway.Config().APIKey(), w.app.Core.HermesKey)
	if err := w.makeGuestProfile(ctx, gateway, key); err != nil {
		return err
	}
	mustRestart, err := w.multiplex(gateway)
	if err != nil {
		return err
	}
	w.app.Source.Env[settings.GuestURL] = address
	if given.Key == "" && key != w.app.Core.HermesKey { // this agent has the key of a profile
		w.app.Source.Env[settings.GuestKey] = key
	}
	w.reportGuests(ctx, mustRestart)
	return nil
}

// makeGuestProfile leaves a profile that exists as it is, and fails if that is not fit for guests.
func (w *wizard) makeGuestProfile(ctx context.Context, gateway *localhermes.Gateway, key string) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	// A Hermes that is down says neither, and is checked when it is up.
	server, _ := w.app.Hermes().Describe(ctx)
	toolsets, _ := w.app.Hermes().Toolsets(ctx)
	if strings.HasPrefix(server.Version, "0.18.") { // it would not even start with this profile
		return fmt.Errorf("--guests needs Hermes 0.19 or later, and this is %s", server.Version)
	}
	unwanted := slices.DeleteFunc(append(toolsets, "bfl"), hermes.IsSafeToolset) // 0.20 adds bfl to every list
	slices.Sort(unwanted)
	profile := localhermes.NewProfile{Name: guestProfile, Key: key, Config: fmt.Sprintf(guestConfig, yamlStrings(slices.Compact(unwanted)))}
	if file := gateway.Config().ContextFile(); file != "" {
		profile.Config += fmt.Sprintf("# Keeps %q out of the prompt. It cuts this profile's SOUL.md too.\n%s\n", file, HideContextFiles)
		profile.Files = map[string]string{"SOUL.md": ""}
	}
	copied, err := gateway.CreateProfile(profile)
	if errors.Is(err, fs.ErrExist) {
		return w.acceptGuestProfile(gateway.Profile(guestProfile))
	} else if err != nil {
		return fmt.Errorf("the guests' profile was not made: %w", err)
	}
	fmt.Fprintf(w.out, "The guests' profile is %s. It has the model and %s, and no shell, files or memory.\n",
		gateway.Profile(guestProfile).Path, settings.JoinNames(append([]settings.Name{"API_SERVER_KEY"}, copied...)))
	return nil
}

func (w *wizard) acceptGuestProfile(profile *localhermes.Profile) error {
	const other = "It is left as it is. Restrict it as docs/guests.md shows, or give another profile's URL in " + string(settings.GuestURL)
	if profile == nil || !profile.ListsToolsets() {
		return fmt.Errorf("there is a Hermes profile called %s already, which is not seen to be restricted. %s", guestProfile, other)
	}
	if unsafe := profile.CheckRestricted(w.app.LocalHermes().Profile()); unsafe != nil {
		return fmt.Errorf("there is a Hermes profile called %s already, which guests cannot use because %s. %s", guestProfile, unsafe.Problem, other)
	}
	fmt.Fprintf(w.out, "The guests' profile is %s, which is left as it is.\n", profile.Path)
	return nil
}

// multiplex makes the gateway serve its profiles, and reports whether it must be restarted for that.
func (w *wizard) multiplex(gateway *localhermes.Gateway) (mustRestart bool, err error) {
	done, err := gateway.Multiplex()
	if !done.Changed {
		return false, err
	}
	fmt.Fprintf(w.out, "Multiplexing is turned on in %s, so that one gateway serves all of these profiles: %s.\n",
		gateway.Config().Path, strings.Join(gateway.ProfileNames(), ", "))
	if done.Saved != nil {
		fmt.Fprintf(w.out, "Hermes then takes secrets only from its .env, so these were added to it: %s.\n", settings.JoinNames(done.Saved))
	}
	if done.Unsaved != nil {
		fmt.Fprintf(w.out, "To do: if Hermes uses any of these from its environment, put them in its .env: %s.\n", settings.JoinNames(done.Unsaved))
	}
	w.mustRestart = true
	return true, nil
}

// reportGuests says whether guests can be answered now.
func (w *wizard) reportGuests(ctx context.Context, mustRestart bool) {
	s, _ := w.app.Source.Guests() // the caller has checked them
	switch problem, fix := GuestsProblem(ctx, w.app.GuestHermes(s)); {
	case problem == "":
		fmt.Fprintf(w.out, "The guests' Hermes at %s has only safe toolsets.\n", s.URL)
	case w.mayAct() && (mustRestart || w.hermesDown): // the restart is asked for, and this is checked after it
	case mustRestart:
		fmt.Fprintf(w.out, "To do: restart Hermes (`hermes gateway restart`). Until then guests get no answers; `%s` checks it.\n", w.commandLine("doctor"))
	default:
		fmt.Fprintf(w.out, "At %s: %s\nTo do: %s.\n", s.URL, problem, fix)
	}
}

// yamlStrings returns the entries of a YAML list.
func yamlStrings(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = strconv.Quote(text)
	}
	return strings.Join(quoted, ", ")
}
