package files

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// The benchmark does the same with the largest file.
func TestALargeFileIsNeverHeldWhole(t *testing.T) {
	const size = 30 << 20
	t.Parallel()
	tm := newTeam(t, func(p hermestest.Prompt) hermestest.Reply {
		if saved := savedFile.FindStringSubmatch(p.Input); saved != nil {
			return hermestest.Say("MEDIA:" + saved[1] + "\nMEDIA:padded.png")
		}
		return hermestest.Say("pong")
	})
	tm.startServe()
	const headerEnd = 33
	padding := slices.Concat(binary.BigEndian.AppendUint32(nil, size), []byte("zTXt"), make([]byte, size+4))
	tm.WriteFile(filepath.Join(tm.exchange, "padded.png"), string(slices.Insert(testenv.PNG(8), headerEnd, padding...)))
	processes := []*testenv.Process{tm.StartRelayMode(), tm.serve.Process}
	peak := func(p *testenv.Process) float64 { return check.Must(testenv.Memory(p.Cmd.Process.Pid, "VmHWM")) }
	tm.ask("warm up")
	before := []float64{peak(processes[0]), peak(processes[1])}
	line := bytes.Repeat([]byte("x"), size)
	files := tm.attachments(tm.ask("return it", tm.upload("line.txt", line)))
	check.Equal(t, "whole, and cleaned", []bool{files["line.txt"] == string(line), files["padded.png"] == string(testenv.PNG(8))}, []bool{true, true})
	for i, p := range processes {
		growth := peak(p) - before[i]
		t.Logf("%s took %.1f MiB more", p.Cmd.Args[1], growth)
		check.Equal(t, "under 20 MiB", growth < 20, true)
	}
}

func TestAFileThatCannotBeWrittenGetsANoteAndLeavesNothing(t *testing.T) {
	t.Parallel()
	tm := newTeam(t, copyingModel)
	tm.startServe()
	check.NoError(t, unix.Prlimit(tm.serve.Cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1 << 20, Max: unix.RLIM_INFINITY}, nil))
	tm.StartRelayMode()
	answer := tm.ask("say seen", tm.upload("dump.bin", make([]byte, 8<<20)))
	check.Equal(t, "answer", answer.Content, "seen\n\n⚠️ I could not read `dump.bin`: the shared directory cannot be written to.")
	check.NoError(t, filepath.WalkDir(tm.exchange, func(path string, entry os.DirEntry, err error) error {
		check.Equal(t, path+" is a directory", err == nil && entry.IsDir(), true)
		return err
	}))
}
