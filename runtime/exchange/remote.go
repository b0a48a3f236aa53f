package exchange

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/transport"
)

const (
	// callTimeout bounds a call that moves no file.
	callTimeout = 15 * time.Second
	// restartTime is how long a serve that cannot be reached is tried again.
	restartTime = 3 * time.Second
	// maxReply bounds a reply that is not a file.
	maxReply = 16 << 10
	// maxBusy is how many folders fit in the headers that serve accepts.
	maxBusy = 400
)

// serveError is a failure of the way to the exchange, which would meet any other file too.
type serveError string

func (e serveError) Error() string { return string(e) }

const (
	errUnreachable serveError = "the serve command at BUZZ_HERMES_SERVE_URL cannot be reached"
	errBadToken    serveError = "the serve command at BUZZ_HERMES_SERVE_URL refuses BUZZ_HERMES_FILES_TOKEN"
	errNoEndpoint  serveError = "BUZZ_HERMES_SERVE_URL does not lead to a serve command that has BUZZ_HERMES_FILES_TOKEN set"
)

// Remote is an exchange behind the [Handler] of a serve command.
type Remote struct {
	URL   string // without /files
	Token string
	// HTTP must follow no redirect.
	HTTP *http.Client
}

// Check implements [Store].
func (r Remote) Check(ctx context.Context) (string, error) {
	info, err := r.ask(ctx, http.MethodGet, "", nil)
	return info.Path, err
}

// Reserve implements [Store].
func (r Remote) Reserve(ctx context.Context, folder FolderName, file Incoming) (Info, error) {
	return r.ask(ctx, http.MethodPut, route(folder, "copy"), file.query())
}

// Stat implements [Store].
func (r Remote) Stat(ctx context.Context, folder FolderName, path string) (Info, error) {
	return r.ask(ctx, http.MethodGet, route(folder, "info"), url.Values{"path": {path}})
}

func (file Incoming) query() url.Values {
	query := url.Values{"dir": {file.Dir}, "name": {file.Name}, "size": {strconv.FormatInt(file.Size, 10)}, "keep": file.Keep}
	if len(file.Busy) <= maxBusy { // with no sender, all recent files are taken to be needed
		query.Set("sender", file.Sender)
		for _, busy := range file.Busy {
			query.Add("busy", string(busy))
		}
	}
	return query
}

// Put implements [Store].
func (r Remote) Put(ctx context.Context, folder FolderName, file Incoming, content io.Reader) (Info, error) {
	// The client may go on reading a body after the reply, so it gets a pipe and never the caller's reader.
	source := &watchedReader{Reader: content}
	body, pipe := io.Pipe()
	var sending sync.WaitGroup
	sending.Go(func() {
		defer pipe.CloseWithError(io.ErrUnexpectedEOF) // only after a panic is this the first error, which is the one that counts
		defer panics.Contain(ctx)
		_, err := CopyTo(pipe, source)
		pipe.CloseWithError(err)
	})
	info, err := readInfo(r.send(ctx, http.MethodPut, route(folder, "file"), file.query(), body))
	body.Close()
	sending.Wait()
	if err != nil && source.err != nil {
		return Info{}, source.err
	}
	return info, err
}

// Open implements [Store].
func (r Remote) Open(ctx context.Context, folder FolderName, path string) (*File, error) {
	body, err := r.send(ctx, http.MethodGet, route(folder, "file"), url.Values{"path": {path}}, nil)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return Spool(baseName(path), func(w io.Writer) error {
		source := &watchedReader{Reader: io.LimitReader(body, MaxSize+1)}
		size, err := CopyTo(w, source)
		switch {
		case source.err != nil:
			return errors.New("its transfer from the serve command broke off")
		case size > MaxSize:
			return ErrTooLarge
		}
		return err
	})
}

func route(folder FolderName, what string) string { return "/" + string(folder) + "/" + what }

// ask makes a call that moves no file.
func (r Remote) ask(ctx context.Context, method, route string, query url.Values) (Info, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	policy := retry.Policy{First: 100 * time.Millisecond, Longest: time.Second, Timeout: retry.Only(errUnreachable, restartTime)}
	return retry.Do(ctx, policy, func() (Info, error) { return readInfo(r.send(ctx, method, route, query, nil)) })
}

func readInfo(body io.ReadCloser, err error) (info Info, _ error) {
	if err != nil {
		return info, err
	}
	defer body.Close()
	if json.NewDecoder(io.LimitReader(body, maxReply)).Decode(&info) != nil || info.Path == "" {
		return info, errNoEndpoint
	}
	return info, nil
}

// send returns the body of a successful reply.
func (r Remote) send(ctx context.Context, method, route string, query url.Values, body io.Reader) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, r.URL+"/files"+route+"?"+query.Encode(), body)
	if err != nil {
		return nil, errNoEndpoint
	}
	req.Header.Set("Authorization", "Bearer "+r.Token)
	resp, err := r.HTTP.Do(req)
	switch {
	case errors.Is(err, transport.ErrPlainText):
		return nil, serveError("BUZZ_HERMES_SERVE_URL is not used, since " + transport.ErrPlainText.Error())
	case err != nil:
		return nil, errUnreachable
	case resp.StatusCode == http.StatusOK:
		return resp.Body, nil
	}
	defer resp.Body.Close()
	var reply errorReply
	_ = json.NewDecoder(io.LimitReader(resp.Body, maxReply)).Decode(&reply) // a proxy's page has no code
	switch status := resp.StatusCode; {
	case reply.Code != "":
		return nil, reply.Code
	case status == http.StatusUnauthorized:
		return nil, errBadToken
	case status == http.StatusNotFound:
		return nil, errNoEndpoint
	case status == http.StatusRequestEntityTooLarge:
		return nil, errors.New("a proxy in front of the serve command refuses a file of this size")
	case status >= http.StatusInternalServerError:
		return nil, errUnreachable
	default:
		return nil, serveError(fmt.Sprintf("BUZZ_HERMES_SERVE_URL answered with HTTP %d", status))
	}
}
