package undumpable

import "golang.org/x/sys/unix"

// init turns off core dumps and tracing, and closes /proc/PID/environ and /proc/PID/mem to all but root.
func init() {
	// From here on not even this process may open that file.
	if fd, err := unix.Open("/proc/self/io", unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
		IOCounters = func() string {
			text := make([]byte, 512)
			n, _ := unix.Pread(fd, text, 0)
			return string(text[:max(n, 0)])
		}
	}
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // a sandbox may forbid the call
}
