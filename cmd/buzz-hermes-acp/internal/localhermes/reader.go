package localhermes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
)

// managedDir holds an administrator's configuration of Hermes, unless a variable names another directory.
const managedDir = "/etc/hermes"

// open opens a file at the path by which Hermes knows it. Outside another user's home it opens only what that user can
// read, since Hermes's shell chooses such paths, and what is read here is sent to Hermes or copied to its profiles.
func (h home) open(path string) (*os.File, error) {
	top, full := filepath.Join(h.root, h.profileDir("default")), filepath.Join(h.root, path)
	owner, _ := OwnerOf(top)
	if owner <= 0 || owner == os.Geteuid() || filepath.Dir(path) == managedDir {
		return os.Open(full)
	}
	relative, _ := filepath.Rel(top, full) // "" is refused
	if file, err := os.OpenInRoot(top, relative); err == nil {
		return file, nil
	}
	file, err := os.Open(full)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !(&User{ID: owner}).canReadOpened(full, info) {
		return nil, errors.Join(fmt.Errorf("%s leads to a file that Hermes's user may not read", path), file.Close())
	}
	return file, nil
}

// canReadOpened is [User.canRead] for a file that has been opened at a path, which may lead to another by now.
func (u *User) canReadOpened(path string, opened fs.FileInfo) bool {
	if uid, _ := Ownership(opened); uid == u.ID {
		return true
	}
	target, _ := filepath.EvalSymlinks(path) // "" is not found
	info, err := os.Lstat(target)
	return err == nil && os.SameFile(info, opened) && u.canRead(target)
}

// readText returns "" for a file that cannot be read. Hermes needs none of those that are read so.
func (h home) readText(path string) string {
	file, err := h.open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := settings.ReadOpenText(file)
	return text
}
