package runtime

import (
	"strings"

	"github.com/rogpeppe/go-internal/diff"
)

// Diff is a change to a file on the user's machine.
type Diff struct {
	Path     string // absolute
	Old, New string // the whole file
	Created  bool   // the file did not exist
}

// Unified returns the hunks of a unified diff, with no header, or "" if nothing changes.
func (d Diff) Unified() string {
	_, hunks, found := strings.Cut(string(diff.Diff("old", []byte(d.Old), "new", []byte(d.New))), "\n@@")
	if !found {
		return ""
	}
	return "@@" + hunks
}
