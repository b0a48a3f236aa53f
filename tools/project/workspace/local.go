package workspace

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"unicode/utf8"

	"buzz-hermes-acp/runtime/secret"
	"buzz-hermes-acp/tools/project/search"
)

// Local is a project on this machine. It uses the editor's methods where there are any, and otherwise the disk and a shell.
type Local struct {
	Dir    string // absolute
	Editor Editor
	// Secrets are kept out of searches, of output that is cut, and of the environment of the commands that no editor runs.
	Secrets secret.Set
}

// Root implements [Workspace].
func (w Local) Root() string { return w.Dir }

// Locate implements [Workspace]. It follows a link that stays inside the project.
func (w Local) Locate(_ context.Context, name string) (File, error) {
	top, err := filepath.EvalSymlinks(w.Dir)
	if err != nil {
		return File{}, err
	}
	given, inside := filepath.Clean(name), true
	if filepath.IsAbs(given) {
		if given, inside = below(w.Dir, name); !inside {
			given, inside = below(top, name)
		}
	}
	if !inside || !filepath.IsLocal(given) || strings.HasPrefix(name, "~/") {
		return File{}, outside(name, w.Dir)
	}
	target, missing, err := resolve(top, given)
	if err != nil {
		return File{}, err
	}
	resolved, inside := below(top, target)
	if !inside {
		return File{}, fmt.Errorf("%.200q leads through a link to a place outside the project", name)
	}
	f := File{Name: filepath.ToSlash(resolved), Path: filepath.Join(w.Dir, resolved), missing: missing}
	ignored, err := search.Ignored(top, f.Name)
	switch {
	case isSecret(f.Name), isSecret(filepath.ToSlash(given)):
		f.Private = looksSecret
	case ignored:
		f.Private = isIgnored
	}
	return f, err
}

// below returns a path relative to dir, and whether it is inside.
func below(dir, name string) (string, bool) {
	rest, err := filepath.Rel(dir, name)
	return rest, err == nil && filepath.IsLocal(rest)
}

// resolve follows the links in as much of a relative path as exists.
func resolve(top, name string) (target string, missing bool, err error) {
	existing, rest := name, ""
	for existing != "." {
		if _, err := os.Lstat(filepath.Join(top, existing)); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		existing, rest = filepath.Dir(existing), filepath.Join(filepath.Base(existing), rest)
	}
	target, err = filepath.EvalSymlinks(filepath.Join(top, existing))
	if err != nil { // its text could tell what exists outside the project
		return "", false, fmt.Errorf("%.200q cannot be followed: a part of it is a broken link, is no directory, or may not be entered", name)
	}
	return filepath.Join(target, rest), rest != "", nil
}

// Read implements [Workspace].
func (w Local) Read(ctx context.Context, f File) (string, error) {
	saved, err := w.readDisk(f)
	switch {
	case w.Editor.ReadFile == nil, !utf8.ValidString(saved), strings.Contains(saved, "\x00"): // an editor might replace such bytes
		return saved, err
	case errors.Is(err, fs.ErrNotExist):
		// The editor may have a new file that is not saved yet. Some report a missing file as empty.
		if unsaved, _ := w.Editor.ReadFile(ctx, f.Path); unsaved != "" {
			return unsaved, nil
		}
		return "", cmp.Or(ctx.Err(), err)
	case err != nil:
		return "", err
	}
	switch open, err := w.Editor.ReadFile(ctx, f.Path); {
	case errors.Is(err, fs.ErrNotExist), err == nil && differsOnlyInForm(open, saved):
		return saved, nil
	case len(open) > MaxFile:
		return "", errTooLarge
	default:
		return open, err
	}
}

// withLineFeeds returns text as many editors hand it over: with line feeds and no byte order mark.
func withLineFeeds(text string) string {
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(text, "\uFEFF"))
}

// differsOnlyInForm reports whether two texts differ, but only in their line ends and byte order marks.
func differsOnlyInForm(a, b string) bool { return a != b && withLineFeeds(a) == withLineFeeds(b) }

