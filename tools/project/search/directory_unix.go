//go:build unix

package search

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// directory opens what is directly inside it, and never through a link, even one made during the search.
// It uses system calls because os.Root and os.File make several more of them for each file.
type directory struct {
	file *os.File
	fd   int
}

func openDirectory(path string) (directory, error) {
	return directoryAt(unix.AT_FDCWD, path, path, 0)
}

func (d directory) child(name string) (directory, error) {
	return directoryAt(d.fd, name, d.file.Name()+"/"+name, unix.O_NOFOLLOW)
}

func directoryAt(parent int, name, path string, flags int) (directory, error) {
	fd, err := openAt(parent, name, flags|unix.O_DIRECTORY)
	if err != nil {
		return directory{}, err
	}
	return directory{os.NewFile(uintptr(fd), path), fd}, nil
}

func (d directory) entries() ([]fs.DirEntry, error) { return d.file.ReadDir(-1) }

func (d directory) close() { d.file.Close() }

// open opens an entry that was listed as a regular file, and refuses it if it has become anything else.
func (d directory) open(name string) (io.ReadCloser, error) {
	fd, err := openAt(d.fd, name, unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		unix.Close(fd)
		return nil, errors.New("not a regular file")
	}
	return descriptor(fd), nil
}

func openAt(parent int, name string, flags int) (int, error) {
	for {
		fd, err := unix.Openat(parent, name, flags|unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

type descriptor int

func (fd descriptor) Read(p []byte) (int, error) {
	n, err := unix.Read(int(fd), p)
	switch {
	case n > 0:
		return n, nil
	case err == nil:
		return 0, io.EOF
	case errors.Is(err, unix.EINTR):
		return 0, nil
	}
	return 0, err
}

func (fd descriptor) Close() error { return unix.Close(int(fd)) }
