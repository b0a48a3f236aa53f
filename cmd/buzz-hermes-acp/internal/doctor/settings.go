package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
)

// settingsChecks checks the variables and the file that holds them.
type settingsChecks struct {
	out        *results
	source     settings.Source
	usesHermes bool // the backend is not a direct provider
}

// check is given the errors from reading the settings. It returns the problem with the owner tag, which has a check of its own.
func (c settingsChecks) check(problems error) (tagProblem string) {
	const name = "settings"
	clean := true
	for _, line := range problemLines(problems) {
		if strings.HasPrefix(line, string(settings.AuthTag)) {
			tagProblem = line
			continue
		}
		clean = false
		variable, _, _ := strings.Cut(line, ":")
		c.out.add(name, failed, line, "correct it in "+whereSet(c.source, settings.Name(variable)))
	}
	c.checkIgnored()
	if s := c.source; s.Diagnostics().SavesSecrets() && isShared(s.File) {
		c.out.add(name, warned, "other users can read the secrets in "+s.File, makePrivate(s.File))
	}
	if clean {
		c.out.add(name, passed, c.describe(), "")
	}
	return tagProblem
}

// checkIgnored finds variables that are set and have no effect.
func (c settingsChecks) checkIgnored() {
	const name = "settings"
	for _, m := range c.source.Diagnostics().Misspellings() {
		fix := "remove it from " + whereSet(c.source, m.Name) + ", or look up its spelling in the manual's page on settings"
		if m.Meant != "" {
			fix = "rename it to " + string(m.Meant) + " in " + whereSet(c.source, m.Name)
		}
		c.out.add(name, warned, string(m.Name)+" is not a setting, and is ignored", fix)
	}
	if unused := c.source.Diagnostics().ProviderChoices(); len(unused) > 0 && c.usesHermes {
		c.out.add(name, warned, "the backend is Hermes, so these settings of a direct provider are ignored: "+settings.JoinNames(unused),
			"remove them; BUZZ_HERMES_MODEL chooses Hermes's model. For a provider, name one and unset BUZZ_HERMES_URL and BUZZ_HERMES_API_KEY")
	}
}

// explainUnread reports settings that could not be loaded at all.
func (c settingsChecks) explainUnread(problem error) {
	fix := "correct that file, and see that this user can read it"
	if info, err := os.Stat(c.source.File); errors.Is(err, fs.ErrNotExist) || err == nil && info.IsDir() {
		fix = "name settings that exist with --agent or --env-file, or leave those flags out"
	}
	for _, line := range problemLines(problem) {
		c.out.add("settings", failed, line, fix)
	}
}

func (c settingsChecks) describe() string {
	s := c.source
	if len(s.Saved) == 0 {
		return "none are saved in " + s.File + ", so only the environment counts"
	}
	detail := fmt.Sprintf("%d saved in %s", len(s.Saved), s.File)
	if names := s.Diagnostics().Overridden(); len(names) > 0 {
		detail += "; the environment overrides " + settings.JoinNames(names)
	}
	return detail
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
func whereSet(source settings.Source, variable settings.Name) string {
	if inEnvironment(source, variable) {
		return "the environment"
	}
	return source.File
}

func inEnvironment(source settings.Source, variable settings.Name) bool {
	return source.Env[variable]+source.Env[variable+"_FILE"] != ""
}

func inBuzz(source settings.Source) bool { return source.Get(settings.RelayURL) != "" }

// runAdvice returns the advice to run a command with the settings that are being checked.
func runAdvice(source settings.Source, command ...string) string {
	return "run `" + source.Command(command...) + "`"
}
