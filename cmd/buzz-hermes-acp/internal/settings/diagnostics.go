package settings

import (
	"maps"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime/textutil"
)

// Diagnostics finds likely mistakes in how the variables are set, such as a misspelt name. None of them
// stops a command; a value that does is reported as [Problems] where it is read.
type Diagnostics struct{ Env, Saved Values }

// Misspelling is a variable that is set, and that looks like a setting but is none.
type Misspelling struct {
	Name  Name
	Meant Name // "" if no setting is like it
}

// Misspellings lists the variables that were probably meant as settings. The environment has other
// programs' variables too, so there only a name that begins with BUZZ or NOSTR can be one.
func (d Diagnostics) Misspellings() (found []Misspelling) {
	var known []string
	for _, form := range allForms() {
		known = append(known, string(form))
	}
	all := Values{}
	maps.Copy(all, d.Env)
	maps.Copy(all, d.Saved)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		_, saved := d.Saved[name]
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
func (d Diagnostics) Overridden() []Name {
	return slices.DeleteFunc(allForms(), func(name Name) bool {
		given, saved := clean(d.Env[name]), clean(d.Saved[name])
		return given == "" || saved == "" || given == saved
	})
}

// ProviderChoices lists the variables that are set, of those that choose a direct provider and its model.
func (d Diagnostics) ProviderChoices() []Name {
	r := &reader{layers: []Values{d.Env, d.Saved}}
	return slices.DeleteFunc([]Name{providerName, providerURL, "BUZZ_AGENT_MODEL"}, func(name Name) bool { return r.given(name) == "" })
}

// SavesSecrets reports whether the settings file itself holds a secret.
func (d Diagnostics) SavesSecrets() bool {
	return slices.ContainsFunc(Variables(), func(v Variable) bool { return v.Secret && clean(d.Saved[v.Name]) != "" })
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
