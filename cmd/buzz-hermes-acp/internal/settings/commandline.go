package settings

import (
	"os"
	"path/filepath"
	"strings"
	"unicode"
)

// Arguments returns what runs a command with an agent's settings.
func (in Installation) Arguments(agent AgentName, command ...string) []string {
	if file := in.File(DefaultAgent); file != defaultFile() {
		command = append(command, "--env-file", file)
	}
	if agent != DefaultAgent {
		command = append(command, "--agent", string(agent))
	}
	return command
}

// ShellLine returns the program with some arguments, as they are typed in a shell.
func ShellLine(arguments []string) string {
	words := []string{Program}
	for _, argument := range arguments {
		words = append(words, ShellWord(argument))
	}
	return strings.Join(words, " ")
}

// ShellWord quotes a word for a shell, if it needs that.
func ShellWord(word string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:=@,+%", r) && r != filepath.Separator
	}
	if word != "" && !strings.ContainsFunc(word, special) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// LoginCommand returns what the owner runs to get the agent a new grant.
func (s Source) LoginCommand() string {
	if s.Env["CREDENTIALS_DIRECTORY"] != "" { // the service reads a copy of root's settings
		return "sudo " + ShellLine(Installation{}.Arguments(s.Agent, "init", "--login"))
	}
	return s.Command("init", "--login")
}

// Command returns the shell line that runs a command with these settings. Under sudo those are root's, so it has sudo too.
func (s Source) Command(command ...string) string {
	line := ShellLine(s.Installation.Arguments(s.Agent, command...))
	if s.Env["SUDO_USER"] != "" && os.Geteuid() == 0 {
		return "sudo " + line
	}
	return line
}
