package localhermes

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
)

// Backend is where Hermes runs its commands, such as "ssh".
type Backend string

// The backends that this program tells from the others.
const (
	LocalBackend  Backend = "local"
	DockerBackend Backend = "docker"
)

// Backend returns where Hermes runs its commands.
func (c *Config) Backend() Backend {
	return cmp.Or(Backend(c.Text("terminal.backend", "terminal.env_type")), Backend(c.env["TERMINAL_ENV"]), LocalBackend)
}

// SharesDisk reports whether Hermes's own file and terminal tools can work on a directory of this
// machine, as our user would. In doubt they cannot.
func (h Hermes) SharesDisk(dir string) bool {
	c := h.Config()
	if c == nil || h.User == nil || h.User.ID != os.Geteuid() && h.User.ID != 0 {
		return false
	}
	if c.Backend() != LocalBackend {
		return false
	}
	return h.process == 0 || h.Sees(dir)
}

// Sees reports whether Hermes's process has the same directory at a path as we do. A container or a service's
// sandbox may show it another. Where this user may not look, only a container is taken to.
func (h Hermes) Sees(dir string) bool {
	theirs, err := os.Stat(h.process.Path("root", dir))
	if errors.Is(err, fs.ErrPermission) {
		return !h.InContainer()
	}
	ours, ourErr := os.Stat(dir)
	return err == nil && ourErr == nil && os.SameFile(ours, theirs)
}
