package localhermes

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/proc"
)

// InContainer reports whether Hermes listens on this machine's network from inside a container.
func (h Hermes) InContainer() bool { return h.contained != 0 }

// containerExposure returns how the container of a Hermes with our user id reaches the key's files, or "".
func (h Hermes) containerExposure(files []string) string {
	theirs, ours := h.contained.Mounts(), proc.Self().Mounts()
	for _, path := range slices.Concat(files, waysOut()) {
		path, err := filepath.EvalSymlinks(path)
		if err == nil {
			path, err = filepath.Abs(path)
		}
		if err == nil && isMounted(path, ours, theirs) {
			return "it has this program's user id, and its container can reach " + path
		}
	}
	// An overlay or a network file system shows the same files under another device.
	for _, file := range files {
		if _, err := os.Stat(h.contained.Path("root", file)); err == nil {
			return "it has this program's user id, and its container can reach " + file
		}
	}
	return ""
}

// waysOut are the paths through which a container could run commands as our user, or read its processes.
func waysOut() []string {
	home, _ := os.UserHomeDir()
	own := fmt.Sprint("/run/user/", os.Getuid())
	return []string{
		home, filepath.Join(home, ".ssh"), proc.Self().Path(), own + "/bus",
		"/run/docker.sock", "/run/containerd/containerd.sock", "/run/podman/podman.sock", own + "/docker.sock", own + "/podman/podman.sock",
	}
}

// isMounted reports whether a path, as our mounts show it, lies within one of theirs. In doubt it does.
func isMounted(path string, ours, theirs []proc.Mount) bool {
	var holder proc.Mount
	var rest string
	for _, m := range ours {
		if below, ok := within(m.Point, path); ok && len(m.Point) >= len(holder.Point) {
			holder, rest = m, below
		}
	}
	hasRoot := slices.ContainsFunc(theirs, func(m proc.Mount) bool { return m.Point == "/" })
	return holder.Point == "" || !hasRoot || slices.ContainsFunc(theirs, func(m proc.Mount) bool {
		_, ok := within(m.Root, filepath.Join(holder.Root, rest))
		return ok && m.Device == holder.Device
	})
}

// within returns a path relative to dir, and whether it is dir or lies below it.
func within(dir, path string) (string, bool) {
	rest, err := filepath.Rel(dir, path)
	return rest, err == nil && filepath.IsLocal(rest)
}
