package localhermes

import (
	"crypto/rand"
	"errors"
	"fmt"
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
	info, err := os.Stat(filepath.Join(g.home.root, top))
	if err != nil {
		return nil, err
	}
	w := &writer{top: top}
	w.uid, w.gid = ownership(info)
	if w.Root, err = os.OpenRoot(filepath.Join(g.home.root, top)); err != nil {
		return nil, err
	}
	for _, name := range []string{"config.yaml", ".env"} {
		_, err := w.Stat(w.relative(filepath.Join(g.home.dir, name)))
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !w.isOwn() {
			return nil, errors.Join(fmt.Errorf("%s: %w", top, err), w.Close())
		}
	}
	return w, nil
}

func (w *writer) relative(path string) string {
	relative, _ := filepath.Rel(w.top, path) // "" is refused by every use
	return relative
}

// read returns "" for a file that does not exist.
func (w *writer) read(path string) (string, error) {
	files := w.FS()
	if w.isOwn() {
		files = os.DirFS(w.Name())
	}
	data, err := fs.ReadFile(files, filepath.ToSlash(w.relative(path)))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(data), err
}

func (w *writer) isOwn() bool { return w.uid == os.Geteuid() }

func (w *writer) giveAway(name string) error {
	if w.isOwn() {
		return nil
	}
	return w.Lchown(name, w.uid, w.gid)
}

// create writes a file that does not exist, at a path relative to the home.
func (w *writer) create(name, text string, mode fs.FileMode) error {
	file, err := w.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Sync(), file.Close(), w.giveAway(name))
}

// replace changes a file in one step, since Hermes reads its files anew for each turn.
func (w *writer) replace(path, text string) error {
	name, mode := w.relative(path), fs.FileMode(0o600)
	if info, err := w.Lstat(name); err == nil && info.Mode().IsRegular() {
		mode = info.Mode().Perm()
	} else if err == nil && w.isOwn() { // a link stays a link
		return os.WriteFile(filepath.Join(w.Name(), name), []byte(text), mode)
	} else if err == nil {
		return w.WriteFile(name, []byte(text), mode)
	}
	temporary := name + ".new-" + rand.Text()
	defer func() { _ = w.Remove(temporary) }() // it is gone after a success
	if err := w.create(temporary, text, mode); err != nil {
		return err
	}
	return w.Rename(temporary, name)
}
