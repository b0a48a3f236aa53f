package main

import (
	"os"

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
