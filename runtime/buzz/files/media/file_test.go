package media

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOpenStaysInsideTheDirectory(t *testing.T) {
	top := t.TempDir()
	dir, alias, private := filepath.Join(top, "files"), filepath.Join(top, "alias"), filepath.Join(top, "files-private")
	check(t, os.MkdirAll(filepath.Join(dir, "sub"), 0o700))
	check(t, os.WriteFile(filepath.Join(dir, "sub", "a.txt"), []byte("hello"), 0o600))
	check(t, os.WriteFile(private, []byte("private"), 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "big"), nil, 0o600))
	check(t, os.Truncate(filepath.Join(dir, "big"), maxFileSize+1))
	if err := os.Symlink(dir, alias); err != nil {
		t.Skip(err)
	}
	check(t, os.Symlink(filepath.Join("..", "files-private"), filepath.Join(dir, "out")))
	check(t, os.Symlink("sub", filepath.Join(dir, "in")))
	for _, root := range []string{dir, alias} {
		for _, path := range []string{"sub/a.txt", "./in/a.txt", filepath.Join(dir, "sub", "a.txt"), filepath.Join(alias, "sub", "a.txt")} {
			if f, err := Open(root, path); err != nil || f.Name != "a.txt" || string(f.Data) != "hello" {
				t.Errorf("Open(%q, %q) = %q, %v", root, path, f, err)
			}
		}
	}
	for _, c := range [][3]string{
		{dir, private, "outside"}, {dir, private + "-missing", "outside"}, {dir, "../files-private", "outside"},
		{dir, dir + "/../files-private", "outside"}, {dir, "out", "inside"}, {dir, "missing", "not exist"},
		{dir, "sub", "regular"}, {dir, "big", "100 MiB"}, {"", "a", "no directory"}, {private, "a", "cannot be opened"},
	} {
		if _, err := Open(c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) || strings.ContainsAny(err.Error(), `/\`) {
			t.Errorf("Open(%q, %q): got %v, want %q and no path", c[0], c[1], err, c[2])
		}
	}
}

func TestText(t *testing.T) {
	for _, in := range []string{"é\n", "\ufeffé\n", "\xff\xfe\xe9\x00\n\x00", "\xfe\xff\x00\xe9\x00\n"} {
		if got, ok := Text([]byte(in)); !ok || got != "é\n" {
			t.Errorf("Text(%q) = %q, %t", in, got, ok)
		}
	}
	for _, in := range []string{"a\x00b", pngSignature, "\xff\xfe\x00\x00"} {
		if _, ok := Text([]byte(in)); ok {
			t.Errorf("%q counts as text", in)
		}
	}
}
