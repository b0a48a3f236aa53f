package delivery

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Save writes files into dir, which it creates, and returns the names used, in order. It makes
// names safe as [Extract] does, and never overwrites, follows a link or uses a reserved name in
// any case: it picks "name-2.ext" instead. With an error come the names of the files written before it.
func Save(dir string, files []File, reserved ...string) ([]string, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, fmt.Errorf("create the delivery directory: %w", err)
	}
	taken := uniqueNames{}
	for _, name := range reserved {
		taken.reserve(name)
	}
	var names []string
	for _, f := range files {
		name, err := taken.save(dir, f.Name, bytes.NewReader(f.Content))
		if err != nil {
			return names, err
		}
		names = append(names, name)
	}
	return names, nil
}

// SaveFrom is [Save] for one file that need not be in memory.
func SaveFrom(dir, name string, content io.Reader) (string, error) {
	if _, err := Save(dir, nil); err != nil {
		return "", err
	}
	return uniqueNames{}.save(dir, name, content)
}

// save writes a file under the first name that is free, and returns that.
func (n uniqueNames) save(dir, wanted string, content io.Reader) (string, error) {
	name, err := "", fs.ErrExist
	for errors.Is(err, fs.ErrExist) {
		name = n.claim(wanted)
		err = create(filepath.Join(dir, name), content)
	}
	if err != nil {
		return "", fmt.Errorf("save a delivered file: %w", err)
	}
	return name, nil
}

// create writes a new file, or leaves none. O_EXCL refuses links too, even dangling ones.
func create(path string, content io.Reader) error {
	if _, err := os.Lstat(path); err == nil {
		return fs.ErrExist // Windows has another error for a directory in the way
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
