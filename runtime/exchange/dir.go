package exchange

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"buzz-hermes-acp/runtime/delivery"
)

const (
	// maxPath is Linux's limit, and keeps a model's runaway line from costing a look-up per slash.
	maxPath = 4096
	// Hermes may be another user, so these modes let anybody who can enter the exchange read our files
	// and add others. The sticky bit keeps them from replacing ours.
	dirMode  = fs.ModeSticky | 0o777
	fileMode = 0o644
	// emptyFolderLife is how long a folder with nothing in it is kept after its conversation's last turn.
	emptyFolderLife = 7 * 24 * time.Hour
)

// Dir is an exchange on this machine. Any number of processes may use the same one.
type Dir struct {
	path  string
	limit int64 // on the bytes that we keep there
	sweep rate.Sometimes
}

// NewDir returns the exchange at an absolute path. It does no I/O.
func NewDir(path string) *Dir {
	return &Dir{path: path, limit: MaxTotal, sweep: rate.Sometimes{Interval: time.Hour}}
}

func (d *Dir) pathOf(name string) string { return filepath.Join(d.path, filepath.FromSlash(name)) }

// inRoot calls do with the directory opened, so that no name or link can lead out of it.
func inRoot[T any](d *Dir, do func(*os.Root) (T, error)) (result T, _ error) {
	root, err := os.OpenRoot(d.path)
	if err != nil {
		return result, errNoRoot
	}
	defer root.Close()
	return do(root)
}

// Check implements [Store].
func (d *Dir) Check(context.Context) (string, error) {
	return inRoot(d, func(root *os.Root) (string, error) {
		entry, part, err := ledger{root}.begin(record{})
		if err != nil {
			return "", writeRefusal(err)
		}
		part.Close()
		ledger{root}.forget(entry)
		return d.path, nil
	})
}

// MakeDir implements [Store].
func (d *Dir) MakeDir(_ context.Context, folder FolderName, sub string) (string, error) {
	if !isDigestName(string(folder), folderPrefix) || sub != "" && !isDigestName(sub, copiesPrefix) {
		return "", errBadName
	}
	return inRoot(d, func(root *os.Root) (string, error) {
		d.sweep.Do(func() { removeEmptyFolders(root) })
		return d.pathOf(path.Join(string(folder), sub)), makeDirs(root, folder, sub)
	})
}

func makeDirs(root *os.Root, folder FolderName, sub string) error {
	if err := makeDir(root, string(folder)); err != nil || sub == "" {
		return err
	}
	return makeDir(root, path.Join(string(folder), sub))
}

// makeDir creates a directory for Hermes to write in, or marks it as in use. A link in its place is refused.
func makeDir(root *os.Root, name string) error {
	if err := root.Mkdir(name, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return writeRefusal(err)
	}
	info, err := root.Lstat(name)
	if err != nil || !info.IsDir() {
		return errLink
	}
	_ = root.Chtimes(name, time.Time{}, time.Now())
	if info.Mode()&dirMode == dirMode {
		return nil
	}
	// An inherited setgid bit gives Hermes's files a group that we share, but a sandbox may forbid
	// keeping it. Neither call succeeds if Hermes made the directory, which then needs no change.
	if root.Chmod(name, dirMode|info.Mode()&fs.ModeSetgid) != nil {
		_ = root.Chmod(name, dirMode)
	}
	return nil
}

