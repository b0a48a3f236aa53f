package project

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/secret"
	"buzz-hermes-acp/tools/project/link"
	"buzz-hermes-acp/tools/project/workspace"
)

// testTurn is a turn of Hermes that has borrowed a project through a hub.
type testTurn struct {
	t       *testing.T
	hub     link.Hub
	project *Project
	loan    runtime.Loan
	approve func(context.Context, runtime.Approval) bool

	mu    sync.Mutex
	calls int
	cards map[string]runtime.ToolCall
}

// inTurn runs a test on the fake clock, in a project that has the file a.txt. By default the user allows everything.
func inTurn(t *testing.T, content string, test func(*testing.T, *testTurn)) {
	synctest.Test(t, func(t *testing.T) {
		turn := &testTurn{t: t, cards: map[string]runtime.ToolCall{}, approve: func(context.Context, runtime.Approval) bool { return true }}
		turn.project = Local(Route{Lender: &turn.hub}, "session", t.TempDir(), workspace.Editor{})
		turn.save(content)
		turn.loan = turn.project.Lend(t.Context(), turn)
		defer turn.loan.End()
		test(t, turn)
	})
}

func (turn *testTurn) Approve(ctx context.Context, a runtime.Approval) bool {
	return turn.approve(ctx, a)
}

func (turn *testTurn) Emit(e runtime.Event) {
	turn.mu.Lock()
	defer turn.mu.Unlock()
	if call, ok := e.(runtime.ToolCall); ok {
		if call, show := turn.loan.Watch(call); show {
			turn.cards[call.ID] = call
		}
	}
}

func (turn *testTurn) path() string { return filepath.Join(turn.project.Root(), "a.txt") }

func (turn *testTurn) save(content string) {
	check.NoError(turn.t, os.WriteFile(turn.path(), []byte(content), 0o600))
}

func (turn *testTurn) saved() string { return string(check.Must(os.ReadFile(turn.path()))) }

// report emits the start of a call, as Hermes's events do.
func (turn *testTurn) report(tool, subject string) runtime.ToolCall {
	turn.calls++
	call := runtime.ToolCall{ID: fmt.Sprint(turn.calls), Name: "mcp__buzz__" + tool, Subject: subject, Status: runtime.Running}
	turn.Emit(call)
	return call
}

// send makes a call without reporting it, and returns what the model gets.
func (turn *testTurn) send(tool, args string) string {
	text, err := turn.hub.Call(turn.t.Context(), turn.project.token, tool, json.RawMessage(args))
	if err != nil {
		return "error: " + err.Error()
	}
	return text
}

// call reports a call, makes it, and reports its end.
func (turn *testTurn) call(tool, args string) string {
	call := turn.report(tool, mainArgument(json.RawMessage(args)))
	defer func() { turn.Emit(runtime.ToolCall{ID: call.ID, Name: call.Name, Status: runtime.Done}) }()
	return turn.send(tool, args)
}

const (
	readA = `{"path":"a.txt"}`
	editA = `{"path":"a.txt","old_text":"a","new_text":"b"}`
)

func TestEachReportAllowsOneCallLikeIt(t *testing.T) {
	inTurn(t, "a", func(t *testing.T, turn *testTurn) {
		time.AfterFunc(time.Second, func() { turn.report("project_read", "a.txt") })
		check.Equal(t, "a call whose report is late", turn.send("project_read", readA), "a")
		turn.report("project_read", "a....")
		check.Equal(t, "a call whose report is cut short", turn.send("project_read", readA), "a")
		check.Contains(t, turn.send("project_read", readA), "refused")

		call := turn.report("project_read", "a.txt")
		check.Contains(t, turn.send("project_read", readA), "refused")
		call.Args = json.RawMessage(`{"token": "t", "path": "a.txt"}`)
		turn.Emit(call)
		check.Equal(t, "after a refusal, a call with the transcript's arguments", turn.send("project_read", readA), "a")
	})
	for name, report := range map[string]func(*testTurn){
		"another file": func(turn *testTurn) { turn.report("project_read", "b.txt") },
		"another tool": func(turn *testTurn) { turn.report("project_edit", "a.txt") },
		"no subject":   func(turn *testTurn) { turn.report("project_read", "") },
		"a call that is over": func(turn *testTurn) {
			call := turn.report("project_read", "a.txt")
			call.Status = runtime.Failed
			turn.Emit(call)
		},
	} {
		inTurn(t, "a", func(t *testing.T, turn *testTurn) {
			report(turn)
			check.Equal(t, name, turn.send("project_read", readA), "error: "+errForeignCall.Error())
		})
	}
}

