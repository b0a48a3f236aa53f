package tools

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/jsonlimit"
)

const (
	// maxServerLine is room for a result with a few screenshots.
	maxServerLine = 16 << 20
	// maxServerRequests bounds a server's own requests that await our answer. We offer it nothing but ping.
	maxServerRequests = 64
)

// serverLimits allow a result with far more rows than a model could be shown.
var serverLimits = jsonlimit.Limits{Bytes: maxServerLine, Entries: 50_000, Values: 200_000, BytesPerObject: 32}

// pipes are a server's stdin and stdout. They stand in for [mcp.CommandTransport], which would
// decode a message before we could measure it.
type pipes struct {
	child      *child
	stdin      io.WriteCloser
	stdout     *bufio.Scanner
	rest       []byte // of the line that is being read
	unanswered atomic.Int32
}

// launch starts the server's process.
func (c *child) launch() (mcp.Transport, error) {
	stdout, outErr := c.cmd.StdoutPipe()
	stdin, inErr := c.cmd.StdinPipe()
	if err := errors.Join(outErr, inErr); err != nil {
		return nil, err
	}
	p := &pipes{child: c, stdin: stdin, stdout: bufio.NewScanner(stdout)}
	p.stdout.Buffer(nil, maxServerLine)
	return &mcp.IOTransport{Reader: io.NopCloser(p), Writer: p, MaxLineLength: -1}, c.cmd.Start()
}

func (p *pipes) Read(into []byte) (n int, err error) {
	for len(p.rest) == 0 && err == nil {
		p.rest, err = p.nextLine()
	}
	n = copy(into, p.rest)
	p.rest = p.rest[n:]
	return n, err
}

// nextLine returns the server's next message, or nothing for one that we ignore. An answer that is
// past a limit becomes an error, which fails that one call.
func (p *pipes) nextLine() ([]byte, error) {
	if !p.stdout.Scan() {
		if errors.Is(p.stdout.Err(), bufio.ErrTooLong) {
			return nil, fmt.Errorf("it sent a message of more than the limit of %d bytes", maxServerLine)
		}
		return nil, cmp.Or(p.stdout.Err(), io.EOF)
	}
	line := bytes.TrimSpace(p.stdout.Bytes())
	if len(line) == 0 {
		return nil, nil
	}
	if line[0] != '{' || !json.Valid(line) {
		return nil, errors.New("it sent a line that is not one JSON object")
	}
	id, isRequest := gjson.GetBytes(line, "id"), gjson.GetBytes(line, "method").Exists()
	excess := serverLimits.Check(line)
	switch {
	case !id.Exists(), isRequest && excess != nil: // we act on no notification
		return nil, nil
	case excess != nil:
		const refusal = `{"jsonrpc":"2.0","id":%d,"error":{"code":%d,"message":"its answer has %v"}}` + "\n"
		return fmt.Appendf(nil, refusal, id.Int(), jsonrpc.CodeInternalError, excess), nil
	case isRequest:
		waiting := p.unanswered.Add(1)
		if waiting > maxServerRequests {
			return nil, fmt.Errorf("it sent more than the limit of %d requests at once", maxServerRequests)
		}
	}
	return append(line, '\n'), nil
}

// Write sends one whole message.
func (p *pipes) Write(message []byte) (int, error) {
	if !gjson.GetBytes(message, "method").Exists() {
		p.unanswered.Add(-1)
	}
	return p.stdin.Write(message)
}

// Close ends the server's input, then signals it, then kills it, and returns once it has exited.
func (p *pipes) Close() error {
	cmd := p.child.cmd
	defer time.AfterFunc(stopGrace, func() { _ = cmd.Process.Signal(syscall.SIGTERM) }).Stop()
	defer time.AfterFunc(2*stopGrace, p.child.kill).Stop()
	return errors.Join(p.stdin.Close(), cmd.Wait())
}
