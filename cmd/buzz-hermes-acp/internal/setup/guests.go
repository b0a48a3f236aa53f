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

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup/dialog"
	"buzz-hermes-acp/runtime/hermes"
)

// guestMaker makes the Hermes profile that answers guests.
type guestMaker struct {
	app    *app.App
	ui     *dialog.Dialog
	hermes *hermesProbe

	wanted bool // by --guests, or by an answer
}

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

// offer asks whether guests are wanted, if that is open and their profile can be made from here.
func (g *guestMaker) offer() {
	if !g.wanted && inBuzz(g.app) && g.app.Source.Get(settings.GuestURL) == "" && g.hermes.gateway() != nil {
		g.wanted = g.ui.Confirm(guestsQuestion, false)
	}
}

// choose makes the guests' profile if asked to, unless they have a Hermes elsewhere.
func (g *guestMaker) choose(ctx context.Context) error {
	if !g.wanted {
		return nil
	}
	if err := reconfigure(g.app); err != nil {
		return err
	}
	given, err := g.app.Source.Guests()
	if err != nil {
		return err
	}
	base, _ := hermes.SplitProfile(g.app.Core.HermesURL)
	address, gateway := base+"/p/"+guestProfile, g.hermes.gateway()
	switch {
	case given.URL != "" && (given.URL != address || gateway == nil):
		g.report(ctx)
		return nil
	case gateway == nil:
		return fmt.Errorf("--guests needs a Hermes on this machine whose files this user can read. For any other, "+
			"make the profile there as docs/guests.md shows, and give its URL in %s", settings.GuestURL)
	}
	key := cmp.Or(gateway.Config().APIKey(), g.app.Core.HermesKey)
	if err := g.create(ctx, gateway, key); err != nil {
		return err
	}
	if err := multiplex(g.ui, g.hermes, gateway); err != nil {
		return err
	}
	g.app.Source.Env[settings.GuestURL] = address
	if given.Key == "" && key != g.app.Core.HermesKey { // this agent has the key of a profile
		g.app.Source.Env[settings.GuestKey] = key
	}
	g.report(ctx)
	return nil
}

// create leaves a profile that exists as it is, and fails if that is not fit for guests.
func (g *guestMaker) create(ctx context.Context, gateway *localhermes.Gateway, key string) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	// A Hermes that is down says neither, and is checked when it is up.
	server, _ := g.app.Hermes().Inspect().Describe(ctx)
	toolsets, _ := g.app.Hermes().Inspect().Toolsets(ctx)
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
		return g.accept(gateway.Profile(guestProfile))
	} else if err != nil {
		return fmt.Errorf("the guests' profile was not made: %w", err)
	}
	g.ui.Printf("The guests' profile is %s. It has the model and %s, and no shell, files or memory.\n",
		gateway.Profile(guestProfile).Path, settings.JoinNames(append([]settings.Name{"API_SERVER_KEY"}, copied...)))
	return nil
}

func (g *guestMaker) accept(profile *localhermes.Profile) error {
	const other = "It is left as it is. Restrict it as docs/guests.md shows, or give another profile's URL in " + string(settings.GuestURL)
	if profile == nil || !profile.ListsToolsets() {
		return fmt.Errorf("there is a Hermes profile called %s already, which is not seen to be restricted. %s", guestProfile, other)
	}
	if unsafe := profile.CheckRestricted(g.app.LocalHermes().Profile()); unsafe != nil {
		return fmt.Errorf("there is a Hermes profile called %s already, which guests cannot use because %s. %s", guestProfile, unsafe.Problem, other)
	}
	g.ui.Printf("The guests' profile is %s, which is left as it is.\n", profile.Path)
	return nil
}

// report says whether guests can be answered now.
func (g *guestMaker) report(ctx context.Context) {
	s, _ := g.app.Source.Guests() // the caller has checked them
	switch problem, fix := GuestsProblem(ctx, g.app.GuestHermes(s)); {
	case problem == "":
		g.ui.Printf("The guests' Hermes at %s has only safe toolsets.\n", s.URL)
	case g.ui.MayAct() && (g.hermes.mustRestart || g.hermes.down): // the restart is asked for, and this is checked after it
	case g.hermes.mustRestart:
		g.ui.Printf("To do: restart Hermes (`hermes gateway restart`). Until then guests get no answers; `%s` checks it.\n", g.app.Source.Command("doctor"))
	default:
		g.ui.Printf("At %s: %s\nTo do: %s.\n", s.URL, problem, fix)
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
