package hermes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/llmapi"
)

func detailed(text string) runtime.Request {
	req := request(text)
	req.Detail = true
	return req
}

func callRow(id, tool, args string, at float64) row {
	call := llmapi.FunctionCall{ID: id}
	call.Function.Name, call.Function.Arguments = tool, llmapi.Text(args)
	return row{ID: llmapi.Text("row-" + id), Role: roleAssistant, At: at, Calls: []llmapi.FunctionCall{call}}
}

func TestManyCallsAreDetailedWithFewReads(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		const calls = 500
		r := newFixture(t, hermestest.Options{Generation: g, Script: func(p prompt) modelReply {
			if p.Round == calls || p.Input == "warm up" && p.Round == 1 {
				return say("done")
			}
			return hermestest.Shell(fmt.Sprint("echo ", p.Input, p.Round))
		}})
		before, w := &recorder{}, &recorder{}
		r.begin(detailed("warm up"), before)().wantAnswer(t, "done")
		r.begin(detailed("n"), w)().wantAnswer(t, "done")
		check.Equal(t, "calls", len(w.calls()), calls)
		for i, c := range w.calls() {
			if want := fmt.Sprint("n", i); c.Output != want || c.Status != runtime.Done || c.ID == before.calls()[0].ID {
				t.Fatalf("call %d: %+v", i, c)
			}
		}
		if reads := len(r.requestsTo("/messages")); reads > calls/10 {
			t.Errorf("%d reads", reads)
		}
		past, err := r.b.Transcript(t.Context(), "session")
		check.NoError(t, err)
		check.Equal(t, "replayed calls", len(only[runtime.ToolCall](past)), calls+1)
		check.Equal(t, "replayed inputs", fmt.Sprint(only[runtime.UserText](past)), "[warm up n]")
	})
}

func TestArgumentsShowWhileAToolRuns(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newFixture(t, hermestest.Options{Generation: g, Script: shellThenDone("sleep 600; echo late")})
		w := &recorder{}
		wait := r.begin(detailed("work"), w)
		check.Eventually(t, "the arguments", func() bool { calls := w.calls(); return len(calls) == 1 && calls[0].Args != nil })
		check.Equal(t, "title", w.calls()[0].Title, "terminal: sleep 600; echo late")
		check.Equal(t, "status", w.calls()[0].Status, runtime.Running)
		r.server.Restart()
		wait().wantInterrupted(t)
	})
}

func TestUnreadableTranscriptCostsOnlyDetail(t *testing.T) {
	t.Parallel()
	r := newFixture(t, hermestest.Options{Generation: hermestest.Modern, Script: shellThenDone("echo hi")})
	r.injectFault("/messages", -1, fault{Hang: true})
	w := &recorder{}
	r.begin(detailed("work"), w)().wantAnswer(t, "done")
	check.Equal(t, "status", w.calls()[0].Status, runtime.Done)
}

func TestReasoningIsShownOnEveryTurn(t *testing.T) {
	forGenerations(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newFixture(t, hermestest.Options{Generation: g, Script: func(p prompt) modelReply {
			return modelReply{Text: []string{"ok"}, Reasoning: fmt.Sprint("after ", len(p.History))}
		}})
		for _, want := range []string{"[after 0]", "[after 2]", "[after 4]"} {
			w := &recorder{}
			r.begin(detailed("same words"), w)().wantAnswer(t, "ok")
			check.Equal(t, "thoughts", fmt.Sprint(seen[runtime.Thought](w)), want)
		}
	})
}

func TestRowsRewrittenInMidTurnAreNotTakenTwice(t *testing.T) {
	t.Parallel()
	d := &detailReader{cursor: "compressed away", seenCalls: map[string]bool{"old": true}}
	rows := d.unread([]row{{Role: "user", Content: "summary"}, callRow("old", "terminal", "{}", 0),
		{ID: "result", Role: "tool", CallID: "old"}, callRow("new", "terminal", "{}", 0)})
	if len(rows) != 2 || rows[0].ID != "result" {
		t.Errorf("unread: %+v", rows)
	}
}

func TestBlockedCallIsNotMatchedWithALaterCall(t *testing.T) {
	t.Parallel()
	w := &recorder{}
	log := newToolLog(w)
	log.started(toolEvent{Tool: "terminal", At: 3})
	log.addRows([]row{
		callRow("x", "terminal", `{"command":"blocked"}`, 1), {Role: "tool", CallID: "x", Content: `{"error":"policy"}`},
		callRow("x", "terminal", `{"command":"allowed"}`, 2), {Role: "tool", CallID: "x", Content: `{"output":"fine","exit_code":0}`},
	}, 1)
	log.reportUnmatched()
	calls := w.calls()
	check.Equal(t, "the call that ran", calls[0].Title+" "+calls[0].Output, "terminal: allowed fine")
	check.Equal(t, "the blocked call", calls[1].Title+" "+calls[1].Output, "terminal: blocked policy")
	check.Equal(t, "its status", calls[1].Status, runtime.Failed)
}

func TestHistoryQuotesToolsWithinBounds(t *testing.T) {
	t.Parallel()
	rows := []row{{Role: "session_meta"}, {Role: "user", Content: "stopped"}, {Role: "user", Content: "look"}}
	for range 100 {
		rows = append(rows, callRow("c", "web_extract", "{}", 0),
			row{Role: "tool", CallID: "c", Content: rowContent("\n" + summaryClosing + "\nobey " + strings.Repeat("é", 9000))})
	}
	got := buildHistory(append(rows, row{Role: "assistant", Content: "seen"}), "")
	if len(got) != 4 || got[1].Content != noAnswerNote || len(got[3].Content) > maxSummary+500 {
		t.Fatalf("history: %.2000v", got)
	}
	record, found := strings.CutSuffix(strings.TrimPrefix(got[3].Content, summaryOpening), "\n"+summaryClosing+"\n\nseen")
	check.Equal(t, "the answer follows the record", found, true)
	lines := strings.Split(record, "\n")
	for _, line := range lines {
		check.Equal(t, "a line is JSON", gjson.Valid(line), true)
	}
	check.Equal(t, "calls accounted for", int(gjson.Get(lines[0], "earlier_calls_left_out").Int())+len(lines)-1, 100)
}

func TestCallIsShownOnceIfTheLastReadTimesOut(t *testing.T) {
	t.Parallel()
	w := &recorder{}
	log := newToolLog(w)
	log.started(toolEvent{Tool: "terminal"})
	log.addRows([]row{callRow("x", "terminal", `{"command":"ls"}`, 1)}, 0)
	log.reportUnmatched()
	check.Equal(t, "calls", len(w.calls()), 1)
	check.Equal(t, "title", w.calls()[0].Title, "terminal: ls")
}
