package search

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// These limits bound the work of matching a glob, which tries each combination of its braces' alternatives.
const (
	maxGlob   = 1024
	maxBraces = 4
)

// matchGlob returns a test for the paths of files. As in .gitignore, *.go matches at any depth, src/*.go only from
// the root, a directory matches all the files below it, and a leading ! turns the answer round. Also, {a,b} means a or b.
func matchGlob(glob string) (func(path string) bool, error) {
	text, negated := strings.CutPrefix(glob, "!")
	if rest, ok := strings.CutPrefix(text, "./"); ok {
		text = "/" + rest
	}
	switch {
	case len(glob) > maxGlob || strings.Count(glob, "{") > maxBraces:
		return nil, fmt.Errorf("bad glob: it is longer than %d bytes, or has more than %d pairs of braces", maxGlob, maxBraces)
	case !doublestar.ValidatePattern(text):
		return nil, fmt.Errorf("bad glob %q: a bracket or brace is empty or not closed, or it ends with a backslash", glob)
	}
	w := parseWildcard(text)
	return func(file string) bool {
		for isDir := false; file != ""; isDir = true {
			parent, name := path.Split(file)
			if glob == "" || w.matches(file, name, isDir) {
				return !negated
			}
			file = strings.TrimSuffix(parent, "/")
		}
		return negated
	}, nil
}

// wildcard is a glob with the meaning that slashes have in .gitignore.
type wildcard struct {
	glob     string
	anchored bool // it is matched against the whole path, not only the last name
	dirOnly  bool
}

func parseWildcard(text string) wildcard {
	text, dirOnly := strings.CutSuffix(text, "/")
	if strings.HasSuffix(text, "/") { // No path has an empty name, so this matches nothing.
		return wildcard{}
	}
	anchored := strings.Contains(text, "/")
	if strings.Contains(text, "**") {
		text = tidyStars(text)
	}
	if strings.HasSuffix(text, "/**") { // what is in a directory, without the directory itself
		text += "/*"
	}
	if anchored {
		text = rewriteClasses(text, withoutSlash)
	}
	return wildcard{strings.TrimPrefix(text, "/"), anchored, dirOnly}
}

// tidyStars writes a name of several stars as **, and a run of stars at the end of any other name as one.
func tidyStars(glob string) string {
	names := strings.Split(glob, "/")
	for i, name := range names {
		switch rest := strings.TrimRight(name, "*"); {
		case len(name)-len(rest) < 2:
		case rest == "":
			names[i] = "**"
		case strings.HasSuffix(rest, `\`):
			names[i] = rest + "**"
		default:
			names[i] = rest + "*"
		}
	}
	return strings.Join(slices.CompactFunc(names, func(a, b string) bool { return a == "**" && b == a }), "/")
}

// matches tests a path and its last name. A malformed pattern matches nothing, as in git.
func (w wildcard) matches(path, name string, isDir bool) bool {
	if w.anchored {
		name = path
	}
	return (isDir || !w.dirOnly) && doublestar.MatchUnvalidated(w.glob, name)
}
