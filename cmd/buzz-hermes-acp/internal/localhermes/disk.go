package localhermes

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
)

// SharesDisk reports whether Hermes's own file and terminal tools can work on a directory of this
// machine, as our user would. In doubt they cannot.
func (h Hermes) SharesDisk(dir string) bool {
	c := h.Config()
	if c == nil || h.User == nil || h.User.ID != os.Geteuid() && h.User.ID != 0 {
		return false
	}
	if backend := cmp.Or(c.text("terminal.backend", "terminal.env_type"), c.env["TERMINAL_ENV"], "local"); backend != "local" {
		return false // its tools run in a container or over SSH
	}
	if h.process == 0 {
		return true
	}
	// A container or a service's sandbox may show it another directory at that path.
	theirs, err := os.Stat(h.process.Path("root", dir))
	if errors.Is(err, fs.ErrPermission) {
		return !h.InContainer()
	}
	ours, ourErr := os.Stat(dir)
	return err == nil && ourErr == nil && os.SameFile(ours, theirs)
}
