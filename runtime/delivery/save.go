package delivery

import (
	"errors"
	"fmt"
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
		name, err := "", fs.ErrExist
		for errors.Is(err, fs.ErrExist) {
			name = taken.claim(f.Name)
			err = create(filepath.Join(dir, name), f.Content)
		}
		if err != nil {
			return names, fmt.Errorf("save a delivered file: %w", err)
		}
		names = append(names, name)
	}
	return names, nil
}

// create writes a new file, or leaves none. O_EXCL refuses links too, even dangling ones.
func create(path string, content []byte) error {
	if _, err := os.Lstat(path); err == nil {
		return fs.ErrExist // Windows has another error for a directory in the way
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
