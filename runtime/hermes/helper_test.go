package hermes

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

type (
	prompt     = hermestest.Prompt
	modelReply = hermestest.Reply
	fault      = hermestest.Fault
)

var (
	say      = hermestest.Say
	withRuns = []hermestest.Generation{hermestest.Classic, hermestest.Modern, hermestest.Durable}
	withIDs  = withRuns[1:]
)

// recorder is an observer that remembers everything.
type recorder struct {
	decide                      func(context.Context, runtime.Approval) bool // nil denies
	failSubmitting, failStarted error

	mu         sync.Mutex
	submitted  int
	checkpoint runtime.Checkpoint
	run        runtime.RunID
	events     []runtime.Event
	approvals  []runtime.Approval
}

func (w *recorder) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *recorder) Submitting(checkpoint runtime.Checkpoint) error {
	w.locked(func() { w.submitted, w.checkpoint = w.submitted+1, checkpoint })
	return w.failSubmitting
}

func (w *recorder) Started(run runtime.RunID) error {
	w.locked(func() { w.run = run })
	return w.failStarted
}

func (w *recorder) Emit(e runtime.Event) { w.locked(func() { w.events = append(w.events, e) }) }

func (w *recorder) Approve(ctx context.Context, a runtime.Approval) bool {
	w.locked(func() { w.approvals = append(w.approvals, a) })
	return w.decide != nil && w.decide(ctx, a)
}

func (w *recorder) runID() (run runtime.RunID) {
	w.locked(func() { run = w.run })
	return run
}

func (w *recorder) asked() (all []runtime.Approval) {
	w.locked(func() { all = slices.Clone(w.approvals) })
	return all
}

// shown is [recorder.asked] with only what a person sees.
func (w *recorder) shown() (all []runtime.Approval) {
	for _, a := range w.asked() {
		all = append(all, runtime.Approval{CallID: a.CallID, Command: a.Command, Reason: a.Reason, Refusal: a.Refusal})
	}
	return all
}

func only[E runtime.Event](events []runtime.Event) (found []E) {
	for _, event := range events {
		if e, ok := event.(E); ok {
			found = append(found, e)
		}
	}
	return found
}

func seen[E runtime.Event](w *recorder) (found []E) {
	w.locked(func() { found = only[E](w.events) })
	return found
}

func (w *recorder) text() string {
	var all strings.Builder
	for _, text := range seen[runtime.Text](w) {
		all.WriteString(string(text))
	}
	return all.String()
}

// calls returns the latest state of each call, in the order in which they began.
func (w *recorder) calls() (calls []runtime.ToolCall) {
	at := map[string]int{}
	for _, c := range seen[runtime.ToolCall](w) {
		if i, known := at[c.ID]; known {
			calls[i] = c
		} else {
			at[c.ID], calls = len(calls), append(calls, c)
		}
	}
	return calls
}

func yes(context.Context, runtime.Approval) bool { return true }

// lateYes agrees only once the request is withdrawn, and passes on the reason.
func lateYes(causes chan<- error) func(context.Context, runtime.Approval) bool {
	return func(ctx context.Context, a runtime.Approval) bool {
		if a.Refusal == "" {
			<-ctx.Done()
			causes <- context.Cause(ctx)
		}
		return true
	}
}

type outcome struct {
	runtime.Result
	err error
}

// begin runs a turn in the background. The function that it returns waits for it.
func begin(ctx context.Context, b runtime.Backend, req runtime.Request, w *recorder) func() outcome {
	done := make(chan outcome, 1)
	go func() {
		ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, errors.New("the test hung"))
		defer cancel()
		res, err := b.Run(ctx, req, w)
		done <- outcome{res, err}
	}()
	return func() outcome { return <-done }
}

func (o outcome) wantAnswer(t testing.TB, answer string) {
	t.Helper()
	if o.err != nil || o.Stop != runtime.Completed || o.Answer != answer || o.Lingering {
		t.Fatalf("got %+v, %v; want the answer %q", o.Result, o.err, answer)
	}
}

func (o outcome) wantNotice(t testing.TB, words string) {
	t.Helper()
	if failure, ok := errors.AsType[*runtime.Failure](o.err); !ok || !strings.Contains(failure.Message, words) {
		t.Fatalf("got %+v, %v; want a notice with %q", o.Result, o.err, words)
	}
}

func (o outcome) wantInterrupted(t testing.TB) {
	t.Helper()
	if o.wantNotice(t, "interrupted"); !errors.Is(o.err, runtime.ErrInterrupted) {
		t.Fatalf("%v does not wrap ErrInterrupted", o.err)
	}
}

// rounds gives each round of a turn its reply, and every later one the last.
func rounds(replies ...modelReply) hermestest.Script {
	return func(p prompt) modelReply { return replies[min(p.Round, len(replies)-1)] }
}

func shellThenDone(command string) hermestest.Script {
	return rounds(hermestest.Shell(command), say("done"))
}

func request(text string) runtime.Request {
	renew := func() (runtime.SessionID, error) { return "renewed", nil }
	return runtime.Request{Session: "session", Key: rand.Text(), Input: runtime.Input{Text: text}, RenewSession: renew}
}

// fixture is a backend on a fake Hermes of its own.
type fixture struct {
	server *hermestest.Server
	t      testing.TB
	b      *Backend
}

func newFixture(t testing.TB, opts hermestest.Options) fixture {
	server := hermestest.Start(opts)
	t.Cleanup(server.Close)
	r := fixture{server: server, t: t}
	r.b = r.newBackend()
	return r
}

// newBackend returns a backend on the same server, such as another process would have.
func (r fixture) newBackend() *Backend {
	return New(Options{URL: r.server.URL(), Key: r.server.Key(), HTTP: &http.Client{Transport: &http.Transport{}}})
}

func (r fixture) begin(req runtime.Request, w *recorder) func() outcome {
	return begin(r.t.Context(), r.b, req, w)
}

func (r fixture) ask(text string) outcome { return r.begin(request(text), &recorder{})() }

// injectFault gives the first n requests whose path ends in suffix a fault, or all of them if n is negative.
func (r fixture) injectFault(suffix string, n int, f fault) {
	var mu sync.Mutex
	r.server.SetFault(func(req *http.Request) fault {
		mu.Lock()
		defer mu.Unlock()
		if n == 0 || !strings.HasSuffix(req.URL.Path, suffix) {
			return fault{}
		}
		n--
		return f
	})
}

func (r fixture) requestsTo(suffix string) []hermestest.Request {
	return slices.DeleteFunc(r.server.Requests(), func(req hermestest.Request) bool { return !strings.HasSuffix(req.Path, suffix) })
}

func (r fixture) awaitModel() {
	r.t.Helper()
	check.Eventually(r.t, "the model to be asked", func() bool { return len(r.server.Prompts()) > 0 })
}

func forGenerations(t *testing.T, generations []hermestest.Generation, test func(*testing.T, hermestest.Generation)) {
	t.Parallel()
	for _, g := range generations {
		t.Run(g.String(), func(t *testing.T) {
			t.Parallel()
			test(t, g)
		})
	}
}
