package proc

import (
	"os"
	"strings"
)

// Mount is a directory or file of a file system that a process can see.
type Mount struct {
	Device string // names the file system, in the same way for every process
	Root   string // what is mounted, as a path within that file system
	Point  string // where the process sees it
}

// Self returns this process.
func Self() Process { return Process(os.Getpid()) }

// Mounts returns the process's mounts. Of two at one point, the later hides the earlier.
func (p Process) Mounts() []Mount { return ParseMounts(p.read("mountinfo")) }

// ParseMounts reads the text of a mountinfo file.
func ParseMounts(text string) []Mount {
	const device, root, point = 2, 3, 4
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	var mounts []Mount
	for line := range strings.Lines(text) {
		if fields := strings.Split(line, " "); len(fields) > point {
			mounts = append(mounts, Mount{fields[device], unescape.Replace(fields[root]), unescape.Replace(fields[point])})
		}
	}
	return mounts
}

// IsContained reports whether the process is in a PID namespace below ours, from which it cannot see our processes.
func (p Process) IsContained() bool {
	ours := len(Self().status("NSpid"))
	return ours > 0 && len(p.status("NSpid")) > ours
}
