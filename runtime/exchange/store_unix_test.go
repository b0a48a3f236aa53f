//go:build unix

package exchange

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func TestOpenDoesNotWaitOnAFIFO(t *testing.T) {
	f := newFixture(t)
	check.NoError(t, syscall.Mkfifo(f.dir.pathOf("pipe"), 0o600))
	_, err := f.Store.Open(t.Context(), f.ours.name, "pipe")
	check.ErrorIs(t, err, errIrregular)
}

func TestAnotherUserCanReadOurFilesAndAddTheirOwnWhateverOurUmask(t *testing.T) {
	f := newFixture(t)
	defer syscall.Umask(syscall.Umask(0o077))
	path := f.send("ours", "a.txt", "a")
	for _, want := range []fs.FileMode{0o644, fs.ModeDir | fs.ModeSticky | 0o777, fs.ModeDir | fs.ModeSticky | 0o777} {
		check.Equal(t, path, check.Must(os.Stat(path)).Mode()&^fs.ModeSetgid, want)
		path = filepath.Dir(path)
	}
}

func TestAFullDiskIsNamed(t *testing.T) {
	check.ErrorIs(t, writeRefusal(&fs.PathError{Op: "write", Path: "/srv/a", Err: syscall.ENOSPC}), errDiskFull)
	check.ErrorIs(t, writeRefusal(&fs.PathError{Op: "write", Path: "/srv/a", Err: syscall.EROFS}), errUnwritable)
}

func TestAHardLinkIsRefused(t *testing.T) {
	inBothForms(t, func(f *fixture) {
		own := filepath.Dir(f.write(string(f.ours.name)+"/x", ""))
		for name, target := range map[string]string{"a.txt": f.write(f.dir.path+"-env", "KEY=1"), "b.txt": f.send("theirs", "salaries.csv", "private")} {
			check.NoError(f, os.Link(target, filepath.Join(own, name)))
			_, files, notes := f.collect("MEDIA:"+name, nil)
			check.Equal(f, name, []string{f.requested("MEDIA:" + name), files}, []string{"", ""})
			check.Contains(f, notes, "hard link")
		}
	})
}
