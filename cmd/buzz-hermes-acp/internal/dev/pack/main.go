// Command pack replaces each directory in the one it is given with an archive, and writes their checksums.
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: pack DIR")
		os.Exit(2)
	}
	if err := packAll(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "pack:", err)
		os.Exit(1)
	}
}

func packAll(dist string) error {
	entries, err := os.ReadDir(dist)
	if err != nil {
		return err
	}
	var sums strings.Builder
	for _, entry := range entries {
		dir := filepath.Join(dist, entry.Name())
		var archive bytes.Buffer
		name := entry.Name() + ".tar.gz"
		if strings.Contains(name, "_windows_") {
			w := zip.NewWriter(&archive)
			name, err = entry.Name()+".zip", errors.Join(w.AddFS(os.DirFS(dir)), w.Close())
		} else {
			compressed := gzip.NewWriter(&archive)
			w := tar.NewWriter(compressed)
			err = errors.Join(w.AddFS(os.DirFS(dir)), w.Close(), compressed.Close())
		}
		if err != nil {
			return err
		}
		if err := errors.Join(os.WriteFile(filepath.Join(dist, name), archive.Bytes(), 0o644), os.RemoveAll(dir)); err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(archive.Bytes()), name)
	}
	return os.WriteFile(filepath.Join(dist, "SHA256SUMS"), []byte(sums.String()), 0o644)
}
