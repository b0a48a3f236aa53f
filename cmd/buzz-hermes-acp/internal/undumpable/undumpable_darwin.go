package undumpable

import "golang.org/x/sys/unix"

// init turns off core dumps and debuggers. macOS has no way to hide a process's environment from its user.
func init() {
	_ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}) // a sandbox may forbid either call
	_ = unix.PtraceDenyAttach()
}
