package acp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/textutil"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/tidwall/gjson"
)

// releaseDelay is how long a request that may be slow keeps later lines waiting.
const releaseDelay = 250 * time.Millisecond

// request is a request or a notification from the client. No later line is handled until this one
// has been answered or released.
type request struct {
	id     json.RawMessage // nil for a notification
	method string
	params json.RawMessage
	// ctx ends on $/cancel_request and on shutdown, and lasts through the funcs given to afterReply.
	ctx    context.Context
	cancel context.CancelFunc
	// release lets the next line be handled. It may be called more than once.
	release func()
	after   []func()
}

// releaseSoon releases the request after a moment. A quick reply is then still written in order,
// and a slow one delays nothing else.
func (r *request) releaseSoon() { time.AfterFunc(releaseDelay, r.release) }

// afterReply runs f once the reply is queued for writing. The connection waits for f before it ends.
func (r *request) afterReply(f func()) { r.after = append(r.after, f) }

// conn is a JSON-RPC connection that handles messages in the order they were sent. The SDK's
// connection by itself would run them side by side, and cancel them all when input ends.
type conn struct {
	rpc     *sdk.Connection
	feed    *io.PipeWriter // the SDK's input
	out     *output
	wire    *wireLog
	handler func(*request) (any, *sdk.RequestError)

	work context.Context // the parent of every request's context
	// reading ends when no more lines will be read, because the input, the output or work has ended.
	reading     context.Context
	stopReading context.CancelFunc

	next     chan *request // the request whose line the SDK has just been given
	inFlight sync.WaitGroup

	mu         sync.Mutex
	unanswered map[*request]empty
}

func newConn(work context.Context, out io.Writer, wire *wireLog, handler func(*request) (any, *sdk.RequestError)) *conn {
	c := &conn{
		out: newOutput(out, wire), wire: wire, handler: handler, work: work,
		next: make(chan *request, 1), unanswered: map[*request]empty{},
	}
	c.reading, c.stopReading = context.WithCancel(work)
	context.AfterFunc(c.out.open, c.stopReading)
	input, feed := io.Pipe()
	c.rpc, c.feed = sdk.NewConnection(c.dispatch, c.out, input), feed
	c.rpc.SetLogger(slog.New(slog.DiscardHandler)) // it would log whole lines
	return c
}

// read handles the client's lines until reading ends.
func (c *conn) read(in io.Reader) error {
	defer c.stopReading()
	type lineResult struct {
		line []byte
		err  error
	}
	reads := make(chan lineResult)
	go func() {
		for r := bufio.NewReader(in); ; {
			line, err := readLine(r)
			select {
			case reads <- lineResult{line, err}:
			case <-c.reading.Done():
				return
			}
			if err != nil {
				return
			}
		}
	}()
	for c.reading.Err() == nil {
		select {
		case r := <-reads:
			c.handleLine(r.line)
			if errors.Is(r.err, io.EOF) {
				return nil
			} else if r.err != nil {
				return fmt.Errorf("reading from the client: %w", r.err)
			}
		case <-c.reading.Done():
		}
	}
	return nil
}

// handleLine returns when the next line may be handled.
func (c *conn) handleLine(line []byte) {
	checked := validateLine(line)
	c.wire.received(checked)
	switch {
	case checked.reply != nil:
		_, _ = c.out.Write(checked.reply) // a failed output ends reading
	case checked.forward == nil:
	case checked.Method == "":
		_, _ = c.feed.Write(checked.forward) // fails only after close
	case checked.Method == sdk.ProtocolMethodCancelRequest && checked.ID == nil:
		c.cancelRequest(gjson.GetBytes(checked.Params, "requestId"))
	default:
		released := make(chan struct{})
		r := &request{id: checked.ID, method: checked.Method, params: checked.Params, release: sync.OnceFunc(func() { close(released) })}
		r.ctx, r.cancel = context.WithCancel(c.work)
		c.next <- r
		c.inFlight.Add(1)
		if _, err := c.feed.Write(checked.withoutParams()); err != nil {
			c.finish(r)
		}
		<-released
	}
}

// dispatch is the SDK's handler. The SDK is never shown $/cancel_request or the end of input, so the
// end of ctx means that it has written the reply.
func (c *conn) dispatch(ctx context.Context, _ string, _ json.RawMessage) (any, *sdk.RequestError) {
	r := <-c.next
	if r.id == nil {
		defer c.finish(r)
		return c.handler(r)
	}
	c.mu.Lock()
	c.unanswered[r] = empty{}
	c.mu.Unlock()
	result, rpcErr := c.handler(r)
	context.AfterFunc(ctx, func() { c.finish(r) })
	return result, rpcErr
}

func (c *conn) finish(r *request) {
	defer c.inFlight.Done()
	defer r.cancel()
	c.mu.Lock()
	delete(c.unanswered, r)
	c.mu.Unlock()
	r.release()
	for _, f := range r.after {
		f()
	}
}

func (c *conn) cancelRequest(id gjson.Result) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for r := range c.unanswered {
		if other := gjson.ParseBytes(r.id); other.Type == id.Type && other.String() == id.String() {
			r.cancel()
		}
	}
}

// drain waits until every request is finished and its frames are written. Call it after read has returned.
func (c *conn) drain() {
	c.inFlight.Wait()
	c.out.flush()
}

func (c *conn) close() {
	c.out.close()
	c.feed.Close()
	<-c.rpc.Done()
}

// notify queues a notification, or drops it if the output has failed. The SDK would escape the text
// for HTML, which can make it six times as long.
func (c *conn) notify(method string, params any) {
	line, err := textutil.JSON(struct {
		JSONRPC string `json:"jsonrpc"`
		Method  string `json:"method"`
		Params  any    `json:"params"`
	}{"2.0", method, params})
	if err != nil {
		return
	}
	// Raw JSON may hold these two, at which some clients would end the line.
	for _, pair := range [][2]string{{"\u2028", `\u2028`}, {"\u2029", `\u2029`}} {
		if bytes.Contains(line, []byte(pair[0])) {
			line = bytes.ReplaceAll(line, []byte(pair[0]), []byte(pair[1]))
		}
	}
	_, _ = c.out.Write(append(line, '\n'))
}

// sendRequest makes a request of the client. It fails as soon as the client can no longer answer.
func sendRequest[T any](ctx context.Context, c *conn, method string, params any) (T, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.reading, cancel)()
	if err := errors.Join(ctx.Err(), c.reading.Err()); err != nil {
		var zero T
		return zero, err
	}
	return sdk.SendRequest[T](c.rpc, ctx, method, params)
}
