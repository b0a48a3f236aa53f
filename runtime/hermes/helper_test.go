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

// watcher is an observer that remembers everything.
type watcher struct {
	decide                      func(context.Context, runtime.Approval) bool // nil denies
	failSubmitting, failStarted error

	mu        sync.Mutex
	submitted int
	run       runtime.RunID
	events    []runtime.Event
	approvals []runtime.Approval
}

func (w *watcher) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *watcher) Submitting() error {
	w.locked(func() { w.submitted++ })
	return w.failSubmitting
}

func (w *watcher) Started(run runtime.RunID) error {
	w.locked(func() { w.run = run })
	return w.failStarted
}

func (w *watcher) Emit(e runtime.Event) { w.locked(func() { w.events = append(w.events, e) }) }

func (w *watcher) Approve(ctx context.Context, a runtime.Approval) bool {
	w.locked(func() { w.approvals = append(w.approvals, a) })
	return w.decide != nil && w.decide(ctx, a)
}

func (w *watcher) runID() (run runtime.RunID) {
	w.locked(func() { run = w.run })
	return run
}

func (w *watcher) asked() (all []runtime.Approval) {
	w.locked(func() { all = slices.Clone(w.approvals) })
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

func seen[E runtime.Event](w *watcher) (found []E) {
	w.locked(func() { found = only[E](w.events) })
	return found
}

func (w *watcher) text() string {
	var all strings.Builder
	for _, text := range seen[runtime.Text](w) {
		all.WriteString(string(text))
	}
	return all.String()
}

// calls returns the last word on each call, in the order in which they began.
func (w *watcher) calls() (calls []runtime.ToolCall) {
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

// lateYes agrees only once the request is void, and passes on why it is.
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
func begin(ctx context.Context, b *Backend, req runtime.Request, w *watcher) func() outcome {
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
	if failure, ok := errors.AsType[*runtime.Failure](o.err); !ok || !strings.Contains(failure.Notice, words) {
		t.Fatalf("got %+v, %v; want a notice with %q", o.Result, o.err, words)
	}
}

func (o outcome) wantInterrupted(t testing.TB) {
	t.Helper()
	if o.wantNotice(t, "interrupted"); !errors.Is(o.err, runtime.ErrInterrupted) {
		t.Fatalf("%v does not wrap ErrInterrupted", o.err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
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
	return runtime.Request{Session: "session", Key: rand.Text(), Input: runtime.Input{Text: text}}
}

// rig is a backend on a fake Hermes of its own.
type rig struct {
	*hermestest.Server
	t testing.TB
	b *Backend
}

func newRig(t testing.TB, opts hermestest.Options) rig {
	server := hermestest.Start(opts)
	t.Cleanup(server.Close)
	r := rig{Server: server, t: t}
	r.b = r.another()
	return r
}

// another is the backend of another process.
func (r rig) another() *Backend {
	return New(Options{URL: r.URL(), Key: r.Key(), HTTP: &http.Client{Transport: &http.Transport{}}})
}

func (r rig) begin(req runtime.Request, w *watcher) func() outcome {
	return begin(r.t.Context(), r.b, req, w)
}

func (r rig) ask(text string) outcome { return r.begin(request(text), &watcher{})() }

// spoil gives the first n requests whose path ends in suffix a fault, or all of them if n is negative.
func (r rig) spoil(suffix string, n int, f fault) {
	var mu sync.Mutex
	r.SetFault(func(req *http.Request) fault {
		mu.Lock()
		defer mu.Unlock()
		if n == 0 || !strings.HasSuffix(req.URL.Path, suffix) {
			return fault{}
		}
		n--
		return f
	})
}

func (r rig) requestsTo(suffix string) []hermestest.Request {
	return slices.DeleteFunc(r.Requests(), func(req hermestest.Request) bool { return !strings.HasSuffix(req.Path, suffix) })
}

func (r rig) awaitModel() {
	r.t.Helper()
	eventually(r.t, "the model to be asked", func() bool { return len(r.Prompts()) > 0 })
}

func each(t *testing.T, generations []hermestest.Generation, test func(*testing.T, hermestest.Generation)) {
	t.Parallel()
	for _, g := range generations {
		t.Run(g.String(), func(t *testing.T) {
			t.Parallel()
			test(t, g)
		})
	}
}
