package search

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// These limits bound the work of expanding a glob's braces.
const (
	maxGlob         = 4096
	maxAlternatives = 256
)

// MatchGlob returns a test for the paths of files, which may be called concurrently. The glob is one pattern in
// .gitignore syntax, in which {a,b} also means a or b. So *.go matches at any depth, src/*.go only from the root,
// a directory matches all the files below it, and a leading ! turns the answer round. "" matches every file.
func MatchGlob(glob string) (func(path string) bool, error) {
	if glob == "" {
		return func(string) bool { return true }, nil
	}
	if len(glob) > maxGlob {
		return nil, fmt.Errorf("bad glob: it is longer than %d bytes", maxGlob)
	}
	text, negated := strings.CutPrefix(glob, "!")
	if rest, ok := strings.CutPrefix(text, "./"); ok {
		text = "/" + rest
	}
	alternatives, err := expandBraces(text)
	if err != nil {
		return nil, fmt.Errorf("bad glob %q: %w", glob, err)
	}
	globs := make([]wildcard, len(alternatives))
	for i, alternative := range alternatives {
		globs[i] = parseWildcard(alternative)
		if _, err := globs[i].compiled(); err != nil {
			return nil, fmt.Errorf("bad glob %q: %w", glob, err)
		}
	}
	return func(file string) bool {
		for isDir := false; file != ""; isDir = true {
			parent, name := path.Split(file)
			for i := range globs {
				if globs[i].matches(file, name, isDir) {
					return !negated
				}
			}
			file = strings.TrimSuffix(parent, "/")
		}
		return negated
	}, nil
}

// expandBraces turns a.{b,c} into a.b and a.c.
func expandBraces(glob string) ([]string, error) {
	var parts []string
	open, from, depth := 0, 0, 0
	for i := 0; i < len(glob); i++ {
		switch c := glob[i]; {
		case c == '\\':
			i++
		case c == '[':
			if _, size, err := translateClass(glob[i:]); err == nil {
				i += size - 1
			}
		case c == '{':
			if depth++; depth == 1 {
				open, from = i, i+1
			}
		case c == '}' && depth > 1:
			depth--
		case c == ',' && depth == 1:
			parts, from = append(parts, glob[from:i]), i+1
		case c == '}' && depth == 1:
			var all []string
			for _, part := range append(parts, glob[from:i]) {
				some, err := expandBraces(glob[:open] + part + glob[i+1:])
				if err != nil {
					return nil, err
				}
				if all = append(all, some...); len(all) > maxAlternatives {
					return nil, fmt.Errorf("its braces give more than %d alternatives", maxAlternatives)
				}
			}
			return all, nil
		}
	}
	if depth > 0 {
		return nil, errors.New("a { is not closed")
	}
	return []string{glob}, nil
}

// wildcard is a pattern in .gitignore syntax, without its leading !.
type wildcard struct {
	anchored bool // it is matched against the whole path, not only the last name
	dirOnly  bool

	// Every match starts with prefix, holds inner and ends with suffix. They settle most cases without the regexp.
	prefix, inner, suffix string
	compiled              func() (*regexp.Regexp, error)
}

