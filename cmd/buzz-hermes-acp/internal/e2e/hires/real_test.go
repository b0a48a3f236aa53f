//go:build e2e && (linux || darwin)

package hires

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/arc402/arc402test"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// onReal has real Hermes both as the agent and as the daemon's worker. It is on the real relay, if there is one.
func onReal(t *testing.T, autoAccept bool, script hermestest.Script) (*team, *arc402test.Real) {
	arc402test.RealCode(t)
	env, hermes := testenv.New(t, testenv.Options{}), testenv.StartRealHermes(t, hermestest.RealOptions{Script: script})
	env.UseRealHermes(hermes)
	daemon := arc402test.StartRealWith(t, autoAccept, arc402test.Gateway{URL: hermes.URL(), Token: hermes.Key()})
	return newTeam(t, env, cmp.Or(os.Getenv(relaytest.RealURLVariable), env.Relay.URL()), daemon), daemon
}

func TestRealDaemonTakesDecisionsFromTheChannel(t *testing.T) {
	tm, _ := onReal(t, false, testenv.Says("pong"))
	tm.decide()
	tm.wantHealthy()
	check.Contains(t, tm.diagnosis(), "warn Hermes's shell can read") // it runs as the daemon's user
}

func TestRealDaemonsWorkerGetsADeliveryFromHermes(t *testing.T) {
	const helloWorld = "0x817f9cf412e48771da9077a54e99b92c920c5a08b06477d97fcc2b64ad9eea8f"
	tm, daemon := onReal(t, true, testenv.Says(`Done.
<arc402_delivery>{"files":[{"name":"deliverable.md","content":"hello"},{"name":"b.txt","content":"world"}]}</arc402_delivery>`))
	tm.StartRelayMode()
	check.Equal(t, "the root hash", tm.deliver(), helloWorld)
	check.Contains(t, tm.Model.LastPrompt().Input, "Compare three offers.")
	check.Equal(t, "the stored file", tm.ReadFile(filepath.Join(daemon.Client().Dir, "deliveries", "7", "deliverable.md")), "hello")
	check.Eventually(t, "the root hash is on the chain", func() bool { return daemon.Committed("7") == helloWorld })
}

// daemonsManifest prints the manifest that the daemon's own code makes of a job's directory, called as its worker calls it.
const daemonsManifest = `
const { FileDeliveryManager } = require(process.argv[1]);
console.log(JSON.stringify(new FileDeliveryManager().storeDirectory("7", process.argv[2], ["task.md", "job.log"])));
`

func TestRealDaemonComputesTheSameRootHash(t *testing.T) {
	module, many := filepath.Join(arc402test.RealCode(t), "file-delivery.js"), map[string]string{}
	for i := range 60 {
		many[fmt.Sprint("part-", i, ".txt")] = strings.Repeat("x", i*7) // on both sides of the hash's block size
	}
	// A content that begins with "->" makes a link.
	for name, files := range map[string]map[string]string{
		"only the answer":   {},
		"empty files":       {"a": "", "b": ""},
		"equal files":       {"a.txt": "same", "b.txt": "same", "c.txt": "other"},
		"binary":            {"chart.png": string(testenv.PNG(64)), "bytes.bin": "\x00\xff\xfe\r\n"},
		"text encodings":    {"bom.csv": "\ufeffa,b\r\n", "utf16.txt": "\xff\xfeh\x00i\x00", "latin1.txt": "Z\xfcrich"},
		"odd names":         {"Zürich ü.md": "1", "报告.txt": "2", "a b\\c.txt": "3", "-rf": "4", "B.txt": "5", "a.txt": "6", "_x": "7"},
		"hidden and inner":  {".env": "hidden", ".claude": "left out", "job.log": "left out", "_manifest.json": "{}", "notes/inner.txt": "left out"},
		"near the excluded": {"Task.MD.txt": "1", "job.log.1": "2", "_manifest.json.bak": "3", ".claude.json": "4"},
		"links":             {"notes/inner.txt": "inner", "link.txt": "->notes/inner.txt", "folder": "->notes", "task-again.md": "->task.md"},
		"many files":        many,
		"a large file":      {"big.bin": strings.Repeat("0123456789abcdef", 1<<19)},
	} {
		t.Run(name, func(t *testing.T) {
			env := testenv.New(t, testenv.Options{Hermes: hermestest.Options{Script: testenv.Says("The answer for " + name + ".")}})
			dir := filepath.Dir(env.WriteFile("agreement-7/task.md", "Do it."))
			for file, content := range files {
				if target, isLink := strings.CutPrefix(content, "->"); isLink {
					check.NoError(t, os.Symlink(target, filepath.Join(dir, file)))
				} else {
					env.WriteFile(filepath.Join(dir, file), content)
				}
			}
			ours := strings.TrimSpace(env.MustRun("", "job", dir).Stdout)
			node := exec.CommandContext(t.Context(), "node", "-e", daemonsManifest, module, dir)
			node.Env, node.Stderr = []string{"HOME=" + t.TempDir()}, os.Stderr
			theirs := string(check.Must(node.Output()))
			check.Equal(t, "the root hash", ours, gjson.Get(theirs, "root_hash").Str)
			check.Equal(t, "the manifests' files", filesOf(env.ReadFile("agreement-7/_manifest.json")), filesOf(theirs))
			t.Logf("%s, of %d files", ours, gjson.Get(theirs, "files.#").Int())
		})
	}
}

// filesOf returns the hash and the size of each file by its name. The daemon's order depends on its locale.
func filesOf(manifest string) map[string]string {
	files := map[string]string{}
	for _, file := range gjson.Get(manifest, "files").Array() {
		files[file.Get("name").Str] = file.Get("[hash,size]").Raw
	}
	return files
}
