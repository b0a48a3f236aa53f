// Package media prepares files on their way between a model and a Buzz relay.
// Its errors are short clauses fit for a channel: none holds a path.
package media

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxFileSize is the most that the relay takes for anything but video.
	maxFileSize = 100 << 20
	// maxPath is Linux's limit, and keeps a model's runaway line from costing a look-up per slash.
	maxPath = 4096
)

var (
	errOutside    = errors.New("the file is outside the shared directory")
	errUnreadable = errors.New("the file cannot be read")
	errTooLarge   = errors.New("the file is larger than 100 MiB")
)

// File is a file's base name and content.
type File struct {
	Name string
	Data []byte
}

// Open reads the regular file at path, which is absolute or relative to dir. It never reads
// outside dir, and follows only relative links that stay inside it.
func Open(dir, path string) (File, error) {
	if dir == "" {
		return File{}, errors.New("no directory is shared for attachments")
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return File{}, errors.New("the shared directory cannot be opened")
	}
	defer root.Close()
	name := within(root, path)
	if !filepath.IsLocal(name) {
		return File{}, errOutside
	}
	// Without O_NONBLOCK, opening a FIFO waits for a writer.
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return File{}, errors.New("the file does not exist")
	case errors.Is(err, fs.ErrPermission):
		return File{}, errUnreadable
	case err != nil:
		return File{}, errors.New("the path does not lead to a file inside the shared directory")
	}
	defer file.Close()
	data, err := readRegular(file)
	if err != nil {
		return File{}, err
	}
	return File{Name: filepath.Base(name), Data: data}, nil
}

// within returns path relative to root, or "". An absolute path may spell the root in any way,
// so the root is looked for among its ancestors by identity.
func within(root *os.Root, path string) string {
	if !filepath.IsAbs(path) {
		return path
	}
	// On Windows, merely looking at \\host\share would sign in to a host of the model's choice.
	absolute, _ := filepath.Abs(root.Name())
	if len(path) > maxPath || !strings.EqualFold(filepath.VolumeName(path), filepath.VolumeName(absolute)) {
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

func readRegular(file *os.File) ([]byte, error) {
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, errUnreadable
	case !info.Mode().IsRegular():
		return nil, errors.New("the path is not a regular file")
	case info.Size() > maxFileSize:
		return nil, errTooLarge
	}
	data := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	if _, err := data.ReadFrom(io.LimitReader(file, maxFileSize+1)); err != nil {
		return nil, errUnreadable
	}
	if data.Len() > maxFileSize { // it grew meanwhile
		return nil, errTooLarge
	}
	return data.Bytes(), nil
}

// Text returns the content of a text file: UTF-8, or UTF-16 with a byte order mark.
// It reports false for anything else, and for content with a NUL.
func Text(data []byte) (string, bool) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return "", false
	}
	return string(text), true
}