// readDisk goes through an [os.Root], so a link that was made after [Local.Locate] cannot lead outside either.
func (w Local) readDisk(f File) (string, error) {
	root, err := os.OpenRoot(w.Dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	switch info, err := root.Stat(f.Name); {
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", errIrregular
	}
	file, err := root.Open(f.Name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxFile+1))
	if len(data) > MaxFile {
		return "", errTooLarge
	}
	return string(data), err
}

// Write implements [Workspace].
func (w Local) Write(ctx context.Context, f File, content string) error {
	root, err := os.OpenRoot(w.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll(path.Dir(f.Name), 0o777); err != nil {
		return err
	}
	// An editor that cannot be asked for its unsaved changes would lose them.
	if w.Editor.WriteFile == nil || w.Editor.ReadFile == nil {
		return replace(root, f.Name, content)
	}
	if !w.editorChangesForm(ctx, f) {
		return w.Editor.WriteFile(ctx, f.Path, content)
	}
	// Such an editor gets the text in its own form. Some then save it in that form, which is undone.
	if err := w.Editor.WriteFile(ctx, f.Path, withLineFeeds(content)); err != nil {
		return err
	}
	if saved, err := w.readDisk(f); err == nil && differsOnlyInForm(saved, content) {
		return replace(root, f.Name, content)
	}
	return nil
}

// editorChangesForm reports whether the editor hands over a saved file with other line ends, or without its byte order mark.
func (w Local) editorChangesForm(ctx context.Context, f File) bool {
	saved, err := w.readDisk(f)
	if err != nil || withLineFeeds(saved) == saved {
		return false
	}
	open, err := w.Editor.ReadFile(ctx, f.Path)
	return err == nil && differsOnlyInForm(open, saved)
}

// replace writes a whole file or leaves it as it was. An existing file keeps its permissions.
func replace(root *os.Root, name, content string) error {
	mode := fs.FileMode(0o666)
	old, err := root.Stat(name)
	if err == nil {
		mode = old.Mode().Perm()
		if mode&0o200 == 0 {
			return errors.New("the file is read-only")
		}
	}
	temporary := path.Join(path.Dir(name), ".edit-"+rand.Text())
	defer root.Remove(temporary) //nolint:errcheck // it is gone after the rename
	if err := root.WriteFile(temporary, []byte(content), mode); err != nil {
		return err
	}
	if old != nil {
		if err := root.Chmod(temporary, mode); err != nil { // the umask has applied
			return err
		}
	}
	return root.Rename(temporary, name)
}

// Search implements [Workspace]. It reads the files as they are saved.
func (w Local) Search(ctx context.Context, q Query) (string, error) {
	if q.In.missing {
		return "", fs.ErrNotExist
	}
	limit := maxMatches
	if q.Pattern == "" {
		limit = maxListed
	}
	found, err := search.Run(ctx, w.Dir, search.Query{
		Dir: q.In.Name, Pattern: q.Pattern, IgnoreCase: q.IgnoreCase, Glob: q.Glob, Limit: limit, Skip: isSecret, Secrets: w.Secrets,
	})
	var lines strings.Builder
	for _, m := range found.Matches {
		if lines.Len() > MaxOutput {
			found.More = true
			break
		}
		if strings.ContainsFunc(m.Path, func(r rune) bool { return !strconv.IsGraphic(r) }) {
			m.Path = strconv.Quote(m.Path)
		}
		if m.Line == 0 {
			fmt.Fprintln(&lines, m.Path)
		} else {
			fmt.Fprintf(&lines, "%s:%d:%s\n", m.Path, m.Line, m.Text)
		}
	}
	if found.More {
		lines.WriteString(moreMatches)
	}
	if lines.Len() == 0 {
		lines.WriteString(noMatches)
	}
	if found.Skipped > 0 {
		lines.WriteString("[Files whose names suggest secrets were left out.]\n")
	}
	return lines.String(), err
}
