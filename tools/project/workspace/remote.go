package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"buzz-hermes-acp/runtime/secret"
)

// Remote is a project on the machine of an editor that has connected over the network. Only the editor's
// methods reach it. That machine needs a POSIX shell, and git for searching.
type Remote struct {
	Dir    string // absolute, with slashes
	Editor Editor
	// Secrets are kept out of searches, and of output that is cut.
	Secrets secret.Set
}

// git starts git for a script that runs without a question, so files in the project must not make it run anything.
const git = "git -c core.fsmonitor=false -c safe.bareRepository=explicit"

// inspect is a script that reports on the relative path $1 in its exit status, since a terminal may change
// any output. The status is inspected plus the bits below.
const inspect = `p=./$1 status=64
while [ "$p" != . ]; do [ -L "$p" ] && exit 65; p=${p%/*}; done
[ -e "./$1" ] || status=$((status + 2))
[ -e "./$1" ] && [ ! -f "./$1" ] && status=$((status + 16))
` + git + ` check-ignore -q -- "./$1" 2>/dev/null
case $? in 0) status=$((status + 4)) ;; 1) ;; *) status=$((status + 8)) ;; esac
exit $status`

// The status of the script inspect.
const (
	bitLink = 1 << iota
	bitMissing
	bitIgnored
	bitNoGit
	bitIrregular
	_
	inspected
)

// Root implements [Workspace].
func (w Remote) Root() string { return w.Dir }

// Locate implements [Workspace]. It follows no link. A file that it cannot check is private.
func (w Remote) Locate(ctx context.Context, name string) (File, error) {
	f := File{Path: path.Join(w.Dir, name)}
	if path.IsAbs(name) {
		f.Path = path.Clean(name)
	}
	rest, inside := strings.CutPrefix(f.Path+"/", w.Dir+"/")
	if !inside || strings.HasPrefix(name, "~/") {
		return File{}, outside(name, w.Dir)
	}
	f.Name = path.Clean(rest)
	if w.Editor.Execute == nil {
		f.Private = "this editor cannot show whether git ignores it, or whether it is a link to a place outside the project"
		return f, nil
	}
	exit, err := w.script(ctx, inspect, f.Name)
	switch {
	case err != nil:
		return File{}, err
	case exit.Code < inspected || exit.Code >= inspected+2*bitIrregular:
		return File{}, fmt.Errorf("the editor's terminal could not check the path (exit status %d)", exit.Code)
	case exit.Code&bitLink != 0:
		return File{}, fmt.Errorf("%.200q leads through a link, which cannot be followed for an editor on another machine", name)
	case isSecret(f.Name):
		f.Private = looksSecret
	case exit.Code&bitIgnored != 0:
		f.Private = isIgnored
	case exit.Code&bitNoGit != 0 && exit.Code&bitIrregular == 0:
		f.Private = "git cannot say whether it is ignored"
	}
	f.missing, f.irregular = exit.Code&bitMissing != 0, exit.Code&bitIrregular != 0
	return f, nil
}

// script runs one of our own scripts. The arguments are never part of its text.
func (w Remote) script(ctx context.Context, text string, args ...string) (Exit, error) {
	return w.Editor.run(ctx, w.Secrets, Process{Args: append([]string{"sh", "-c", text, "sh"}, args...), Dir: w.Dir, Env: unattended()})
}

// Read implements [Workspace].
func (w Remote) Read(ctx context.Context, f File) (string, error) {
	switch {
	case w.Editor.ReadFile == nil:
		return "", unavailable("read files")
	case f.missing:
		return "", fs.ErrNotExist
	case f.irregular:
		return "", errIrregular
	}
	text, err := w.Editor.ReadFile(ctx, f.Path)
	if len(text) > MaxFile {
		return "", errTooLarge
	}
	return text, err
}

