// Command pack replaces each directory in the one it is given with an archive, adds a .deb and an .rpm
// for each one that is for Linux, and writes their checksums.
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func main() {
	var p packager
	flag.StringVar(&p.nfpm, "nfpm", "nfpm", "the packager")
	flag.StringVar(&p.program, "program", "bin/buzz-hermes-acp", "a build for this machine, which prints the completion scripts")
	version := flag.String("version", "dev", "what git describe says")
	commits := flag.Int("commits", 0, "the number of commits, which orders builds that follow no tag")
	flag.Parse()
	if flag.NArg() != 1 {
		fmt.Fprintln(os.Stderr, "usage: pack [flags] DIR")
		os.Exit(2)
	}
	p.version = packageVersion(*version, *commits)
	if err := packAll(flag.Arg(0), p); err != nil {
		fmt.Fprintln(os.Stderr, "pack:", err)
		os.Exit(1)
	}
}

func packAll(dist string, p packager) error {
	entries, err := os.ReadDir(dist)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		dir := filepath.Join(dist, entry.Name())
		if err := writeArchive(dir); err != nil {
			return err
		}
		if _, arch, isLinux := strings.Cut(entry.Name(), "_linux_"); isLinux {
			if err := p.writePackages(dir, arch); err != nil {
				return err
			}
		}
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
	}
	return writeChecksums(dist)
}

func writeArchive(dir string) (err error) {
	var archive bytes.Buffer
	name := dir + ".tar.gz"
	if strings.Contains(filepath.Base(dir), "_windows_") {
		w := zip.NewWriter(&archive)
		name, err = dir+".zip", errors.Join(w.AddFS(os.DirFS(dir)), w.Close())
	} else {
		compressed := gzip.NewWriter(&archive)
		w := tar.NewWriter(compressed)
		err = errors.Join(w.AddFS(os.DirFS(dir)), w.Close(), compressed.Close())
	}
	if err != nil {
		return err
	}
	return os.WriteFile(name, archive.Bytes(), 0o644)
}

func writeChecksums(dist string) error {
	entries, err := os.ReadDir(dist)
	if err != nil {
		return err
	}
	var sums strings.Builder
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dist, entry.Name()))
		if err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(data), entry.Name())
	}
	return os.WriteFile(filepath.Join(dist, "SHA256SUMS"), []byte(sums.String()), 0o644)
}
