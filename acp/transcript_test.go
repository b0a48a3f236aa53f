package acp_test

import (
	"context"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
)

var update = flag.Bool("update", false, "rewrite the agent's side of the transcripts")

// everyEvent is a turn with every kind of event, or a failure if that is asked for.
func everyEvent(ctx context.Context, req runtime.Request, obs runtime.Observer) (runtime.Result, error) {
	if req.Input.Text == "fail" {
		return runtime.Result{}, runtime.Failf(nil, "Hermes is down.")
	}
	obs.Emit(runtime.Thought("Hmm."))
	obs.Emit(runtime.Plan{{Content: "Edit", Status: runtime.Running}, {Content: "Report"}})
	call := runtime.ToolCall{ID: "c1", Name: "patch", Kind: runtime.ToolEdit, Title: "patch a.txt", Status: runtime.Running}
	obs.Emit(call)
	if obs.Approve(ctx, runtime.Approval{CallID: "c1", Command: "rm -r old\u202e", Reason: "recursive delete"}) {
		call.Status, call.Args, call.Output = runtime.Done, []byte(`{"path":"/srv/a.txt"}`), "# patched"
		call.Diff = &runtime.Diff{Path: "/srv/a.txt", Old: "a\n", New: "b\n"}
		obs.Emit(call)
	}
	obs.Emit(runtime.Text("Done."))
	return runtime.Result{
		Stop: runtime.TokenLimit, Usage: runtime.Usage{Input: 30, Output: 4, ContextUsed: 34, ContextSize: 1000},
		Answer: `Done.<arc402_delivery>{"files":[{"name":"a b.csv","content":"1,2\n"}]}</arc402_delivery>`,
	}, nil
}

// Each transcript is a client's requests, sent one at a time, and the frames that they bring.
// The client allows whatever it is asked. The list of commands comes on a timer, and is left out.
func TestTranscripts(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txtar")
	check.NoError(t, err)
	unstable := regexp.MustCompile(`\b[A-Z2-7]{26}\b|\d{4}-\d\d-\d\dT[\d:]+Z`)
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			archive, err := txtar.ParseFile(file)
			check.NoError(t, err)
			p := connect(t, newOptions(t, stubBackend{run: everyEvent}, t.TempDir()))
			p.OnRequest(func(string, json.RawMessage) any { return choose("allow_once") })
			var accepted []string
			for line := range strings.Lines(string(archive.Files[0].Data)) {
				method, params, _ := strings.Cut(line, " ")
				before := len(p.Frames())
				var result struct{ MessageID string }
				if p.Call(p.ctx, method, json.RawMessage(params), &result) == nil && result.MessageID != "" && !slices.Contains(accepted, result.MessageID) {
					accepted = append(accepted, result.MessageID)
					check.Eventually(t, "the idle state", func() bool {
						return slices.ContainsFunc(p.Frames()[before:], func(f json.RawMessage) bool { return gjson.GetBytes(f, "params.update.state").Str == "idle" })
					})
				}
			}
			check.NoError(t, p.Close())
			var got []string
			for line := range strings.Lines(unstable.ReplaceAllString(p.transcript(), "…")) {
				if !strings.Contains(line, "available_commands_update") {
					got = append(got, line)
				}
			}
			if *update {
				archive.Files[1].Data = []byte(strings.Join(got, ""))
				check.NoError(t, os.WriteFile(file, txtar.Format(archive), 0o644))
			}
			want := slices.Collect(strings.Lines(string(archive.Files[1].Data)))
			for i := range min(len(got), len(want)) {
				if got[i] != want[i] {
					t.Fatalf("frame %d:\n got %swant %s", i+1, got[i], want[i])
				}
			}
			check.Equal(t, "frames", len(got), len(want))
		})
	}
}