func TestCallThatWaitsGivesHermesBackAndIsNotRepeated(t *testing.T) {
	inTurn(t, "a", func(t *testing.T, turn *testTurn) {
		asked := 0
		turn.approve = func(context.Context, runtime.Approval) bool {
			asked++
			time.Sleep(140 * time.Second)
			return true
		}
		start := time.Now()
		check.Contains(t, turn.call("project_edit", editA), "Not finished yet")
		check.Equal(t, "held while nobody else can be waiting", time.Since(start), 100*time.Second)
		turn.mu.Lock()
		check.Equal(t, "its card", turn.cards["1"].Status, runtime.Pending)
		turn.mu.Unlock()

		check.NoError(t, turn.hub.Lend(t.Context(), "another session", nil))
		check.Contains(t, turn.call("project_run", `{"wait":true}`), "Not finished yet")
		check.Equal(t, "held beside another turn", time.Since(start), 115*time.Second)
		check.Contains(t, turn.call("project_edit", editA), "was not run", "Not finished yet")
		check.Equal(t, "the result", turn.call("project_run", `{"wait":true}`), "a.txt has been written.")
		check.Contains(t, turn.call("project_run", `{"wait":true}`), "nothing to wait for")
		check.Equal(t, "questions", asked, 1)
		check.Equal(t, "the file", turn.saved(), "b")
	})
}

func TestQuestionEndsWithItsTimeOrItsTurn(t *testing.T) {
	inTurn(t, "a", func(t *testing.T, turn *testTurn) {
		turn.approve = func(ctx context.Context, _ runtime.Approval) bool { <-ctx.Done(); return false }
		result := turn.call("project_edit", editA)
		for strings.Contains(result, "Not finished") {
			result = turn.call("project_run", `{"wait":true}`)
		}
		check.Contains(t, result, "did not answer in time")
		check.Contains(t, turn.call("project_edit", editA), "Not finished") // the end of the loan must not wait for this one
		check.Equal(t, "the file", turn.saved(), "a")
	})
}

func TestWhatTheUserTypedMeanwhileIsNotOverwritten(t *testing.T) {
	inTurn(t, "a", func(t *testing.T, turn *testTurn) {
		turn.approve = func(context.Context, runtime.Approval) bool { turn.save("a, and more"); return true }
		check.Contains(t, turn.call("project_edit", editA), "has changed since")
		check.Equal(t, "the file", turn.saved(), "a, and more")
	})
}

func TestChangesKeepTheFilesForm(t *testing.T) {
	const edit, write = "project_edit", "project_write"
	for _, c := range []struct{ before, tool, args, after, result string }{
		{"\uFEFFa\r\nb\r\n", edit, `"old_text":"a\nb","new_text":"a\nx\nb"`, "\uFEFFa\r\nx\r\nb\r\n", "written"},
		{"\uFEFFa\r\n", write, `"content":"x\ny\n"`, "\uFEFFx\r\ny\r\n", "written"},
		{"a\r\nb\n", edit, `"old_text":"b\n","new_text":"c\n"`, "a\r\nc\n", "written"},
		{"a a", edit, `"old_text":"a","new_text":"$1","replace_all":true`, "$1 $1", "written"},
		{"a", edit, `"old_text":"a","new_text":""`, "", "written"},
		{"a a", edit, `"old_text":"a","new_text":"b"`, "a a", "occurs 2 times"},
		{"a", edit, `"old_text":"","new_text":"b"`, "a", "old_text is empty"},
		{"a", edit, `"old_text":"x","new_text":"b"`, "a", "not found"},
		{"a", edit, `"old_text":"a"`, "a", `"new_text" is missing`},
		{"Z\xfcrich a", edit, `"old_text":"a","new_text":"b"`, "Z\xfcrich a", "not UTF-8"},
		{"\xff\xfea\x00", write, `"content":"b"`, "\xff\xfea\x00", "not UTF-8"},
	} {
		inTurn(t, c.before, func(t *testing.T, turn *testTurn) {
			check.Contains(t, turn.call(c.tool, `{"path":"a.txt",`+c.args+`}`), c.result)
			check.Equal(t, c.args, turn.saved(), c.after)
		})
	}
}

