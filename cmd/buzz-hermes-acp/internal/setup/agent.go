package setup

import (
	"cmp"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup/dialog"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

// inherit gives a named agent that is new its name, and the default agent's addresses. It returns what is to be saved.
func inherit(a *app.App, ui *dialog.Dialog) (settings.Values, error) {
	s := &a.Source
	if s.Agent == settings.DefaultAgent || len(s.Saved) > 0 {
		return settings.Values{}, nil
	}
	first, err := s.Installation.Load(settings.DefaultAgent, true)
	if err != nil {
		return nil, err
	}
	values := s.Inherit(first)
	if len(values) > 0 {
		ui.Printf("The new agent %s takes its addresses and its owner from %s, unless they are given.\n", s.Agent, first.File)
	}
	s.Env[settings.Handle] = cmp.Or(s.Get(settings.Handle), *a.AgentFlag)
	return values, nil
}

// checkChanges refuses to change who a saved agent is without --update, since that is what a person
// does who means to make a second agent. The default agent's addresses may change freely.
func checkChanges(s settings.Source, opts Options) error {
	if opts.Update {
		return nil
	}
	type setting struct {
		name     settings.Name
		what     string
		spelling func(string) string // is the same for two texts that mean the same
	}
	fixed := []setting{{settings.Handle, "name", settings.NormalizeHandle}}
	if s.Agent != settings.DefaultAgent {
		fixed = append(fixed,
			setting{settings.Persona, "persona", strings.TrimSpace},
			setting{settings.RelayURL, "relay", parsed(relay.NormalizeURL)},
			setting{settings.Owner, "owner", parsed(nostr.ParsePubKey)},
			setting{settings.HermesURL, "Hermes", func(url string) string {
				gateway, _ := hermes.SplitProfile(parsed(hermes.NormalizeURL)(url))
				return gateway
			}})
	}
	saved := settings.Source{Saved: s.Saved}
	for _, f := range fixed {
		if old := saved.Get(f.name); old != "" && f.spelling(old) != f.spelling(s.Get(f.name)) {
			return app.Usagef("%s holds the agent %s already, and this would change its %s. To make another agent, run `%s init --agent NAME` "+
				"with a new NAME; to change this one, add --update", s.File, handleOf(saved), f.what, settings.Program)
		}
	}
	return nil
}

// parsed returns a function that gives the parsed form of a text, or the text itself if it is not valid.
func parsed[T ~string](parse func(string) (T, error)) func(string) string {
	return func(text string) string {
		if value, err := parse(text); err == nil {
			return string(value)
		}
		return text
	}
}

func handleOf(s settings.Source) string {
	return cmp.Or(settings.NormalizeHandle(s.Get(settings.Handle)), app.DefaultName)
}

// checkDistinct refuses a name that another agent has on the same relay, since one mention would wake both.
func checkDistinct(s settings.Source) error {
	relayOf := func(s settings.Source) string { return parsed(relay.NormalizeURL)(s.Get(settings.RelayURL)) }
	for _, other := range s.Others() {
		if relayOf(s) != "" && relayOf(other) == relayOf(s) && strings.EqualFold(handleOf(other), handleOf(s)) {
			return app.Usagef("the agent in %s is called %s already; choose another name with --name", other.File, handleOf(other))
		}
	}
	return nil
}

// SharedListener returns the address at which relay --all listens for the other agents, or "".
func SharedListener(s settings.Source) (address string) {
	for _, other := range s.Others() {
		address = cmp.Or(address, other.Get(settings.Listen))
	}
	return address
}
