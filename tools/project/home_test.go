//go:build !windows

package project

import (
	"os"
	"path/filepath"
	"testing"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/tools/project/workspace"
)

func TestNoDirectoryAboveALinkedHomeIsLent(t *testing.T) {
	top := t.TempDir()
	check.NoError(t, os.MkdirAll(filepath.Join(top, "disk/users/me/app"), 0o700))
	check.NoError(t, os.Symlink("disk/users", filepath.Join(top, "home")))
	check.NoError(t, os.Symlink("/", filepath.Join(top, "all")))
	t.Setenv("HOME", filepath.Join(top, "home/me"))
	route := Route{Direct: true}
	for dir, lent := range map[string]bool{"home/me/app": true, "home/me": false, "home": false, "disk": false, "all": false} {
		check.Equal(t, dir+" is lent", Local(route, "s", filepath.Join(top, dir), workspace.Editor{}).Lends(), lent)
	}
}
