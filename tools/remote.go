package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/tidwall/gjson"
)

// maxReply is many times the longest result of a tool.
const maxReply = 4 << 20

// brokeOff keeps a model from posting a message twice.
const brokeOff = "the reply broke off, so the call may or may not have taken effect: %w"

// Remote is a [Handler] in another process, which need not be running yet.
type Remote struct {
	URL, Token string
	HTTP       *http.Client
}

// Forwarding returns tools that look like the given ones, and pass each call to the tool of the same name there.
func (r Remote) Forwarding(shown []*Tool) (forwarded []*Tool) {
	for _, t := range shown {
		forwarded = append(forwarded, t.ForwardedTo(func(ctx context.Context, args json.RawMessage) (string, error) {
			return r.call(ctx, t.name, args)
		}))
	}
	return forwarded
}

// call needs no session, since a Handler is stateless. It returns a refusal as the text that it is.
func (r Remote) call(ctx context.Context, name string, args json.RawMessage) (string, error) {
	body := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, name, args)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, r.URL, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	req.Header = http.Header{
		"Authorization": {"Bearer " + r.Token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
	}
	res, err := r.HTTP.Do(req)
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return "", fmt.Errorf("the program that has this tool does not answer, and may be restarting: %w", err)
	} else if err != nil {
		return "", fmt.Errorf(brokeOff, err)
	}
	defer res.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(res.Body, maxReply))
	text, problem := gjson.GetBytes(reply, "result.content.0.text"), gjson.GetBytes(reply, "error.message")
	switch {
	case err != nil:
		return "", fmt.Errorf(brokeOff, err)
	case text.Exists():
		return text.Str, nil
	case problem.Exists():
		return "", fmt.Errorf("%s: %s", r.URL, problem.Str)
	case res.StatusCode >= http.StatusInternalServerError:
		return "", fmt.Errorf("%s answered %s; the agent may be stopped or restarting", r.URL, res.Status)
	}
	return "", fmt.Errorf("%s answered %s; the agent's owner can run init again to mend that", r.URL, res.Status)
}
