package settings

import (
	"maps"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime/textutil"
)

// Misspelling is a variable that is set, and that looks like a setting but is none.
type Misspelling struct {
	Name  Name
	Meant Name // "" if no setting is like it
}

// Misspellings lists the variables that were probably meant as settings. The environment has other
// programs' variables too, so there only a name that begins with BUZZ or NOSTR can be one.
func (s Source) Misspellings() (found []Misspelling) {
	var known []string
	for _, form := range allForms() {
		known = append(known, string(form))
	}
	all := Values{}
	maps.Copy(all, s.Env)
	maps.Copy(all, s.Saved)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		_, saved := s.Saved[name]
		upper := strings.ToUpper(string(name))
		if slices.Contains(known, string(name)) || !saved && !strings.HasPrefix(upper, "BUZZ") && !strings.HasPrefix(upper, "NOSTR") {
			continue
		}
		meant := textutil.Nearest(upper, known)
		if meant == "" && saved {
			meant = withOtherPrefix(upper, known)
		}
		if meant != "" || strings.HasPrefix(upper, "BUZZ_HERMES_") {
			found = append(found, Misspelling{name, Name(meant)})
		}
	}
	return found
}

// withOtherPrefix returns the setting that a name would be with the right beginning, as HERMES_URL would, or "".
func withOtherPrefix(name string, known []string) string {
	for _, prefix := range []string{"BUZZ_", "BUZZ_HERMES_"} {
		if guess := prefix + strings.TrimPrefix(name, "BUZZ_"); slices.Contains(known, guess) {
			return guess
		}
	}
	return ""
}

// Overridden lists the saved settings to which the environment gives another value.
func (s Source) Overridden() []Name {
	return slices.DeleteFunc(allForms(), func(name Name) bool {
		given, saved := clean(s.Env[name]), clean(s.Saved[name])
		return given == "" || saved == "" || given == saved
	})
}

// ProviderChoices lists the variables that are set, of those that choose a direct provider and its model.
func (s Source) ProviderChoices() []Name {
	return slices.DeleteFunc([]Name{providerName, providerURL, "BUZZ_AGENT_MODEL"}, func(name Name) bool { return s.Get(name) == "" })
}

// SavesSecrets reports whether the settings file itself holds a secret.
func (s Source) SavesSecrets() bool {
	return slices.ContainsFunc(Variables(), func(v Variable) bool { return v.Secret && clean(s.Saved[v.Name]) != "" })
}

// allForms returns the name of every setting, and the _FILE form of each secret.
func allForms() (names []Name) {
	for _, v := range Variables() {
		names = append(names, v.Name)
		if v.Secret {
			names = append(names, v.Name+"_FILE")
		}
	}
	return names
}
