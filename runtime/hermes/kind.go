package hermes

import (
	"path"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime/textutil"
)

// Hermes names only the first of its patterns that a command matches. It calls `rm -r a && git push -f`
// a recursive delete, just like `rm -r a`. So its pattern alone cannot be the kind that an approver
// allows: a kind is the pattern together with the one program that the command runs.

var (
	// notAPattern matches the reasons that say nothing certain about what a command does: a finding of the
	// security scanner, several reasons in one, a command that Hermes could not parse, a script, or a plugin's rule.
	notAPattern = textutil.Pattern(`(?i)^tirith|security (?:scan|issue)|; |parser limit|^execute_code|^plugin_rule|^mcp_`)
	// harmlessRedirection matches one that only discards output or joins its two streams.
	harmlessRedirection = textutil.Pattern(`\s[12&]?>\s?(?:/dev/null|&[12])(\s|;|$)`)
	commandSeparator    = textutil.Pattern(`&&|\|\||;`)
	// hidesCommand matches what can run another program or write to a file from within one command.
	hidesCommand    = textutil.Pattern("[|&<>()`\\\\\r\n]|\\$[{'\\[]")
	programName     = textutil.Pattern(`^[\w./+-]+$`)
	recursiveOption = textutil.Pattern(`^['"]?(?:-[a-zA-Z]*[rR]|--r)`)
)

// harmlessPrograms may stand beside the program that makes a command's kind.
var harmlessPrograms = []string{"cd", "echo", "ls", "pwd", "true"}

// kind returns the request's [runtime.Approval.Kind].
func (r inputRequest) kind() string {
	pattern, program := r.pattern(), soleProgram(r.Command)
	if pattern == "" || program == "" {
		return ""
	}
	return pattern + ", with " + program
}

// pattern returns the dangerous pattern for which Hermes flagged a command, or "" if it had any other reason.
func (r inputRequest) pattern() string {
	// A pattern's key is its description, which is all that the newest servers send.
	reasons := slices.Concat(r.PatternKeys, []string{r.PatternKey, r.Description})
	reasons = slices.DeleteFunc(reasons, func(reason string) bool { return reason == "" })
	if len(reasons) == 0 || len(r.PatternKeys) > 1 || r.JudgeDenied || slices.ContainsFunc(reasons, notAPattern().MatchString) {
		return ""
	}
	return reasons[0]
}

// soleProgram returns the program that a shell command runs, or "" if it may run anything else that matters.
// Quotes are ignored, so text in quotes is judged as strictly as the rest: it may be another shell's command.
func soleProgram(command string) string {
	for range 2 { // two matches in a row share the space between them
		command = harmlessRedirection().ReplaceAllString(command, "$1")
	}
	var program string
	var action []string
	for _, part := range commandSeparator().Split(command, -1) {
		words := strings.Fields(part)
		switch {
		case hidesCommand().MatchString(part):
			return ""
		case len(words) == 0 || slices.Contains(harmlessPrograms, words[0]):
			continue
		}
		// `git reset` and `git push` are one program and two actions.
		name, start := programOf(words)
		if name == "" || action != nil && (name != program || !slices.Equal(start, action)) {
			return ""
		}
		program, action = name, start
	}
	return program
}

// programOf names the program of a simple command, and returns the words up to its first argument.
// The name is "" if the command does not begin with a plain one.
func programOf(words []string) (name string, start []string) {
	at := 0
	if words[0] == "sudo" && len(words) > 1 {
		at = 1
	}
	if !programName().MatchString(words[at]) || strings.HasPrefix(words[at], "-") {
		return "", nil
	}
	name = strings.Join(words[:at+1], " ")
	// Hermes calls both `rm /a` and `rm -r /a` a delete in the root path.
	if path.Base(words[at]) == "rm" && slices.ContainsFunc(words, recursiveOption().MatchString) {
		name += " -r"
	}
	return name, words[:min(len(words), at+2)]
}
