package hermes

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/llmapi"
)

// pauseDuringTheFirstCall runs a message of three calls, after which the model thinks for ever.
// It returns the commands that ran to their end, and those that were killed.
func pauseDuringTheFirstCall(t *testing.T, opts hermestest.Options, streamed bool) (ended, killed []string) {
	var message modelReply
	for _, name := range []string{"one", "two", "three"} {
		message.Calls = append(message.Calls, hermestest.Shell(name).Calls...)
	}
	pause, polled := make(chan struct{}), make(chan struct{})
	var mu sync.Mutex
	opts.Script = rounds(message, modelReply{Wait: make(chan struct{})})
	opts.OnCommand = func(ctx context.Context, command string) {
		if command == "one" {
			close(pause)
			<-polled
		}
		select {
		case <-ctx.Done():
		case <-time.After(100 * time.Millisecond):
		}
		mu.Lock()
		defer mu.Unlock()
		if ctx.Err() != nil {
			killed = append(killed, command)
		} else {
			ended = append(ended, command)
		}
	}
	r, req := newFixture(t, opts), request("work")
	req.Pause = pause
	markPolled := sync.OnceFunc(func() { close(polled) })
	r.server.SetFault(func(call *http.Request) (f fault) {
		switch path := call.URL.Path; {
		case strings.HasSuffix(path, "/events") && !streamed:
			f.Status = http.StatusNotFound
		case call.Method == http.MethodGet && !strings.HasSuffix(path, "/events") && req.IsPausing():
			markPolled()
		}
		return f
	})
	res, err := r.b.Run(t.Context(), req, &recorder{})
	check.NoError(t, err)
	check.Equal(t, "result", res, runtime.Result{Stop: runtime.Paused})
	mu.Lock()
	defer mu.Unlock()
	return ended, killed
}

func TestAPauseKillsNoCall(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		opts hermestest.Options
		want []string
	}{
		"calls that are spaced out":    {hermestest.Options{CallGap: time.Minute}, []string{"one"}},
		"calls that follow at once":    {hermestest.Options{Generation: hermestest.Modern}, []string{"one", "two", "three"}},
		"a status without last events": {hermestest.Options{Generation: hermestest.Durable}, []string{"one", "two", "three"}},
	} {
		for _, streamed := range []bool{true, false} {
			t.Run(fmt.Sprint(name, ", streamed ", streamed), func(t *testing.T) {
				t.Parallel()
				ended, killed := pauseDuringTheFirstCall(t, c.opts, streamed)
				check.Equal(t, "ended and killed", [][]string{ended, killed}, [][]string{c.want, nil})
			})
		}
	}
}

func TestAnEventThatTheStatusHasOvertakenSendsNoStop(t *testing.T) {
	t.Parallel()
	r, events := newFixture(t, hermestest.Options{}), &recorder{}
	p := newPauser(t.Context(), r.b.newExecution(t.Context(), runtime.Request{Resume: "run_1"}, events))
	p.afterAnyCall.Store(true)
	p.latest.Store(&runStatus{LastEvent: eventToolStarted, UpdatedAt: 20})
	p.stepEnded(toolEvent{At: 19})
	check.Equal(t, "requests after a stale event", len(r.server.Requests()), 0)
	p.stepEnded(toolEvent{At: 21})
	check.Equal(t, "requests after a fresh one", len(r.server.Requests()), 1)
}

func TestAContinuedTurnKeepsEveryCallAndAlwaysComesOutTheSame(t *testing.T) {
	t.Parallel()
	rows := []row{{Role: roleUser, Content: "deploy"}}
	for i := range 40 {
		call := llmapi.FunctionCall{ID: "c"}
		call.Function.Name = fmt.Sprint("step", i)
		rows = append(rows, row{Role: roleAssistant, Calls: []llmapi.FunctionCall{call}}, row{Role: roleTool, CallID: "c", Content: rowContent(strings.Repeat("x", 10_000))})
	}
	next := runtime.Input{Text: "use staging"}.Continuation().Text
	record := buildHistory(rows, next)[1].Content
	check.Equal(t, "calls listed", strings.Count(record, `"tool":"step`), 40)
	check.Equal(t, "within its room", len(record) > maxRecord/2 && len(record) < maxRecord+1000, true)
	later := buildHistory(append(rows, row{Role: roleUser, Content: rowContent(next)}, row{Role: roleAssistant, Content: "done"}), "thanks")
	check.Equal(t, "the same in a later turn", later[1].Content == record, true)
	check.Contains(t, buildHistory(rows, "another request")[1].Content, "earlier_calls_left_out")
}

func TestEightPausesOnlyAddToTheHistoryAndFitInARequest(t *testing.T) {
	t.Parallel()
	var rows []row
	var before []historyMessage
	input := "deploy"
	for pause := range runtime.MaxPauses + 1 {
		rows = append(rows, row{Role: roleUser, Content: rowContent(input)})
		for range 90 { // Hermes's limit of rounds, each with a result that grows most when it is escaped
			call := llmapi.FunctionCall{ID: "c"}
			call.Function.Name = "terminal"
			rows = append(rows, row{Role: roleAssistant, Calls: []llmapi.FunctionCall{call}}, row{Role: roleTool, CallID: "c", Content: rowContent(strings.Repeat(`"`, 2000))})
		}
		input = "thanks"
		if pause < runtime.MaxPauses {
			input = runtime.Input{Text: fmt.Sprint("and ", pause)}.Continuation().Text
		}
		history := buildHistory(rows, input)
		check.Equal(t, "earlier turns are the same", slices.Equal(history[:len(before)], before), true)
		before = history
	}
	check.Equal(t, "within a fifth of Hermes's limit", len(encode(before)) < maxBody/5, true)
}

func TestACallThatEndedBeforeTheStopIsNotSaidToBeCutShort(t *testing.T) {
	t.Parallel()
	for _, g := range withRuns {
		r := newFixture(t, hermestest.Options{Generation: g, Script: rounds(hermestest.Shell("one"), modelReply{Wait: make(chan struct{})})})
		first := &recorder{}
		ended := r.begin(request("work"), first)
		check.Eventually(t, "the second round", func() bool { return len(r.server.Prompts()) == 2 && first.runID() != "" })
		events, earlier := &recorder{}, float64(time.Now().Add(-time.Minute).Unix())
		p := newPauser(t.Context(), r.b.newExecution(t.Context(), runtime.Request{Session: "session", Resume: first.runID()}, events))
		check.Equal(t, "between steps", p.isBetweenSteps(), true)
		p.stop()
		ended()
		p.stepBegan(toolEvent{At: earlier})
		check.Equal(t, "notices after an event that lags", len(seen[runtime.Notice](events)), 0)
		p.stepBegan(toolEvent{At: earlier + 120})
		check.Equal(t, "notices after a call that began too late", len(seen[runtime.Notice](events)), 1)
	}
}
