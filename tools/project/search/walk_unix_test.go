//go:build unix

package search

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestLinksAndPipesAreNeverRead(t *testing.T) {
	outside := project(t, map[string]string{"sub/secret": "word", "rules": "*\n", ".gitignore": "*\n"})
	root := project(t, map[string]string{"a/file": "word"})
	for name, target := range map[string]string{"dir": "", "file": "sub/secret", ".gitignore": "rules"} {
		check(t, os.Symlink(filepath.Join(outside, target), filepath.Join(root, name)))
	}
	for _, name := range []string{"pipe", "a/.gitignore", "a/.git"} {
		check(t, unix.Mkfifo(filepath.Join(root, name), 0o600))
	}
	expect(t, root, Query{}, "a/file")
	expect(t, root, Query{Pattern: "word"}, "a/file:1:word")
	for _, dir := range []string{"dir", "dir/sub", "dir/sub/secret", "file"} {
		expectError(t, root, Query{Dir: dir, Pattern: "word", Limit: 1}, "symbolic link")
	}
	expectError(t, root, Query{Dir: "pipe", Pattern: "word", Limit: 1}, "regular file")

	link := filepath.Join(outside, "project")
	check(t, os.Symlink(root, link))
	expect(t, link, Query{}, "a/file")
}

func TestEntriesReplacedByLinksDuringTheWalkAreNotFollowed(t *testing.T) {
	outside := project(t, map[string]string{"secret": "word"})
	root := project(t, map[string]string{"a": "word", "b": "", "c/file": ""})
	expect(t, root, Query{Pattern: "word", Skip: func(path string) bool {
		if path == "a" {
			for name, target := range map[string]string{"b": "secret", "c": ""} {
				check(t, os.RemoveAll(filepath.Join(root, name)))
				check(t, os.Symlink(filepath.Join(outside, target), filepath.Join(root, name)))
			}
		}
		return false
	}}, "a:1:word")
}

func TestUnreadableEntriesArePassedOver(t *testing.T) {
	if os.Getuid() == 0 {
		t.Skip("root can read everything")
	}
	root := project(t, map[string]string{"a": "word", "b/file": "word", "c": "word"})
	check(t, os.Chmod(filepath.Join(root, "a"), 0))
	check(t, os.Chmod(filepath.Join(root, "b"), 0))
	defer func() { check(t, os.Chmod(filepath.Join(root, "b"), 0o700)) }()
	expect(t, root, Query{Pattern: "word"}, "c:1:word")
	expectError(t, root, Query{Dir: "a", Pattern: "word", Limit: 1}, "permission denied")
}
