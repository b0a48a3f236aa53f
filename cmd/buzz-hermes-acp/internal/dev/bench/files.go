package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// largestFile times a turn that is given the largest file, and one that sends it. The floor is a bare
// client that copies the same file between the same relay and the same disk.
func largestFile(b *testenv.Program) {
	const rounds = 3
	env := newEnv(b, func(p hermestest.Prompt) hermestest.Reply {
		if strings.Contains(p.Input, "> send it") {
			return hermestest.Say("MEDIA:large.log")
		}
		return hermestest.Say("pong")
	}, relaytest.Options{})
	// Text is the slower kind, since it is searched for our secrets.
	const line = "2027-01-02 GET /health 200 0.4s\n"
	dir, data := b.TempDir(), bytes.Repeat([]byte(line), exchange.MaxSize/len(line))
	env.Vars["BUZZ_HERMES_FILES_DIR"] = dir
	mustSucceed(os.WriteFile(filepath.Join(dir, "large.log"), data, 0o600))
	blob, bare := env.Relay.PutBlob(data), env.Relay.Client(env.Owner)
	defer bare.Close()
	agent := env.StartRelayMode()
	peak := func() float64 { return check.Must(testenv.Memory(agent.Cmd.Process.Pid, "VmHWM")) }
	env.Posts.AwaitAnswer(env.Channel.Ask("", "warm up"))
	idle := peak()

	report := func(direction string, ours, floor func()) {
		var ourTimes, floorTimes []float64
		for range rounds {
			ourTimes, floorTimes = append(ourTimes, timed(ours)), append(floorTimes, timed(floor))
		}
		ratio, growth := median(ourTimes)/median(floorTimes), peak()-idle
		row("A 100 MiB file "+direction+", against copying it", fmt.Sprintf("%.0f ms, and %.1f MiB more memory", median(ourTimes), growth),
			fmt.Sprintf("%.0f ms", median(floorTimes)), fmt.Sprintf("%.1f×", ratio), "under 2×, and 20 MiB", yes(ratio < 2 && growth < 20))
	}
	report("in", func() {
		question := testenv.Message(env.Channel.ID, env.Channel.Say(env.Owner, "", "a new thread").ID, "take it", env.Agent.Public())
		question.Tags = append(question.Tags, blob.Tag())
		check.Equal(b, "answer", env.Posts.AwaitAnswer(env.Post(env.Owner, question)).Content, "pong")
	}, func() {
		body, file := check.Must(bare.Media.Open(b.Context(), blob, exchange.MaxSize)), check.Must(os.CreateTemp(dir, "copy"))
		defer body.Close()
		check.Must(io.Copy(file, body))
		mustSucceed(file.Close())
	})
	report("out", func() {
		check.Contains(b, env.Posts.AwaitAnswer(env.Channel.Ask("", "send it")).Content, blob.URL)
	}, func() {
		file := check.Must(os.Open(filepath.Join(dir, "large.log")))
		defer file.Close()
		check.Must(bare.Media.UploadFrom(b.Context(), "large.log", file, exchange.MaxSize))
	})
}
