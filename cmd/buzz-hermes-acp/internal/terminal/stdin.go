package terminal

import (
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/proc"
)

// stdinGrace is how long a pipe may stay silent before we ask whether anything will come.
const stdinGrace = 3 * time.Second

// OptionalStdin returns what was piped or redirected to a command that can also do without, or nil.
// It writes to notes when it waits for stdin or leaves it unread.
func OptionalStdin(notes io.Writer) io.Reader {
	info, err := os.Stdin.Stat()
	if err != nil || info.Mode()&fs.ModeCharDevice != 0 {
		return nil
	}
	if info.Mode().IsRegular() {
		offset, _ := os.Stdin.Seek(0, io.SeekCurrent)
		if offset == 0 || offset >= info.Size() {
			return os.Stdin
		}
		// The rest of the file belongs to whoever began it, such as a `while read` loop.
		fmt.Fprintln(notes, "Stdin is left out, since another program is partway through that file. Use `cat |` to send the rest.")
		return nil
	}
	in, ready := bufio.NewReader(os.Stdin), make(chan struct{})
	go func() {
		_, _ = in.Peek(1) // the next read gives any error again
		close(ready)
	}()
	select {
	case <-ready:
		return in
	case <-time.After(stdinGrace):
	}
	if !hasProducer(info) {
		fmt.Fprintf(notes, "Stdin is left out, since nothing came in %s. Use `</dev/null` to skip this wait, or `cat |` to wait for it.\n", stdinGrace)
		return nil
	}
	fmt.Fprintln(notes, "Waiting for stdin, which is sent with the prompt. Use `</dev/null` to send the prompt alone.")
	<-ready
	return in
}

// hasProducer reports whether a silent stdin is the output of a command that is still working, as in a
// shell's pipeline. Otherwise whatever started us, such as sshd or a CI runner, has only left it open.
func hasProducer(stdin fs.FileInfo) bool {
	if stdin.Mode()&fs.ModeSocket != 0 {
		return false
	}
	pipe := proc.File(proc.Process(os.Getpid()).Path("fd", "0")).Target()
	if runtime.GOOS != "linux" || pipe == "" {
		return true
	}
	ancestors, heldByAncestor := proc.Ancestors(), false
	for process, file := range proc.Holders(pipe) {
		if file.Writable() && !slices.Contains(ancestors, process) {
			return true
		}
		heldByAncestor = heldByAncestor || file.Writable()
	}
	if heldByAncestor {
		return false
	}
	// The writer is another user's: a command under sudo if there is a terminal, and otherwise a server.
	tty, err := os.Open("/dev/tty")
	if err == nil {
		tty.Close()
	}
	return err == nil
}