func removeEmptyFolders(root *os.Root) {
	entries, _ := fs.ReadDir(root.FS(), ".") // what cannot be listed stays
	for _, entry := range entries {
		if !entry.IsDir() || !isDigestName(entry.Name(), folderPrefix) {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > emptyFolderLife {
			_ = root.Remove(entry.Name()) // it fails if there is anything in it
		}
	}
}

// Put implements [Store].
func (d *Dir) Put(_ context.Context, folder FolderName, file Incoming, content io.Reader) (Info, error) {
	switch {
	case !isDigestName(string(folder), folderPrefix), !isDigestName(file.Dir, receivedPrefix), file.Name != delivery.SafeName(file.Name):
		return Info{}, errBadName
	case file.Size > MaxSize || file.Size < 0:
		return Info{}, ErrTooLarge
	}
	return inRoot(d, func(root *os.Root) (info Info, err error) {
		l := ledger{root}
		entry, part, err := l.begin(record{Folder: folder, Dir: file.Dir, Name: file.Name, Size: file.Size, Sender: file.Sender})
		if err != nil {
			return Info{}, writeRefusal(err)
		}
		defer func() {
			part.Close()
			if err != nil {
				l.forget(entry)
			}
		}()
		if !l.prune(folder, file, d.limit) {
			return Info{}, errFull
		}
		size, err := fill(part, content, file.Size)
		if err != nil {
			return Info{}, err
		}
		if err := makeDirs(root, folder, file.Dir); err != nil {
			return Info{}, err
		}
		return Info{Path: d.pathOf(entry.path()), Size: size}, l.commit(entry)
	})
}

// fill writes at most limit bytes to a new file, and closes it.
func fill(file *os.File, content io.Reader, limit int64) (int64, error) {
	source := &watchedReader{Reader: io.LimitReader(content, limit+1)}
	size, err := CopyTo(file, source)
	err = errors.Join(err, file.Close())
	switch {
	case source.err != nil:
		return 0, source.err
	case err != nil:
		return 0, writeRefusal(err)
	case size > limit:
		return 0, errors.New("the file is larger than its sender said")
	}
	return size, nil
}

// Stat implements [Store].
func (d *Dir) Stat(_ context.Context, folder FolderName, named string) (Info, error) {
	file, resolved, err := d.open(folder, named)
	if err != nil {
		return Info{}, err
	}
	defer file.Close()
	top, rest, _ := strings.Cut(resolved, "/")
	sub, _, _ := strings.Cut(rest, "/")
	return Info{Path: d.pathOf(resolved), Size: file.Size, Saved: top == string(folder) && !isDigestName(sub, receivedPrefix)}, nil
}

// Open implements [Store].
func (d *Dir) Open(_ context.Context, folder FolderName, named string) (*File, error) {
	file, _, err := d.open(folder, named)
	return file, err
}

// open also returns where the file lies in the exchange, once links are followed.
func (d *Dir) open(folder FolderName, named string) (file *File, resolved string, err error) {
	if !isDigestName(string(folder), folderPrefix) {
		return nil, "", errBadName
	}
	file, err = inRoot(d, func(root *os.Root) (*File, error) {
		for _, name := range candidates(root, folder, named) {
			file, resolved, err = openWithin(root, folder, name)
			if !errors.Is(err, errMissing) {
				return file, err
			}
		}
		return nil, cmp.Or[error](err, errOutside)
	})
	return file, resolved, err
}

// candidates returns the names in root that a path may mean.
func candidates(root *os.Root, folder FolderName, named string) []string {
	switch {
	case len(named) > maxPath:
		return nil
	case filepath.IsAbs(named):
		return []string{within(root, named)}
	case isAbsolute(named): // in a home directory, or as another operating system spells it
		return nil
	default:
		return []string{filepath.Join(string(folder), named), filepath.Clean(named)}
	}
}

// within returns an absolute path relative to root, or "". The path may spell the root in any way,
// so the root is looked for among its ancestors by identity.
func within(root *os.Root, path string) string {
	// On Windows, merely looking at \\host\share would sign in to a host of the model's choice.
	if !strings.EqualFold(filepath.VolumeName(path), filepath.VolumeName(root.Name())) {
		return ""
	}
	want, err := root.Stat(".")
	if err != nil {
		return ""
	}
	for dir := filepath.Clean(path); ; dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && os.SameFile(info, want) {
			name, _ := filepath.Rel(dir, path) // dir is a prefix of path
			return name
		}
		if dir == filepath.Dir(dir) {
			return ""
		}
	}
}

// openWithin follows only relative links that stay inside root, and out of the folders of other conversations.
func openWithin(root *os.Root, folder FolderName, name string) (file *File, resolved string, err error) {
	if !filepath.IsLocal(name) {
		return nil, "", errOutside
	}
	if isForeign(folder, name) {
		return nil, "", errForeign
	}
	opened, err := root.OpenFile(name, readFlags, 0)
	if err != nil {
		return nil, "", openRefusal(err)
	}
	top, topErr := filepath.EvalSymlinks(root.Name())
	target, targetErr := filepath.EvalSymlinks(filepath.Join(top, name))
	resolved, err = filepath.Rel(top, target)
	if errors.Join(topErr, targetErr, err) != nil || isForeign(folder, resolved) {
		opened.Close()
		return nil, "", errForeign
	}
	file, err = regularFile(opened, filepath.Base(name))
	return file, filepath.ToSlash(resolved), err
}

// isForeign reports whether a path passes through another conversation's folder, or through a ledger.
func isForeign(folder FolderName, name string) bool {
	for element := range strings.FieldsFuncSeq(strings.ToLower(name), isSeparator) {
		if isDigestName(element, folderPrefix) && element != string(folder) || strings.HasPrefix(element, ledgerPrefix) {
			return true
		}
	}
	return false
}

func isSeparator(r rune) bool { return r == '/' || r == '\\' }
