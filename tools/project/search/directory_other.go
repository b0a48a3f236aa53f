//go:build !unix

package search

import (
	"io"
	"io/fs"
	"os"
)

// directory opens what is directly inside it. A link made during the search cannot lead out of it.
type directory struct{ root *os.Root }

func openDirectory(path string) (directory, error) {
	root, err := os.OpenRoot(path)
	return directory{root}, err
}

func (d directory) child(name string) (directory, error) {
	root, err := d.root.OpenRoot(name)
	return directory{root}, err
}

func (d directory) entries() ([]fs.DirEntry, error) { return fs.ReadDir(d.root.FS(), ".") }

func (d directory) close() { d.root.Close() }

func (d directory) open(name string) (io.ReadCloser, error) { return d.root.Open(name) }
