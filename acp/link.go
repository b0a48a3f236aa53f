package acp

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/tidwall/gjson"
)

// yieldAfter is how long a request that may be slow keeps the lines behind it waiting.
const yieldAfter = 250 * time.Millisecond

// request is a request or a notification from the client. It holds the line, so that nothing
// behind it is handled, until it is answered or lets go.
type request struct {
	id     json.RawMessage // nil for a notification
	method string
	params json.RawMessage
	// ctx ends on $/cancel_request and on shutdown, and lasts through the funcs given to then.
	ctx    context.Context
	cancel context.CancelFunc
	// release lets the next line in. It may be called more than once.
	release func()
	after   []func()
}

// yield releases the line soon, so that a quick answer keeps its place and a slow one holds nothing up.
func (r *request) yield() { time.AfterFunc(yieldAfter, r.release) }

// then runs f once the reply is on its way. The connection waits for f before it ends.
func (r *request) then(f func()) { r.after = append(r.after, f) }

// link is a JSON-RPC connection that handles messages in the order they were sent. The SDK's
// connection by itself would run them side by side, and cancel them all when input ends.
type link struct {
	conn    *sdk.Connection
	feed    *io.PipeWriter // the SDK's input
	out     *output
	wire    *wireLog
	handler func(*request) (any, *sdk.RequestError)

	work context.Context // the parent of every request's context
	// listening ends when the client can say no more: input or output has ended, or work has.
	listening     context.Context
	stopListening context.CancelFunc

	next     chan *request // the request whose line the SDK has just been given
	inFlight sync.WaitGroup

	mu         sync.Mutex
	unanswered map[*request]none
}

func newLink(work context.Context, out io.Writer, wire *wireLog, handler func(*request) (any, *sdk.RequestError)) *link {
	l := &link{
		out: newOutput(out, wire), wire: wire, handler: handler, work: work,
		next: make(chan *request, 1), unanswered: map[*request]none{},
	}
	l.listening, l.stopListening = context.WithCancel(work)
	context.AfterFunc(l.out.open, l.stopListening)
	input, feed := io.Pipe()
	l.conn, l.feed = sdk.NewConnection(l.dispatch, l.out, input), feed
	l.conn.SetLogger(slog.New(slog.DiscardHandler)) // it would log whole lines
	return l
}

// listen handles the client's lines until listening ends.
func (l *link) listen(in io.Reader) error {
	defer l.stopListening()
	type read struct {
		line []byte
		err  error
	}
	reads := make(chan read)
	go func() {
		for r := bufio.NewReader(in); ; {
			line, err := readLine(r)
			select {
			case reads <- read{line, err}:
			case <-l.listening.Done():
				return
			}
			if err != nil {
				return
			}
		}
	}()
	for l.listening.Err() == nil {
		select {
		case r := <-reads:
			if l.admit(r.line); errors.Is(r.err, io.EOF) {
				return nil
			} else if r.err != nil {
				return fmt.Errorf("reading from the client: %w", r.err)
			}
		case <-l.listening.Done():
		}
	}
	return nil
}

func (l *link) admit(line []byte) {
	v := screen(line)
	l.wire.received(v)
	switch {
	case v.reply != nil:
		_, _ = l.out.Write(v.reply) // a failed output ends listening
	case v.forward == nil:
	case v.Method == "":
		_, _ = l.feed.Write(v.forward) // fails only after close
	case v.Method == "$/cancel_request" && v.ID == nil:
		l.cancelRequest(gjson.GetBytes(v.Params, "requestId"))
	default:
		released := make(chan struct{})
		r := &request{id: v.ID, method: v.Method, params: v.Params, release: sync.OnceFunc(func() { close(released) })}
		r.ctx, r.cancel = context.WithCancel(l.work)
		l.next <- r
		l.inFlight.Add(1)
		if _, err := l.feed.Write(v.forward); err != nil {
			l.finish(r)
		}
		<-released
	}
}

// dispatch is the SDK's handler. The SDK ends ctx once it has written the reply, and, as it sees
// neither $/cancel_request nor the end of input, no sooner.
func (l *link) dispatch(ctx context.Context, _ string, _ json.RawMessage) (any, *sdk.RequestError) {
	r := <-l.next
	if r.id == nil {
		defer l.finish(r)
		return l.handler(r)
	}
	l.mu.Lock()
	l.unanswered[r] = none{}
	l.mu.Unlock()
	result, refusal := l.handler(r)
	context.AfterFunc(ctx, func() { l.finish(r) })
	return result, refusal
}

func (l *link) finish(r *request) {
	defer l.inFlight.Done()
	defer r.cancel()
	l.mu.Lock()
	delete(l.unanswered, r)
	l.mu.Unlock()
	r.release()
	for _, f := range r.after {
		f()
	}
}

func (l *link) cancelRequest(id gjson.Result) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for r := range l.unanswered {
		if other := gjson.ParseBytes(r.id); other.Type == id.Type && other.String() == id.String() {
			r.cancel()
		}
	}
}

// drain waits until every request is finished and its frames are written. It follows listen.
func (l *link) drain() {
	l.inFlight.Wait()
	l.out.flush()
}

func (l *link) close() {
	l.out.shut()
	l.feed.Close()
	<-l.conn.Done()
}

// notify queues a notification, or drops it if the output has failed.
func (l *link) notify(method string, params any) {
	_ = l.conn.SendNotification(context.Background(), method, params)
}

// ask makes a request of the client. It fails as soon as the client can no longer answer.
func ask[T any](ctx context.Context, l *link, method string, params any) (T, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.listening, cancel)()
	if err := errors.Join(ctx.Err(), l.listening.Err()); err != nil {
		var zero T
		return zero, err
	}
	return sdk.SendRequest[T](l.conn, ctx, method, params)
}