func parseWildcard(text string) wildcard {
	var w wildcard
	text, w.dirOnly = strings.CutSuffix(text, "/")
	w.anchored = strings.Contains(text, "/")
	text = strings.TrimPrefix(text, "/")
	w.prefix = text
	if first := strings.IndexAny(text, `*?[\`); first >= 0 {
		w.prefix = text[:first]
		w.suffix = strings.TrimPrefix(text[strings.LastIndexAny(text, `*?]\`)+1:], "/")
		rest := strings.TrimLeft(text[first:], "*?/")
		w.inner = rest[:strings.IndexAny(rest+"*", `*?[\`)]
	}
	w.compiled = sync.OnceValues(func() (*regexp.Regexp, error) {
		expr, err := translate(text)
		if err != nil {
			return nil, err
		}
		return regexp.Compile(`(?s)^` + expr + `$`)
	})
	return w
}

// matches tests a path and its last name. A malformed pattern matches nothing, as in git.
func (w *wildcard) matches(path, name string, isDir bool) bool {
	if w.anchored {
		name = path
	}
	if w.dirOnly && !isDir || !strings.HasPrefix(name, w.prefix) || !strings.HasSuffix(name, w.suffix) || !strings.Contains(name, w.inner) {
		return false
	}
	re, err := w.compiled()
	return err == nil && re.MatchString(name)
}

// translate turns a glob into a regular expression, which takes linear time however many stars there are.
func translate(glob string) (string, error) {
	var expr strings.Builder
	for rest := glob; rest != ""; {
		part, size := "", 1
		switch rest[0] {
		case '?':
			part = `[^/]`
		case '*':
			after := strings.TrimLeft(rest, "*")
			part, size = `[^/]*`, len(rest)-len(after)
			if before := glob[:len(glob)-len(rest)]; size > 1 && (before == "" || strings.HasSuffix(before, "/")) {
				if after == "" {
					part = `.*`
				} else if after[0] == '/' {
					part, size = `(?:.*/)?`, size+1
				}
			}
		case '[':
			var err error
			if part, size, err = translateClass(rest); err != nil {
				return "", err
			}
		default:
			if rest == `\` {
				return "", errors.New("it ends with a backslash")
			}
			var r rune
			r, size = nextCharacter(rest)
			part = regexp.QuoteMeta(string(r))
		}
		expr.WriteString(part)
		rest = rest[size:]
	}
	return expr.String(), nil
}

// translateClass translates the [...] at the start of glob, and returns its length too. A class never matches a slash.
func translateClass(glob string) (expr string, size int, err error) {
	rest := glob[1:]
	negated := strings.HasPrefix(rest, "!") || strings.HasPrefix(rest, "^")
	if negated {
		rest = rest[1:]
	}
	var class strings.Builder
	for first := true; rest != ""; first = false {
		if rest[0] == ']' && !first {
			return withoutSlash(class.String(), negated), len(glob) - len(rest) + 1, nil
		}
		if end := strings.IndexByte(rest, ']'); end > 2 && strings.HasPrefix(rest, "[:") && rest[end-1] == ':' {
			class.WriteString(rest[:end+1])
			rest = rest[end+1:]
			continue
		}
		low, size := nextCharacter(rest)
		high := low
		if rest = rest[size:]; len(rest) > 1 && rest[0] == '-' && rest[1] != ']' {
			high, size = nextCharacter(rest[1:])
			rest = rest[1+size:]
		}
		fmt.Fprintf(&class, `\x{%x}-\x{%x}`, low, max(low, high))
	}
	return "", 0, errors.New("a [ is not closed")
}

// withoutSlash writes a class that lacks the slash. A regexp can only subtract from a negated class,
// so a plain class is first rewritten as the negation of all that it lacks.
func withoutSlash(class string, negated bool) string {
	if negated {
		return "[^/" + class + "]"
	}
	lacking, err := syntax.Parse("[^"+class+"]", syntax.Perl)
	if err != nil || lacking.Op != syntax.OpCharClass {
		return "[" + class + "]"
	}
	var ranges strings.Builder
	for pair := range slices.Chunk(lacking.Rune, 2) {
		fmt.Fprintf(&ranges, `\x{%x}-\x{%x}`, pair[0], pair[1])
	}
	return "[^/" + ranges.String() + "]"
}

// nextCharacter returns the first character of glob, which a backslash may precede, and the bytes that it takes.
func nextCharacter(glob string) (rune, int) {
	if len(glob) > 1 && glob[0] == '\\' {
		r, size := utf8.DecodeRuneInString(glob[1:])
		return r, size + 1
	}
	return utf8.DecodeRuneInString(glob)
}
