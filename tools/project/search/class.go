package search

import (
	"cmp"
	"strings"
	"unicode/utf8"

	"buzz-hermes-acp/runtime/textutil"
)

// classItem is an escaped character or a named set, such as [:digit:]. A ] in either does not end a class.
const classItem = `\\.|\[:[a-z]+:\]`

// noCharacter is a member of a class that no name holds.
const noCharacter = "\x00"

var (
	// escapeOrClass finds a glob's character classes. Their first member may be a ]. It also takes each escape,
	// so that \[ starts no class.
	escapeOrClass = textutil.Pattern(`(?s)\\.|\[(?:[!^](?:` + classItem + `|[^\\])|` + classItem + `|[^!^\\])(?:` + classItem + `|[^\\\]])*\]`)
	// classMember is one character of a class, or a range of them.
	classMember = textutil.Pattern(`(?s)\\?(.)(?:-\\?(.))?`)

	plainBraces = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`)
	namedSets   = strings.NewReplacer(`\\`, `\\`, `\[`, `\[`,
		"[:alpha:]", "a-zA-Z", "[:alnum:]", "a-zA-Z0-9", "[:digit:]", "0-9", "[:xdigit:]", "0-9a-fA-F", "[:lower:]", "a-z", "[:upper:]", "A-Z",
		"[:space:]", " \t-\r", "[:blank:]", " \t", "[:punct:]", "\\!-.:-@\\[-`\\{-~", "[:graph:]", `\!-.0-~`, "[:print:]", " -.0-~", "[:cntrl:]", "\x01-\x1f\x7f")
)

// fromGit rewrites a rule of git's, in which braces are plain characters and a class can hold a named set.
func fromGit(rule string) string {
	return rewriteClasses(plainBraces.Replace(rule), func(members string) string {
		if members = namedSets.Replace(members); strings.Contains(members, "[:") && strings.Contains(members, ":]") {
			return noCharacter // Git knows no such set, and lets the rule match nothing.
		}
		return members
	})
}

// rewriteClasses changes what stands between the brackets of each character class.
func rewriteClasses(glob string, rewrite func(members string) string) string {
	return escapeOrClass().ReplaceAllStringFunc(glob, func(found string) string {
		if found[0] != '[' {
			return found
		}
		return "[" + rewrite(found[1:len(found)-1]) + "]"
	})
}

// withoutSlash rewrites the members of a class so that it matches no slash. In git none does, but in the
// glob library [!a] and [+-9] do.
func withoutSlash(members string) string {
	var rewritten strings.Builder
	if strings.IndexAny(members, "!^") == 0 {
		members = members[1:]
		rewritten.WriteString("!/")
	} else {
		rewritten.WriteString(noCharacter) // A class must not be empty.
	}
	for _, member := range classMember().FindAllStringSubmatch(members, -1) {
		first, _ := utf8.DecodeRuneInString(member[1])
		last, _ := utf8.DecodeRuneInString(cmp.Or(member[2], member[1]))
		last = max(first, last) // In git, [b-a] matches b.
		rewritten.WriteString(classRange(first, min(last, '/'-1)) + classRange(max(first, '/'+1), last))
	}
	return rewritten.String()
}

// classRange writes a range of a class, or nothing if it is empty.
func classRange(first, last rune) string {
	if first > last {
		return ""
	}
	return `\` + string(first) + `-\` + string(last)
}
