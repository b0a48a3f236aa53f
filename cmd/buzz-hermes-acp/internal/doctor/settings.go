package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
)

// checkSettings returns the problem with the owner tag, which has a check of its own.
func (d *doctor) checkSettings(problems error) (tagProblem string) {
	const name = "settings"
	clean := true
	for _, line := range problemLines(problems) {
		if strings.HasPrefix(line, string(settings.AuthTag)) {
			tagProblem = line
			continue
		}
		clean = false
		variable, _, _ := strings.Cut(line, ":")
		d.add(name, failed, line, "correct it in "+d.whereSet(settings.Name(variable)))
	}
	d.checkIgnored()
	if s := d.app.Source; s.Diagnostics().SavesSecrets() && isShared(s.File) {
		d.add(name, warned, "other users can read the secrets in "+s.File, makePrivate(s.File))
	}
	if clean {
		d.add(name, passed, d.describeSettings(), "")
	}
	return tagProblem
}

// checkIgnored finds variables that are set and have no effect.
func (d *doctor) checkIgnored() {
	const name = "settings"
	for _, m := range d.app.Source.Diagnostics().Misspellings() {
		fix := "remove it from " + d.whereSet(m.Name) + ", or look up its spelling in the manual's page on settings"
		if m.Meant != "" {
			fix = "rename it to " + string(m.Meant) + " in " + d.whereSet(m.Name)
		}
		d.add(name, warned, string(m.Name)+" is not a setting, and is ignored", fix)
	}
	if unused := d.app.Source.Diagnostics().ProviderChoices(); len(unused) > 0 && d.app.Core.Provider == nil {
		d.add(name, warned, "the backend is Hermes, so these settings of a direct provider are ignored: "+settings.JoinNames(unused),
			"remove them; BUZZ_HERMES_MODEL chooses Hermes's model. For a provider, name one and unset BUZZ_HERMES_URL and BUZZ_HERMES_API_KEY")
	}
}

// explainUnread reports settings that could not be loaded at all.
func (d *doctor) explainUnread(problem error) {
	fix := "correct that file, and see that this user can read it"
	if info, err := os.Stat(d.app.Source.File); errors.Is(err, fs.ErrNotExist) || err == nil && info.IsDir() {
		fix = "name settings that exist with --agent or --env-file, or leave those flags out"
	}
	for _, line := range problemLines(problem) {
		d.add("settings", failed, line, fix)
	}
}

func problemLines(problems error) (lines []string) {
	if problems == nil {
		return nil
	}
	for line := range strings.SplitSeq(problems.Error(), "\n") {
		lines = append(lines, strings.TrimPrefix(line, "config: "))
	}
	return lines
}

// whereSet names the place from which a variable's value comes. One that is not set belongs in the file.
func (d *doctor) whereSet(variable settings.Name) string {
	if d.inEnvironment(variable) {
		return "the environment"
	}
	return d.app.Source.File
}

func (d *doctor) inEnvironment(variable settings.Name) bool {
	return d.app.Source.Env[variable]+d.app.Source.Env[variable+"_FILE"] != ""
}

func (d *doctor) describeSettings() string {
	s := d.app.Source
	if len(s.Saved) == 0 {
		return "none are saved in " + s.File + ", so only the environment counts"
	}
	detail := fmt.Sprintf("%d saved in %s", len(s.Saved), s.File)
	if names := s.Diagnostics().Overridden(); len(names) > 0 {
		detail += "; the environment overrides " + settings.JoinNames(names)
	}
	return detail
}
