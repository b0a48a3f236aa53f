package settings

import (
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
	in, prefix := s.Installation, ""
	if s.Env["CREDENTIALS_DIRECTORY"] != "" { // the service reads a copy of root's settings
		in, prefix = Installation{}, "sudo "
	}
	return prefix + ShellLine(in.Arguments(s.Agent, "init", "--login"))
}

// Command returns the shell line that runs a command with these settings.
func (s Source) Command(command ...string) string {
	return ShellLine(s.Installation.Arguments(s.Agent, command...))
}
