package arc402

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/textutil"
)

const (
	// callTimeout bounds one command. The daemon answers from its own database.
	callTimeout = 5 * time.Second
	// maxValue bounds one value of a reply, such as a hire. The daemon takes hires of 1 MiB, which escaping can make six times as long.
	maxValue = 8 << 20
)

// ErrNoSocket means that the daemon's socket cannot be opened: the daemon is down or elsewhere, or this user may not use it.
var ErrNoSocket = errors.New("cannot open the ARC-402 daemon's socket")

// Refusal is the daemon's no to a command, in its own words.
type Refusal string

func (r Refusal) Error() string { return fmt.Sprintf("the ARC-402 daemon answered %q", string(r)) }

// TokenFile returns the file whose reader may approve hires.
func (c *Client) TokenFile() string { return filepath.Join(c.Dir, "daemon.token") }

// SocketFile returns the daemon's socket.
func (c *Client) SocketFile() string { return filepath.Join(c.Dir, "daemon.sock") }

// token is read for each use, since the daemon makes a new one at each start.
func (c *Client) token() (string, error) {
	text, err := os.ReadFile(c.TokenFile())
	token := strings.TrimSpace(string(text))
	if err == nil && token == "" {
		err = fmt.Errorf("%s is empty", c.TokenFile())
	}
	return token, err
}

// Conn is a connection to the daemon's socket, on which each line is a JSON object. It is not safe for
// concurrent use, and is of no more use after an error other than a [Refusal].
type Conn struct {
	conn    net.Conn
	token   string
	budget  *io.LimitedReader // refilled for each value
	decoder *json.Decoder
	stop    func() bool
}

// command is a line that is sent to the daemon.
type command struct {
	Auth   string `json:"auth,omitempty"`
	Name   string `json:"command,omitempty"`
	ID     string `json:"id,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// Dial opens the socket and presents the token. The connection is closed when ctx ends.
func (c *Client) Dial(ctx context.Context) (*Conn, error) {
	token, err := c.token()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoSocket, err)
	}
	dial := c.DialSocket
	if dial == nil {
		dial = dialUnix
	}
	socket, err := dial(ctx, c.SocketFile())
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoSocket, err)
	}
	conn := &Conn{conn: socket, token: token, budget: &io.LimitedReader{R: socket}}
	conn.decoder, conn.stop = json.NewDecoder(conn.budget), context.AfterFunc(ctx, func() { _ = socket.Close() })
	if err := conn.call(command{Auth: token}, "", nil); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func dialUnix(ctx context.Context, path string) (net.Conn, error) {
	return (&net.Dialer{Timeout: callTimeout}).DialContext(ctx, "unix", path)
}

// Close ends the connection.
func (c *Conn) Close() {
	c.stop()
	_ = c.conn.Close() // nothing is buffered
}

// call sends a command. Read, unless it is nil, is called to decode one field of the reply's data.
func (c *Conn) call(cmd command, field string, read func() error) error {
	var ok, found bool
	var refusal string
	data := map[string]func() error{}
	if read != nil {
		data[field] = func() error { found = true; return read() }
	}
	err := errors.Join(c.conn.SetDeadline(time.Now().Add(callTimeout)), json.NewEncoder(c.conn).Encode(cmd))
	if err == nil {
		err = c.readObject(map[string]func() error{
			"ok":    func() error { return c.readValue(&ok) },
			"error": func() error { return c.readValue(&refusal) },
			"data":  func() error { return c.readObject(data) },
		})
	}
	switch {
	case err != nil:
		return fmt.Errorf("the ARC-402 daemon's socket gave no usable answer: %w", err)
	case !ok && refusal != "":
		return Refusal(textutil.OneLine(strings.ReplaceAll(refusal, c.token, "…"), maxField))
	case !ok, read != nil && !found:
		return errors.New("the ARC-402 daemon's socket gave an answer that is not its own")
	}
	return nil
}

// The rest reads a reply piece by piece, since a list of hires can be as long as strangers like.

func (c *Conn) readValue(v any) error {
	c.budget.N = maxValue
	return c.decoder.Decode(v)
}

func (c *Conn) readDelimiter(want json.Delim) error {
	c.budget.N = maxValue
	token, err := c.decoder.Token()
	if err == nil && token != want {
		err = fmt.Errorf("expected %q", want)
	}
	return err
}

// readObject calls the function of each key that has one, and passes over the other values.
func (c *Conn) readObject(fields map[string]func() error) error {
	return c.readBetween('{', '}', func() error {
		token, err := c.decoder.Token()
		key, _ := token.(string)
		if err != nil {
			return err
		} else if read := fields[key]; read != nil {
			return read()
		}
		return c.readValue(new(json.RawMessage))
	})
}

// readBetween calls next for each entry of an object or a list.
func (c *Conn) readBetween(opening, closing json.Delim, next func() error) error {
	if err := c.readDelimiter(opening); err != nil {
		return err
	}
	for c.budget.N = maxValue; c.decoder.More(); c.budget.N = maxValue {
		if err := next(); err != nil {
			return err
		}
	}
	return c.readDelimiter(closing)
}
