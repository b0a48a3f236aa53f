package exchange

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"

	"golang.org/x/time/rate"
)

const (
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
		if _, err := root.Lstat(ledger{root}.dir()); err != nil { // a check leaves no ledger behind
			probe := ".check-" + rand.Text()
			if err := root.Mkdir(probe, 0o700); err != nil {
				return "", writeRefusal(err)
			}
			return d.path, root.Remove(probe)
		}
		entry, part, err := ledger{root}.begin(record{})
		if err != nil {
			return "", writeRefusal(err)
		}
		part.Close()
		ledger{root}.forget(entry)
		return d.path, nil
	})
}

// makeFolder creates a conversation's folder if it can.
func (d *Dir) makeFolder(folder FolderName) {
	_, _ = inRoot(d, func(root *os.Root) (struct{}, error) { return struct{}{}, d.makeDirs(root, string(folder)) })
}

// Reserve implements [Store].
func (d *Dir) Reserve(_ context.Context, folder FolderName, file Incoming) (Info, error) {
	r := record{Folder: folder, Dir: file.Dir, Name: file.Name, Sender: file.Sender}
	if !r.isValid() || !r.isCopy() {
		return Info{}, errBadName
	}
	return inRoot(d, func(root *os.Root) (Info, error) {
		l := ledger{root}
		if err := l.expect(r); err != nil {
			return Info{}, writeRefusal(err)
		}
		l.prune(folder, file, d.limit) // the copy's size is not known, so it is asked for in any case
		return Info{Path: d.pathOf(r.path())}, d.makeDirs(root, string(folder), file.Dir)
	})
}

// makeDirs creates each directory of a path.
func (d *Dir) makeDirs(root *os.Root, elements ...string) error {
	d.sweep.Do(func() { removeEmptyFolders(root) })
	for i := range elements {
		if err := makeDir(root, path.Join(elements[:i+1]...)); err != nil {
			return err
		}
	}
	return nil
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
	r := record{Folder: folder, Dir: file.Dir, Name: file.Name, Size: file.Size, Sender: file.Sender}
	switch {
	case !r.isValid() || r.isCopy():
		return Info{}, errBadName
	case file.Size > MaxSize || file.Size < 0:
		return Info{}, ErrTooLarge
	}
	return inRoot(d, func(root *os.Root) (info Info, err error) {
		l := ledger{root}
		entry, part, err := l.begin(r)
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
		if err := d.makeDirs(root, string(folder), file.Dir); err != nil {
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
