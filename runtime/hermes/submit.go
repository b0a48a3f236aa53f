package hermes

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/openai/openai-go/v3/option"
	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/provider"
)

// maxBody is the largest request that Hermes takes, history and images included.
const maxBody = 10_000_000

type runRequest struct {
	Input        any               `json:"input"` // a string, or one message of parts
	Session      runtime.SessionID `json:"session_id"`
	Instructions string            `json:"instructions,omitempty"`
	Model        string            `json:"model,omitempty"`
	Options      modelOptions      `json:"model_options,omitzero"`
	History      []message[string] `json:"conversation_history,omitempty"`
}

type modelOptions struct {
	Effort string `json:"reasoning_effort"`
}

type message[Content any] struct {
	Role    string  `json:"role"`
	Content Content `json:"content"`
}

type part struct {
	Type  string   `json:"type"`
	Text  string   `json:"text,omitempty"`
	Image imageURL `json:"image_url,omitzero"`
}

type imageURL struct {
	URL string `json:"url"`
}

func parts(in runtime.Input) []part {
	var all []part
	if in.Text != "" {
		all = append(all, part{Type: "text", Text: in.Text})
	}
	for _, image := range in.Images {
		all = append(all, part{Type: "image_url", Image: imageURL{"data:" + image.MIME + ";base64," + base64.StdEncoding.EncodeToString(image.Data)}})
	}
	return all
}

// encode is for values made of strings, which cannot fail. It does not swell markup by escaping it.
func encode(v any) []byte {
	var out bytes.Buffer
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(v)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

func tooLarge(size int) error {
	return runtime.Failf(nil, "The message is too large for Hermes: %d bytes with its attachments, and the limit is %d.", size, maxBody)
}

// model is "" for the default, whose name a newer server would pass on to its provider.
func (t *turn) model() string {
	if t.req.Model == t.caps.defaultModel {
		return ""
	}
	return t.req.Model
}

// canRepeat reports whether the request, sent twice, would still run once.
func (t *turn) canRepeat() bool { return t.caps.runs && t.caps.durableKeys && t.req.Key != "" }

// memoryScope stays the same when the session's id rotates.
func (t *turn) memoryScope() option.RequestOption {
	return option.WithHeader("X-Hermes-Session-Key", string(t.req.Session))
}

// runBody depends on nothing but the request where the server keeps history, so it can be repeated.
func (t *turn) runBody(ctx context.Context) ([]byte, error) {
	request := runRequest{Input: t.req.Input.Text, Instructions: t.req.Instructions, Model: t.model()}
	if len(t.req.Input.Images) > 0 {
		request.Input = []message[[]part]{{"user", parts(t.req.Input)}}
	}
	if t.caps.modelOptions {
		request.Options.Effort = t.req.Effort
	}
	if !t.caps.idempotency {
		rows, err := t.recall(ctx)
		if err != nil {
			return nil, err
		}
		request.History = history(rows)
	}
	request.Session = t.session
	body := encode(request)
	if len(body) > maxBody {
		request.History = shed(request.History, len(body)-maxBody)
		t.log.Warn("left the oldest turns out to fit Hermes's request limit", "session", t.session, "kept", len(request.History))
		body = encode(request)
	}
	if len(body) > maxBody {
		return nil, tooLarge(len(body))
	}
	return body, nil
}

// submit starts the run and sets t.run. It reports whether Hermes had the request already.
func (t *turn) submit(ctx context.Context) (replayed bool, err error) {
	body, err := t.runBody(ctx)
	if err != nil {
		return false, err
	}
	if err := t.submitting(ctx); err != nil {
		return false, err
	}
	reply, err := await(ctx, t, notTaken, func() (gjson.Result, error) { return t.post(ctx, body) })
	if refusal, ok := errors.AsType[*provider.StatusError](err); ok && refusal.Code == "idempotency_key_conflict" {
		return false, mayHaveStarted(err)
	} else if err != nil {
		return false, err
	}
	if t.run = runtime.RunID(reply.Get("run_id").Str); t.run == "" {
		return false, provider.ErrNotAPI
	}
	t.exposed = true
	return reply.Get("replayed").Bool(), nil
}

// submitting is the last step before anything is sent that could start work.
func (t *turn) submitting(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := t.obs.Submitting(); err != nil {
		return runtime.Failf(err, "I could not record the turn, so I did not start it: %s", runtime.Explain(err))
	}
	return nil
}

// post is not cut short by ctx, since only the reply tells which run to stop. A reply that comes
// after the grace has its run stopped in the background.
func (t *turn) post(ctx context.Context, body []byte) (gjson.Result, error) {
	type outcome struct {
		reply gjson.Result
		err   error
	}
	done := make(chan outcome)
	go func() {
		reply, err := t.deliver(context.WithoutCancel(ctx), body)
		select {
		case done <- outcome{reply, err}:
		case <-t.grace.Done():
			if err == nil && !errors.Is(context.Cause(ctx), runtime.ErrDetached) {
				_, _ = t.abandon(runtime.RunID(reply.Get("run_id").Str))
			}
		}
	}()
	o := outcome{err: mayHaveStarted(nil)}
	select {
	case o = <-done:
	case <-t.grace.Done():
	}
	t.exposed = t.exposed || errors.Is(o.err, runtime.ErrInterrupted)
	return o.reply, o.err
}

// deliver sends the request once, and again only if the reply is lost and a repeat is safe.
func (t *turn) deliver(ctx context.Context, body []byte) (gjson.Result, error) {
	headers := []option.RequestOption{t.memoryScope()}
	if t.canRepeat() {
		// Nowhere else: net/http itself repeats a POST that has this header.
		headers = append(headers, option.WithHeader("Idempotency-Key", t.req.Key))
	}
	send := func() (gjson.Result, error) { return t.call(ctx, http.MethodPost, "runs", body, headers...) }
	reply, err := send()
	if !lost(err) {
		return reply, err
	}
	if t.canRepeat() {
		reply, err = persist(ctx, func(err error) time.Duration {
			if repeatable(err) > 0 {
				return minPatience
			}
			return 0
		}, send)
	}
	if err != nil {
		// The cause is flattened, so that nobody takes it for a reason to try again.
		return reply, mayHaveStarted(errors.New(err.Error()))
	}
	return reply, nil
}
