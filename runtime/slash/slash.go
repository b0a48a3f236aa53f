// Package slash tells what a message that begins with a slash is meant as: a command that we do not
// have, a mistyped name, a skill, or a sentence about a path. It does no I/O.
package slash

import (
	"slices"
	"strings"
	"unicode"

	"buzz-hermes-acp/runtime/textutil"
)

const (
	// maxName is the longest name that Hermes allows a skill.
	maxName = 64
	// maxArguments is the most words that follow a mistyped command. With more, the message is a sentence.
	maxArguments = 2
)

// rootDirectories are the paths of one segment that people write about.
const rootDirectories = "app applications bin boot data dev etc home lib lib64 library media mnt nix opt private proc root run sbin " +
	"snap srv sys system tmp users usr var volumes workspace"

// pathWords are words that follow a path in a sentence about it, and do not begin a command's argument.
const pathWords = "is isn't are aren't was wasn't were has hasn't have had does doesn't did didn't can't cannot won't will should " +
	"seems looks keeps needs returns returned gives gave shows throws fails failed broke crashes crashed hangs times takes redirects " +
	"responds contains got page endpoint route path url directory folder partition"

// linkWords often follow a path too, but may also go on from a command.
const linkWords = "and just still"

func listed(list, word string) bool { return slices.Contains(strings.Fields(list), word) }

// Split divides "/word rest". The word is empty if text does not begin with a slash.
func Split(text string) (word, rest string) {
	word, ok := strings.CutPrefix(strings.TrimSpace(text), "/")
	if !ok {
		return "", ""
	}
	if i := strings.IndexFunc(word, unicode.IsSpace); i >= 0 {
		return word[:i], strings.TrimSpace(word[i:])
	}
	return word, ""
}

// Name returns what is typed after the slash for a skill's name, as Hermes derives it: in lower
// case, with hyphens between its words and no other punctuation.
func Name(skill string) string {
	kept := strings.Map(func(r rune) rune {
		switch {
		case r == '-' || r == '_' || r == ' ':
			return ' '
		case unicode.IsLetter(r) || unicode.IsDigit(r):
			return unicode.ToLower(r)
		}
		return -1
	}, skill)
	return strings.Join(strings.Fields(kept), "-")
}

// Line is a message that begins with a slash and a word that could be a name.
type Line struct {
	Name string // as [Name] gives it
	// words are the first few that follow, in lower case: enough to tell arguments from a sentence.
	words []string
}

// Parse reads a message. It reports false unless that begins with a slash and a word that a command
// or a skill could have as its name, which "/etc/hosts" and "/index.html" cannot.
func Parse(text string) (Line, bool) {
	word, rest := Split(text)
	word = strings.TrimRight(word, ".!?,:")
	foreign := func(r rune) bool { return r != '-' && r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	if len(word) > maxName || strings.ContainsFunc(word, foreign) || !strings.ContainsFunc(word, unicode.IsLetter) {
		return Line{}, false
	}
	line := Line{Name: Name(word)}
	for next := range strings.FieldsSeq(rest) {
		line.words = append(line.words, strings.ReplaceAll(strings.ToLower(strings.TrimRight(next, ".!?,:")), "’", "'"))
		if len(line.words) > maxArguments {
			break
		}
	}
	return line, true
}

// IsPath reports whether the line reads as a sentence about a directory or a route.
func (l Line) IsPath() bool {
	return listed(rootDirectories, l.Name) || len(l.words) > 0 && (followsPath(l.words[0]) || listed(linkWords, l.words[0]))
}

// IsSurelyPath is a stricter [Line.IsPath], for a line whose name is also a command's, as in "/status page is down".
func (l Line) IsSurelyPath() bool { return len(l.words) > 1 && followsPath(l.words[0]) }

func followsPath(word string) bool { return listed(pathWords, word) || isErrorStatus(word) }

// isErrorStatus recognises the second word of "/login 500s".
func isErrorStatus(word string) bool {
	word = strings.TrimSuffix(word, "s")
	return len(word) == 3 && strings.Trim(word, "0123456789") == "" && (word[0] == '4' || word[0] == '5')
}

// Known is the names that may follow a slash.
type Known struct {
	Commands []string // ours
	Skills   []string // as [Name] gives them
	// Complete says that there are no other skills. Without it, an unknown name may be a skill's.
	Complete bool
}

// Refusal returns the reply to a line that asks for something that we do not have, or "" if the line
// is a request. In doubt it is a request, since a model can make sense of more than we can.
func (l Line) Refusal(known Known) string {
	if slices.Contains(known.Commands, l.Name) || slices.Contains(known.Skills, l.Name) || l.IsPath() {
		return ""
	}
	if refusal := hermesRefusal(l.Name); refusal != "" {
		return refusal
	}
	unknown := "There is no command `/" + l.Name + "`."
	const asRequest = " To send those words as a request, put another word first."
	short := len(l.words) <= maxArguments
	// A word that only adds to a command, as "/news" does, may well be a path if a sentence follows it.
	if near := textutil.Nearest(l.Name, known.Commands); near != "" && (short || isAnagram(l.Name, near)) {
		return unknown + " Did you mean `/" + near + "`?"
	}
	if near := textutil.Nearest(l.Name, known.Skills); near != "" && known.Complete {
		return unknown + " Did you mean the skill `/" + near + "`?" + asRequest
	}
	// Hermes has many short commands, and most short words are one step from one of them.
	if near := textutil.Nearest(l.Name, hermesCommands()); len(near) >= textutil.LongName && short && known.Complete {
		return unknown + " " + hermesRefusal(near)
	}
	if known.Complete && len(l.words) < maxArguments {
		return unknown + " `/help` lists the commands, and `/skills` the skills." + asRequest
	}
	return ""
}

func isAnagram(a, b string) bool {
	return slices.Equal(slices.Sorted(slices.Values([]rune(a))), slices.Sorted(slices.Values([]rune(b))))
}
