package search

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"
)

// Ignored reports whether git's rules ignore a path or a directory above it. The path is slash-separated, clean
// and relative to root, and need not exist. Everything inside .git counts as ignored. The index is not consulted,
// so a tracked file that matches a rule counts too. Links in path are not resolved.
func Ignored(root, path string) (bool, error) {
	names, err := splitPath(path)
	if err != nil {
		return false, err
	}
	_, ignored, err := rulesAbove(root, names)
	return ignored, err
}

// ignoreRules are the rules in force in one directory.
type ignoreRules struct {
	dir      string    // the directory's absolute path
	prefix   string    // its path from the top of the repository with a final slash, as normalise writes it
	files    *ruleFile // the nearest file, which overrules the others
	foldCase bool      // core.ignoreCase
}

type ruleFile struct {
	rules []rule
	base  int // the length of the prefix of the directory that the rules are relative to
	outer *ruleFile
}

type rule struct {
	wildcard
	negated bool
}

// rulesAbove follows names from root. It returns the rules at their end, before that directory's own files are read.
func rulesAbove(root string, names []string) (rules ignoreRules, ignored bool, err error) {
	if root, err = filepath.Abs(root); err == nil {
		root, err = filepath.EvalSymlinks(root)
	}
	if err != nil {
		return rules, false, fmt.Errorf("open the project: %w", err)
	}
	rules, ignored = inheritedRules(root).follow(names)
	return rules, ignored, nil
}

// inheritedRules returns the rules that root has from the repository around it. One that disowns the project,
// as a home directory's does that ignores *, says nothing about which of the project's files are private.
func inheritedRules(root string) ignoreRules {
	if top, above := repositoryTop(root); len(above) > 0 {
		rules, disowned := topRules(top, "").follow(above)
		if dotfiles, _ := filepath.EvalSymlinks(home()); top == dotfiles { // it may let directories in with !*/
			disowned = disowned || rules.ignores("any file", false)
		}
		if !disowned {
			return rules
		}
	}
	return topRules(root, "")
}

// follow returns the rules at the end of a path, unless they ignore a part of it.
func (r ignoreRules) follow(names []string) (_ ignoreRules, ignored bool) {
	onDisk := true // No link or missing directory has been passed, so ignore files may be read.
	for i, name := range names {
		if onDisk {
			r = r.enter(func(string) bool { return true })
		}
		info, err := os.Lstat(filepath.Join(r.dir, name))
		onDisk = onDisk && err == nil && info.IsDir()
		if r.ignores(name, onDisk || i < len(names)-1) {
			return r, true
		}
		r = r.below(name)
	}
	return r, false
}

// repositoryTop returns the top of the repository that holds root, and the names that lead from there to root.
// Outside a repository, root is the top.
func repositoryTop(root string) (top string, names []string) {
	for top = root; gitDirectory(top) == ""; top = filepath.Dir(top) {
		if top == filepath.Dir(top) {
			return root, nil
		}
		names = append([]string{filepath.Base(top)}, names...)
	}
	return top, names
}

// topRules returns the rules that come from outside the working tree. Without a repository, gitDir is "".
func topRules(top, gitDir string) ignoreRules {
	config := readGitConfig(top)
	r := ignoreRules{dir: top, foldCase: config.ignoreCase}.with(readSmallFile(config.excludesFile, os.Stat))
	if gitDir != "" {
		r = r.with(readSmallFile(filepath.Join(commonDirectory(gitDir), "info", "exclude"), os.Stat))
	}
	return r
}

// enter adds the directory's own rules. A repository starts afresh, even inside another.
// mayHold saves looking for names that the caller knows to be absent.
func (r ignoreRules) enter(mayHold func(name string) bool) ignoreRules {
	if mayHold(".git") {
		if gitDir := gitDirectory(r.dir); gitDir != "" {
			r = topRules(r.dir, gitDir)
		}
	}
	if mayHold(".gitignore") {
		r = r.with(readSmallFile(filepath.Join(r.dir, ".gitignore"), os.Lstat))
	}
	return r
}

// below returns the rules that a subdirectory inherits.
func (r ignoreRules) below(name string) ignoreRules {
	r.dir = filepath.Join(r.dir, name)
	r.prefix += r.normalise(name) + "/"
	return r
}

// with adds the rules in the text of an ignore file.
func (r ignoreRules) with(text string) ignoreRules {
	var rules []rule
	for line := range strings.SplitSeq(text, "\n") {
		line = trimSpaces(strings.TrimSuffix(line, "\r"))
		if line != "" && line[0] != '#' {
			line, negated := strings.CutPrefix(line, "!")
			rules = append(rules, rule{parseWildcard(r.normaliseRule(fromGit(line))), negated})
		}
	}
	if rules != nil {
		r.files = &ruleFile{rules, len(r.prefix), r.files}
	}
	return r
}

// trimSpaces removes the spaces at the end of a line, but for one that a backslash protects.
func trimSpaces(line string) string {
	trimmed := strings.TrimRight(line, " ")
	if backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`)); backslashes%2 == 1 && trimmed != line {
		return trimmed + " "
	}
	return trimmed
}

// ignores tests an entry of the directory. The last rule that matches decides.
func (r ignoreRules) ignores(name string, isDir bool) bool {
	if strings.EqualFold(name, ".git") {
		return true
	}
	if r.files == nil {
		return false
	}
	name = r.normalise(name)
	path := r.prefix + name
	for file := r.files; file != nil; file = file.outer {
		for i := len(file.rules) - 1; i >= 0; i-- {
			if rule := &file.rules[i]; rule.matches(path[file.base:], name, isDir) {
				return !rule.negated
			}
		}
	}
	return false
}

// normaliseRule is [ignoreRules.normalise] for a pattern. Git does not fold a capital after a backslash, which then matches nothing.
func (r ignoreRules) normaliseRule(text string) string {
	var rule strings.Builder
	for {
		plain, rest, _ := strings.Cut(text, `\`)
		if rest == "" {
			return rule.String() + r.normalise(text)
		}
		rule.WriteString(r.normalise(plain) + `\` + string(rune(rest[0])))
		text = rest[1:]
	}
}

// normalise prepares a name for comparison. Git compares bytes and folds only ASCII letters,
// so each byte becomes a character of its own.
func (r ignoreRules) normalise(text string) string {
	folds := func(c rune) bool { return r.foldCase && 'A' <= c && c <= 'Z' }
	if !strings.ContainsFunc(text, func(c rune) bool { return c >= utf8.RuneSelf || folds(c) }) {
		return text
	}
	chars := make([]rune, len(text))
	for i := range chars {
		chars[i] = rune(text[i])
		if folds(chars[i]) {
			chars[i] += 'a' - 'A'
		}
	}
	return string(chars)
}
