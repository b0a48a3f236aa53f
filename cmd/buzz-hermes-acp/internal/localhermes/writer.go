package localhermes

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// writer changes files in Hermes's home, and gives them to its owner. Its paths are those that Hermes sees.
type writer struct {
	*os.Root
	top      string // the path of Root
	uid, gid int
}

// open returns a writer. For another user's Hermes it cannot leave the home, since Hermes's shell can
// make links there, and these must not lead root to read or write anything else.
func (g *Gateway) open() (*writer, error) {
	top := g.home.profileDir("default")
	root, err := os.OpenRoot(filepath.Join(g.home.root, top))
	if err != nil {
		return nil, err
	}
	info, err := root.Stat(".") // of the directory that is open, whatever its path leads to by now
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	w := &writer{Root: root, top: top}
	w.uid, w.gid = Ownership(info)
	if err := checkWay(root.Name(), w.uid); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	for _, name := range []string{"config.yaml", ".env"} {
		_, err := w.Stat(w.relative(filepath.Join(g.home.dir, name)))
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !w.isOwn() {
			return nil, errors.Join(fmt.Errorf("%s: %w", top, err), w.Close())
		}
	}
	return w, nil
}

// checkWay keeps root out of a directory whose path another user than its owner controls, and may have bent with a link.
func checkWay(dir string, owner int) error {
	path, err := filepath.Abs(dir)
	for ; err == nil && os.Geteuid() == 0 && path != filepath.Dir(path); path = filepath.Dir(path) {
		info, err := os.Lstat(path)
		if err != nil {
			return err
		}
		if uid, _ := Ownership(info); uid != 0 && uid != owner {
			return fmt.Errorf("%s belongs to user %d, but the way to it leads through %s, which belongs to user %d", dir, owner, path, uid)
		}
	}
	return err
}

func (w *writer) relative(path string) string {
	relative, _ := filepath.Rel(w.top, path) // "" is refused by every use
	return relative
}

// file is the text, the owner and the permissions of a file.
type file struct {
	text     string
	uid, gid int
	mode     fs.FileMode
	exists   bool
}

// private returns a new file that only the home's owner can read.
func (w *writer) private(text string) file {
	return file{text: text, uid: w.uid, gid: w.gid, mode: 0o600}
}

// openFile follows a link out of the home only in a home of our own.
func (w *writer) openFile(name string, flag int) (*os.File, error) {
	if w.isOwn() {
		return os.OpenFile(filepath.Join(w.Name(), name), flag, 0)
	}
	return w.OpenFile(name, flag, 0)
}

// read returns an empty file for one that does not exist.
func (w *writer) read(path string) (file, error) {
	opened, err := w.openFile(w.relative(path), os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return w.private(""), nil
	} else if err != nil {
		return file{}, err
	}
	defer opened.Close()
	info, err := opened.Stat()
	if err != nil {
		return file{}, err
	} else if !info.Mode().IsRegular() || info.Size() > maxConfig {
		return file{}, fmt.Errorf("%s is not a plain file of up to 4 MiB", path)
	}
	data, err := io.ReadAll(io.LimitReader(opened, maxConfig))
	f := file{text: string(data), mode: info.Mode().Perm(), exists: true}
	f.uid, f.gid = Ownership(info)
	return f, err
}

func (w *writer) isOwn() bool { return w.uid == os.Geteuid() }

// giveAway makes a directory the home's owner's.
func (w *writer) giveAway(dir string) error {
	if w.isOwn() {
		return nil
	}
	opened, err := w.OpenRoot(dir) // which fails for anything but a directory
	if err != nil {
		return err
	}
	defer opened.Close()
	return opened.Chown(".", w.uid, w.gid)
}

// create writes a file that does not exist, at a path relative to the home. It sets the owner through the
// open file, since the name may lead to another by then.
func (w *writer) create(name string, f file) error {
	created, err := w.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = created.WriteString(f.text)
	if info, statErr := created.Stat(); statErr == nil {
		if uid, gid := Ownership(info); uid != f.uid || gid != f.gid {
			err = errors.Join(err, created.Chown(f.uid, f.gid))
		}
	}
	return errors.Join(err, created.Chmod(f.mode), created.Sync(), created.Close())
}

// replace changes a file in one step, since Hermes reads its files anew for each turn. A link stays a link.
func (w *writer) replace(path string, f file) error {
	name := w.relative(path)
	if info, err := w.Lstat(name); err == nil && !info.Mode().IsRegular() {
		return w.overwrite(name, f)
	}
	temporary := name + ".new-" + rand.Text()
	defer func() { _ = w.Remove(temporary) }() // it is gone after a success
	if err := w.create(temporary, f); err != nil {
		return err
	}
	return w.Rename(temporary, name)
}

// overwrite writes into the file that a link leads to, if that belongs to the home's owner.
func (w *writer) overwrite(name string, f file) error {
	opened, err := w.openFile(name, os.O_WRONLY)
	if err != nil {
		return err
	}
	defer opened.Close()
	info, err := opened.Stat()
	if err != nil {
		return err
	}
	if uid, _ := Ownership(info); uid != w.uid && !w.isOwn() {
		return fmt.Errorf("%s is a link to another user's file", filepath.Join(w.top, name))
	}
	if info.Mode().Perm() != f.mode {
		if err := opened.Chmod(f.mode); err != nil {
			return err
		}
	}
	_, err = opened.WriteString(f.text)
	return errors.Join(err, opened.Truncate(int64(len(f.text))), opened.Sync())
}
