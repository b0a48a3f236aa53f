package main

import (
	"fmt"
	"io"
	"math/rand/v2"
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
func (b *bench) largestFile() {
	const rounds = 3
	env := b.newEnv(func(p hermestest.Prompt) hermestest.Reply {
		if strings.HasSuffix(p.Input, "> send it") {
			return hermestest.Say("MEDIA:large.bin")
		}
		return hermestest.Say("pong")
	}, relaytest.Options{})
	dir, data := b.TempDir(), make([]byte, exchange.MaxSize)
	env.Vars["BUZZ_HERMES_FILES_DIR"] = dir
	check.Must(rand.NewChaCha8([32]byte{}).Read(data))
	mustSucceed(os.WriteFile(filepath.Join(dir, "large.bin"), data, 0o600))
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
		body, file := check.Must(bare.Open(b.Context(), blob, exchange.MaxSize)), check.Must(os.CreateTemp(dir, "copy"))
		defer body.Close()
		check.Must(io.Copy(file, body))
		mustSucceed(file.Close())
	})
	report("out", func() {
		check.Contains(b, env.Posts.AwaitAnswer(env.Channel.Ask("", "send it")).Content, blob.URL)
	}, func() {
		file := check.Must(os.Open(filepath.Join(dir, "large.bin")))
		defer file.Close()
		check.Must(bare.UploadFrom(b.Context(), "large.bin", file, exchange.MaxSize))
	})
}
