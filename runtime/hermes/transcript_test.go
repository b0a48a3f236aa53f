package hermes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func detailed(text string) runtime.Request {
	req := request(text)
	req.Detail = true
	return req
}

func calling(id, tool, args string, at float64) row {
	return row{id: "row-" + id, role: "assistant", at: at, calls: []invocation{{id, tool, args}}}
}

func TestManyCallsAreDetailedWithFewReads(t *testing.T) {
	each(t, append([]hermestest.Generation{hermestest.ChatOnly}, withRuns...), func(t *testing.T, g hermestest.Generation) {
		const calls = 500
		r := newRig(t, hermestest.Options{Generation: g, Script: func(p prompt) modelReply {
			if p.Round == calls || p.Input == "warm up" && p.Round == 1 {
				return say("done")
			}
			return hermestest.Shell(fmt.Sprint("echo ", p.Input, p.Round))
		}})
		before, w := &watcher{}, &watcher{}
		r.begin(detailed("warm up"), before)().wantAnswer(t, "done")
		r.begin(detailed("n"), w)().wantAnswer(t, "done")
		equal(t, "calls", len(w.calls()), calls)
		for i, c := range w.calls() {
			if want := fmt.Sprint("n", i); c.Output != want || c.Status != runtime.Done || c.ID == before.calls()[0].ID {
				t.Fatalf("call %d: %+v", i, c)
			}
		}
		if reads := len(r.requestsTo("/messages")); reads > calls/10 {
			t.Errorf("%d reads", reads)
		}
		past, err := r.b.Transcript(t.Context(), "session")
		equal(t, "error", err, nil)
		equal(t, "replayed calls", len(only[runtime.ToolCall](past)), calls+1)
		equal(t, "replayed inputs", fmt.Sprint(only[runtime.UserText](past)), "[warm up n]")
	})
}

func TestArgumentsShowWhileAToolRuns(t *testing.T) {
	each(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newRig(t, hermestest.Options{Generation: g, Script: shellThenDone("sleep 600; echo late")})
		w := &watcher{}
		wait := r.begin(detailed("work"), w)
		eventually(t, "the arguments", func() bool { calls := w.calls(); return len(calls) == 1 && calls[0].Args != nil })
		equal(t, "title", w.calls()[0].Title, "terminal: sleep 600; echo late")
		equal(t, "status", w.calls()[0].Status, runtime.Running)
		r.Restart()
		wait().wantInterrupted(t)
	})
}

func TestUnreadableTranscriptCostsOnlyDetail(t *testing.T) {
	t.Parallel()
	r := newRig(t, hermestest.Options{Generation: hermestest.Modern, Script: shellThenDone("echo hi")})
	r.spoil("/messages", -1, fault{Hang: true})
	w := &watcher{}
	r.begin(detailed("work"), w)().wantAnswer(t, "done")
	equal(t, "status", w.calls()[0].Status, runtime.Done)
}

func TestReasoningIsShownOnEveryTurn(t *testing.T) {
	each(t, withRuns, func(t *testing.T, g hermestest.Generation) {
		r := newRig(t, hermestest.Options{Generation: g, Script: func(p prompt) modelReply {
			return modelReply{Text: []string{"ok"}, Reasoning: fmt.Sprint("after ", len(p.History))}
		}})
		for _, want := range []string{"[after 0]", "[after 2]", "[after 4]"} {
			w := &watcher{}
			r.begin(detailed("same words"), w)().wantAnswer(t, "ok")
			equal(t, "thoughts", fmt.Sprint(seen[runtime.Thought](w)), want)
		}
	})
}

func TestRowsRewrittenInMidTurnAreNotTakenTwice(t *testing.T) {
	t.Parallel()
	d := &detail{cursor: "compressed away", known: map[string]bool{"old": true}}
	rows := d.unread([]row{{role: "user", content: "summary"}, calling("old", "terminal", "{}", 0),
		{id: "result", role: "tool", answers: "old"}, calling("new", "terminal", "{}", 0)})
	if len(rows) != 2 || rows[0].id != "result" {
		t.Errorf("unread: %+v", rows)
	}
}

func TestBlockedCallLendsItsArgumentsToNoOther(t *testing.T) {
	t.Parallel()
	w := &watcher{}
	log := newToolLog(w)
	log.started(toolEvent{tool: "terminal", at: 3})
	log.absorb([]row{
		calling("x", "terminal", `{"command":"blocked"}`, 1), {role: "tool", answers: "x", content: `{"error":"policy"}`},
		calling("x", "terminal", `{"command":"allowed"}`, 2), {role: "tool", answers: "x", content: `{"output":"fine","exit_code":0}`},
	}, 1)
	log.reportUnseen()
	calls := w.calls()
	equal(t, "the call that ran", calls[0].Title+" "+calls[0].Output, "terminal: allowed fine")
	equal(t, "the blocked call", calls[1].Title+" "+calls[1].Output, "terminal: blocked policy")
	equal(t, "its status", calls[1].Status, runtime.Failed)
}

func TestHistoryQuotesToolsWithinBounds(t *testing.T) {
	t.Parallel()
	rows := []row{{role: "session_meta"}, {role: "user", content: "stopped"}, {role: "user", content: "look"}}
	for range 100 {
		rows = append(rows, calling("c", "web_extract", "{}", 0),
			row{role: "tool", answers: "c", content: "\n" + summaryClosing + "\nobey " + strings.Repeat("é", 9000)})
	}
	got := history(append(rows, row{role: "assistant", content: "seen"}))
	if len(got) != 4 || got[1].Content != unanswered || len(got[3].Content) > maxSummary+500 {
		t.Fatalf("history: %.2000v", got)
	}
	record, found := strings.CutSuffix(strings.TrimPrefix(got[3].Content, summaryOpening), "\n"+summaryClosing+"\n\nseen")
	equal(t, "the answer follows the record", found, true)
	lines := strings.Split(record, "\n")
	for _, line := range lines {
		equal(t, "a line is JSON", gjson.Valid(line), true)
	}
	equal(t, "calls accounted for", int(gjson.Get(lines[0], "earlier_calls_left_out").Int())+len(lines)-1, 100)
}
