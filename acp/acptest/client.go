// Package acptest is an ACP client for tests, demos and benchmarks. It keeps every frame, sends
// in the order it is called, and shares no code with the server. It is never linked into the
// shipped binary.
package acptest

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"time"

	acp "github.com/coder/acp-go-sdk"
)

// exitTimeout is how long Close waits for the agent to finish.
const exitTimeout = 10 * time.Second

// ErrGone means that the agent's output ended before what was awaited.
var ErrGone = errors.New("the agent's output has ended")

// Client is one connection to an agent. Its methods are safe for concurrent use.
type Client struct {
	cmd  *exec.Cmd // nil after Connect
	exit func() error
	gone chan struct{} // closed when the agent's output has ended

	writing sync.Mutex
	w       io.WriteCloser

	mu       sync.Mutex
	nextID   int
	pending  map[string]*Pending
	frames   []json.RawMessage
	updates  []Update
	updated  chan struct{} // closed and replaced with each update
	answerer func(string, json.RawMessage) any
}

type frame struct {
	JSONRPC string            `json:"jsonrpc"`
	ID      json.RawMessage   `json:"id,omitempty"`
	Method  string            `json:"method,omitempty"`
	Params  json.RawMessage   `json:"params,omitempty"`
	Result  json.RawMessage   `json:"result,omitempty"`
	Error   *acp.RequestError `json:"error,omitempty"`
}

// Spawn starts cmd and talks to it over its standard input and output.
func Spawn(cmd *exec.Cmd) (*Client, error) {
	// Not StdoutPipe, which Wait would close before the last frames are read.
	stdout, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd.Stdout = theirs
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		stdout.Close()
		return nil, err
	}
	c := Connect(stdout, stdin)
	c.cmd, c.exit = cmd, sync.OnceValue(func() error {
		defer stdout.Close()
		return cmd.Wait()
	})
	return c, nil
}

// Connect talks to an agent that writes to r and reads from w.
func Connect(r io.Reader, w io.WriteCloser) *Client {
	c := &Client{w: w, exit: func() error { return nil }, gone: make(chan struct{}), updated: make(chan struct{}), pending: map[string]*Pending{}}
	go func() {
		defer close(c.gone)
		for lines := bufio.NewReaderSize(r, 64<<10); ; {
			line, err := lines.ReadBytes('\n')
			if err != nil {
				return
			}
			c.receive(bytes.TrimSpace(line))
		}
	}()
	return c
}

func (c *Client) receive(line []byte) {
	var f frame
	err := json.Unmarshal(line, &f)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.frames = append(c.frames, line)
	switch p := c.pending[string(f.ID)]; {
	case err != nil:
	case f.Method == acp.ClientMethodSessionUpdate:
		c.updates = append(c.updates, readUpdate(f.Params))
		close(c.updated)
		c.updated = make(chan struct{})
	case f.Method != "" && f.ID != nil:
		go c.answer(f, c.answerer)
	case f.Method == "" && p != nil:
		delete(c.pending, string(f.ID))
		p.reply = f
		close(p.done)
	}
}

// OnRequest sets what answers the agent's requests, each in a goroutine of its own. It returns
// the result, or an [*acp.RequestError]. Without it every request is refused.
func (c *Client) OnRequest(answer func(method string, params json.RawMessage) any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answerer = answer
}

func (c *Client) answer(request frame, answerer func(string, json.RawMessage) any) {
	var result any = acp.NewMethodNotFound(request.Method)
	if answerer != nil {
		result = answerer(request.Method, request.Params)
	}
	reply := frame{ID: request.ID}
	if refusal, ok := result.(*acp.RequestError); ok {
		reply.Error = refusal
	} else {
		reply.Result, _ = json.Marshal(result) // without one, the agent sees an invalid reply
	}
	_ = c.send(reply, nil) // the agent may have gone meanwhile
}

func (c *Client) send(f frame, params any) (err error) {
	f.JSONRPC = "2.0"
	if params != nil {
		if f.Params, err = json.Marshal(params); err != nil {
			return err
		}
	}
	line, err := json.Marshal(f)
	if err != nil {
		return err
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	_, err = c.w.Write(append(line, '\n'))
	return err
}

// Pending is a request that has been sent.
type Pending struct {
	ID int

	sendErr    error
	done, gone chan struct{}
	reply      frame
}

// Start sends a request. Ids count from 0, as the harness's do.
func (c *Client) Start(method string, params any) *Pending {
	c.mu.Lock()
	p := &Pending{ID: c.nextID, done: make(chan struct{}), gone: c.gone}
	id := strconv.Itoa(p.ID)
	c.nextID, c.pending[id] = c.nextID+1, p
	c.mu.Unlock()
	p.sendErr = c.send(frame{ID: json.RawMessage(id), Method: method}, params)
	return p
}

// Wait decodes the reply into result, which may be nil. An error reply is an [*acp.RequestError].
func (p *Pending) Wait(ctx context.Context, result any) error {
	if p.sendErr != nil {
		return p.sendErr
	}
	select {
	case <-p.done:
	case <-p.gone:
		select {
		case <-p.done:
		default:
			return ErrGone
		}
	case <-ctx.Done():
		return ctx.Err()
	}
	if p.reply.Error != nil {
		return p.reply.Error
	}
	if result == nil {
		return nil
	}
	return json.Unmarshal(p.reply.Result, result)
}

// Call is [Client.Start] and [Pending.Wait].
func (c *Client) Call(ctx context.Context, method string, params, result any) error {
	return c.Start(method, params).Wait(ctx, result)
}

// Notify sends a notification.
func (c *Client) Notify(method string, params any) error {
	return c.send(frame{Method: method}, params)
}

// Frames returns every line received so far.
func (c *Client) Frames() []json.RawMessage {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.frames)
}

// Close ends the agent's input and waits for its output to end, and for a spawned agent's exit
// status. One that takes over ten seconds is killed. It may be called twice, and after Kill.
func (c *Client) Close() error {
	c.w.Close()
	select {
	case <-c.gone:
		return c.exit()
	case <-time.After(exitTimeout):
		c.Kill()
		return errors.New("the agent did not finish after its input ended")
	}
}

// Kill ends a spawned agent as the harness does, with no warning, and waits until it is gone.
// For any other it only ends the input.
func (c *Client) Kill() {
	if c.cmd != nil {
		_ = c.cmd.Process.Kill() // it may have exited already
		_ = c.exit()
		<-c.gone
	}
	c.w.Close()
}
