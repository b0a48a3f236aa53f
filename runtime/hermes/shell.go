package hermes

import (
	"strings"

	"buzz-hermes-acp/runtime/textutil"
)

// The pieces of a shell word that can run nothing: ordinary and escaped characters, a plain variable, and text in quotes.
const (
	shellVariable = `\$(?:\w+|\{\w+\}|\?)`
	shellPiece    = `[^\s'"\\$|&;<>()\x60]|\\.|` + shellVariable + `|'[^']*'|"(?:[^"\\$\x60]|\\.|` + shellVariable + `)*"`
)

// shellToken matches, at the start of a command, a redirection that only discards output or joins its two streams,
// a separator (group 1) or a word (group 2).
var shellToken = textutil.Pattern(`^(?:[12&]?> ?(?:/dev/null|&[12])(?:[ \t]|$)|(?:[12&]?> ?(?:/dev/null|&[12]))?(&&|\|\||[|;])|((?:` + shellPiece + `)+))`)

// simpleCommands splits one line of shell into the words of each of its commands, with their quotes left on. It
// returns nil for a line with any other syntax, such as a substitution, a subshell or a redirection to a file.
func simpleCommands(line string) (commands [][]string) {
	if strings.ContainsAny(line, "\r\n") {
		return nil
	}
	var words []string
	for rest := strings.TrimLeft(line+" ;", " \t"); rest != ""; {
		token := shellToken().FindStringSubmatch(rest)
		switch {
		case token == nil:
			return nil
		case token[2] != "":
			words = append(words, token[2])
		case token[1] != "" && words != nil:
			commands, words = append(commands, words), nil
		}
		rest = strings.TrimLeft(rest[len(token[0]):], " \t")
	}
	return commands
}
