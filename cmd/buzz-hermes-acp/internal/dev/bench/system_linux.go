package main

import (
	"os"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"

	"golang.org/x/sys/unix"
)

// reload has the kernel read a program from disk on its next start, as it does an installed one.
// A file that was just written sits in the cache in larger pieces, each of which counts as resident
// in full once one byte of it is used.
func reload(path string) {
	file := check.Must(os.Open(path))
	defer file.Close()
	mustSucceed(file.Sync())
	mustSucceed(unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED))
}

// processorTime returns how long all threads of a running process have run.
func processorTime(pid int) time.Duration {
	const schedulerClock = 2 // with the pid, as clock_getcpuclockid(3) makes it
	var spent unix.Timespec
	mustSucceed(unix.ClockGettime(int32(^pid<<3|schedulerClock), &spent))
	return time.Duration(spent.Nano())
}

// inChat asks on a terminal, so that answers and diffs are laid out, and commands can be approved.
func inChat(env *testenv.Env, r request) (c cost, shown string) {
	args := []string{"chat", "--session-id", sessionID, r.text}
	for _, file := range r.files {
		args = append(args, "--file", file)
	}
	if r.project != "" {
		args = append(args, "--project", r.project)
	}
	console := testenv.StartConsoleOfSize(env, env.Command(args...), 120, 50)
	c = costToEnd(console.Cmd, func() {
		for range r.approvals {
			console.See("needs approval", "[y/N] ")
			console.Press("y\r")
		}
		check.Equal(env.T, "the exit code of chat", console.Wait(), 0)
	})
	console.See(lastWord)
	return c, console.Screen.String()
}
