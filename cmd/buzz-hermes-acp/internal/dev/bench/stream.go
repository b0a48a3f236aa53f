package main

import (
	"bufio"
	"bytes"
	_ "embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

//go:embed agent.mjs
var minimalAgent []byte

const (
	deltas = 200_000
	// marker begins each delta, so that they can be counted however they are merged.
	marker = "§"
)

func streaming(b *testenv.Program) {
	text := slices.Repeat([]string{marker + "word "}, deltas)
	env := newEnv(b, func(hermestest.Prompt) hermestest.Reply { return hermestest.Say(text...) }, relaytest.Options{})
	modules, dir := filepath.Join(testenv.RequireVariable(b, "ACP_NODE_DIR"), "node_modules"), b.TempDir()
	mustSucceed(os.Symlink(modules, filepath.Join(dir, "node_modules")))
	mustSucceed(os.WriteFile(filepath.Join(dir, "agent.mjs"), minimalAgent, 0o600))

	ours := deltaRate(env.Command())
	peer := deltaRate(exec.Command(filepath.Join(modules, ".bin", "node"), filepath.Join(dir, "agent.mjs"), fmt.Sprint(deltas)))
	row("Text deltas relayed a second, against the TypeScript SDK writing them", fmt.Sprintf("%.0f", ours), fmt.Sprintf("%.0f", peer),
		fmt.Sprintf("%.1f×", ours/peer), "2×", yes(ours/peer >= 2))
}

// deltaRate reads without parsing, so that the reader holds neither side back.
func deltaRate(cmd *exec.Cmd) float64 {
	in, out := check.Must(cmd.StdinPipe()), bufio.NewScanner(check.Must(cmd.StdoutPipe()))
	out.Buffer(nil, 16<<20)
	cmd.Stderr = os.Stderr
	mustSucceed(cmd.Start())
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	call := func(method, params string) (count int) {
		check.Must(io.WriteString(in, `{"jsonrpc":"2.0","id":1,"method":"`+method+`","params":`+params+"}\n"))
		for out.Scan() && !bytes.Contains(out.Bytes(), []byte(`"id":1,`)) {
			count += bytes.Count(out.Bytes(), []byte(marker+"word"))
		}
		return count
	}
	call("initialize", `{"protocolVersion":1}`)
	var rates []float64
	for i := range 5 {
		session, count := fmt.Sprintf(`"sessionId":"s%d"`, i), 0
		call("session/new", `{"cwd":"/","mcpServers":[],"_meta":{`+session+`}}`)
		took := timed(func() { count = call("session/prompt", `{`+session+`,"prompt":[{"type":"text","text":"go"}]}`) })
		if count != deltas {
			panic(fmt.Sprint(count, " deltas arrived"))
		}
		rates = append(rates, deltas/took*1000)
	}
	return median(rates)
}