func TestEditNeitherFindsNorChangesASecret(t *testing.T) {
	const key = "s3cret-0123456789"
	inTurn(t, "port = 123\nkey = "+key+"\n", func(t *testing.T, turn *testTurn) {
		turn.project.route.Secrets = secret.Set{}.With(key)
		rightGuess := turn.call("project_edit", `{"path":"a.txt","old_text":"key = s3c","new_text":"key = s3c"}`)
		wrongGuess := turn.call("project_edit", `{"path":"a.txt","old_text":"key = xyz","new_text":"key = xyz"}`)
		check.Equal(t, "the answer to a right guess", rightGuess, wrongGuess)
		check.Contains(t, turn.call("project_edit", `{"path":"a.txt","old_text":"123","new_text":"80","replace_all":true}`), "written")
		check.Equal(t, "the file", turn.saved(), "port = 80\nkey = "+key+"\n")
	})
}

func TestReadGivesTheRightCharactersOrTheCause(t *testing.T) {
	for content, want := range map[string]string{"\xff\xfeZ\x00\xfc\x00": "Zü", "\uFEFFZü": "Zü", "a\nZ\xfcrich": "a.txt: line 2 is not UTF-8", "\x00\x01": "not text"} {
		inTurn(t, content, func(t *testing.T, turn *testTurn) { check.Contains(t, turn.call("project_read", readA), want) })
	}
}

func TestPages(t *testing.T) {
	long := strings.Repeat("x", maxRead)
	for _, c := range []struct {
		text         string
		first, limit int
		want         string
	}{
		{"a\nb", 1, 0, "a\nb"},
		{"a\nb\nc\n", 2, 1, "b\n[Lines 2 to 2 of 3.]"},
		{"a\nb\nc\n", 2, 0, "b\nc\n[Lines 2 to 3 of 3.]"},
		{"a\n", 5, 0, "\n[The file has 1 lines.]"},
		{"a\n" + long + "\nb\n", 1, 0, "a\n[Lines 1 to 1 of 3.]"},
		{long + "é", 1, 0, long + "\n[Lines 1 to 1 of 1. That line is cut short.]"},
	} {
		got, _ := page(c.text, c.first, c.limit)
		check.Equal(t, "page", got, c.want)
	}
}

func TestHermesOwnEditHasADiffOnlyIfThatIsTrue(t *testing.T) {
	dir := t.TempDir()
	file, shared := filepath.Join(dir, "a.txt"), &sharedDisk{root: dir}
	edit := func(id, subject, content string) *runtime.Diff {
		call := runtime.ToolCall{ID: id, Name: "write_file", Subject: subject, Status: runtime.Running}
		shared.watch(call)
		check.NoError(t, os.WriteFile(file, []byte(content), 0o600))
		call.Status = runtime.Done
		shown, _ := shared.watch(call)
		return shown.Diff
	}
	check.Equal(t, "a new file", edit("1", file, "a"), &runtime.Diff{Path: file, New: "a", Created: true})
	check.Equal(t, "a relative path", edit("2", "a.txt", "b"), &runtime.Diff{Path: file, Old: "a", New: "b"})
	check.Equal(t, "an edit that came before the first read", edit("3", file, "b"), nil)
	check.Equal(t, "an edit of another file", edit("4", "b.txt", "c"), nil)
}

func TestPathThatCouldPassForAnotherIsRefused(t *testing.T) {
	inTurn(t, "a", func(t *testing.T, turn *testTurn) {
		for _, name := range []string{`a.txt\nb`, `a\u202etxt.sh`, `a\u001b[2K`} {
			check.Contains(t, turn.call("project_write", `{"path":"`+name+`","content":"x"}`), "control character")
		}
	})
}

// The user could not be shown all of such a change, and the file could not be read again.
func TestNoFileIsWrittenPastTheLimit(t *testing.T) {
	inTurn(t, "a", func(t *testing.T, turn *testTurn) {
		result := turn.call("project_write", `{"path":"a.txt","content":"`+strings.Repeat("b", workspace.MaxFile+1)+`"}`)
		check.Equal(t, "the result", result, "error: a.txt: it would be larger than 2 MiB")
		check.Equal(t, "the file's size", len(turn.saved()), 1)
	})
}