// Write implements [Workspace].
func (w Remote) Write(ctx context.Context, f File, content string) error {
	if w.Editor.WriteFile == nil {
		return unavailable("write files")
	}
	if f.missing { // which only an editor with a terminal can have said
		if _, err := w.script(ctx, `mkdir -p -- "$1"`, path.Dir(f.Path)); err != nil {
			return err
		}
	}
	return w.Editor.WriteFile(ctx, f.Path, content)
}

// grepWidth is the most bytes of a line that a search returns.
const grepWidth = 400

// grepHasMore is the status with which the script grep says that it has left lines out.
const grepHasMore = 3

// grep is a script that prints the first $1 lines of a search, cut to $2 bytes. It stops short of $3 bytes in all, even if
// a terminal ends each line with two, since an editor keeps only the end of more. The search has the other arguments.
const grep = `n=$1 width=$2 room=$3; shift 3
` + git + ` -c core.quotePath=false -c grep.fullName=false grep --no-index --exclude-standard --no-color -E "$@" 2>&1 | cut -b "1-$width" | {
LC_ALL=C
while IFS= read -r line; do
n=$((n - 1)) room=$((room - ${#line} - 2))
[ "$n" -ge 0 ] && [ "$room" -ge 0 ] || exit 3
printf '%s\n' "$line"
done
}`

// Search implements [Workspace], with git grep. That follows no link.
func (w Remote) Search(ctx context.Context, q Query) (string, error) {
	switch {
	case w.Editor.Execute == nil:
		return "", unavailable("search")
	case q.In.missing:
		return "", fs.ErrNotExist
	case strings.Contains(q.Glob, "..") || strings.ContainsAny(q.Glob, `{\`):
		return "", errors.New("for this editor, a glob can have no braces, backslashes or double dots")
	}
	limit, args := maxMatches, []string{"-I", "-n", "-e", q.Pattern}
	if q.Pattern == "" {
		limit, args = maxListed, []string{"-L", "-e", "$a"} // the files without a match of what nothing matches
	} else if q.IgnoreCase {
		args = append(args, "-i")
	}
	args = append(args, "--")
	args = append(args, pathspecs(q)...)
	exit, err := w.script(ctx, grep, append([]string{strconv.Itoa(limit), strconv.Itoa(grepWidth), strconv.Itoa(MaxOutput)}, args...)...)
	var lines strings.Builder
	for line := range strings.Lines(exit.Output) {
		line = strings.TrimRight(line, "\r\n")
		switch cut := len(line) >= grepWidth; {
		case cut && w.Secrets.MaskPiece(line) == line:
			lines.WriteString(withoutLastCharacter(line) + "…\n")
		case !cut && w.Secrets.Mask(line) == line:
			lines.WriteString(line + "\n")
		}
	}
	if exit.Code == grepHasMore {
		lines.WriteString(moreMatches)
	}
	return cmp.Or(lines.String(), noMatches), err
}

// pathspecs returns the files that a query covers, in git's terms.
func pathspecs(q Query) []string {
	covered := ":(literal)" + q.In.Name
	if q.Glob != "" {
		escaped := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(q.In.Name)
		covered = ":(glob)" + path.Join(escaped, "**", q.Glob)
	}
	specs := []string{covered}
	for name := range strings.FieldsSeq(secret.FileNames) {
		specs = append(specs, ":(exclude,glob,icase)**/"+name)
	}
	for name := range strings.FieldsSeq(secret.DirNames) {
		specs = append(specs, ":(exclude,glob,icase)**/"+name+"/**")
	}
	return specs
}

// Run implements [Workspace].
func (w Remote) Run(ctx context.Context, command string, showTerminal func(id string)) (Exit, error) {
	if w.Editor.Execute == nil {
		return Exit{}, unavailable("run commands")
	}
	return w.Editor.run(ctx, w.Secrets, Process{Args: []string{"sh", "-c", command}, Dir: w.Dir, Env: unattended(), ShowTerminal: showTerminal})
}
