package hermes

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/openai/openai-go/v3/option"
	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/provider"
)

const (
	// maxText is where Hermes cuts a chat message or a steer, in characters and without saying so.
	maxText = 65_536
	// chatIdle is three of the keepalives that Hermes writes to a quiet stream, and a margin.
	chatIdle = 100 * time.Second
)

type chatRequest struct {
	Model    string         `json:"model,omitempty"`
	Messages []message[any] `json:"messages"` // content is a string, or parts
}

// chat carries a turn over chat completions. The server keeps the history, commands that need
// approval are not run, and the only way to stop is to hang up.
func (t *turn) chat(ctx context.Context) (runtime.Result, error) {
	body, err := t.chatBody()
	if err == nil && t.caps.sessions {
		_, err = t.recall(ctx)
	}
	if err == nil {
		err = t.submitting(ctx)
	}
	if err != nil {
		return runtime.Result{}, err
	}
	details := t.startDetail(ctx)
	defer details.close()
	whole, err := await(ctx, t, notTaken, func() (provider.Completion, error) { return t.complete(ctx, body) })
	if _, failed := errors.AsType[*provider.ModelError](err); !failed && lost(err) {
		t.exposed = true
		if !errors.Is(err, errSilent) && !errors.Is(err, provider.ErrIdle) {
			err = runtime.Failf(errors.Join(runtime.ErrInterrupted, err), "The connection to Hermes broke, so the work was interrupted. I have not repeated it.")
		}
	}
	if err != nil {
		return runtime.Result{}, err
	}
	details.finish(ctx, true)
	return runtime.Result{Stop: whole.Stop(), Answer: strings.TrimSpace(t.speech.message.String()), Usage: whole.Usage}, nil
}

func (t *turn) chatBody() ([]byte, error) {
	in, request := t.req.Input, chatRequest{Model: t.model()}
	for _, text := range []string{t.req.Instructions, in.Text} {
		if size := utf8.RuneCountInString(text); size > maxText {
			return nil, runtime.Failf(nil, "The text is too long for this Hermes: %d characters, and the limit is %d. Send less, or upgrade Hermes.", size, maxText)
		}
	}
	if t.req.Instructions != "" {
		request.Messages = append(request.Messages, message[any]{"system", t.req.Instructions})
	}
	user := message[any]{"user", in.Text}
	if len(in.Images) > 0 {
		user.Content = parts(in)
	}
	request.Messages = append(request.Messages, user)
	body := encode(request)
	if size := len(body) + len(`,"stream":true`); size > maxBody {
		return nil, tooLarge(size)
	}
	return body, nil
}

func (t *turn) complete(ctx context.Context, body []byte) (provider.Completion, error) {
	t.life.beat()
	ctx, stop := t.watch(ctx, func(ctx context.Context) error {
		_, err := t.health(ctx)
		return err
	})
	defer stop()
	return provider.Stream(ctx, t.client, body, provider.StreamOptions{
		Idle:    max(chatIdle, t.patience),
		Request: []option.RequestOption{t.memoryScope(), option.WithHeader("X-Hermes-Session-Id", string(t.session))},
		Foreign: t.progress,
		// Reasoning comes from the transcript, as it does for runs.
		Emit: func(e runtime.Event) {
			if text, ok := e.(runtime.Text); ok {
				t.life.beat()
				t.speech.say(string(text))
			}
		},
	})
}

func (t *turn) progress(event string, data []byte) {
	if event != "hermes.tool.progress" {
		return
	}
	t.life.beat()
	field := gjson.ParseBytes(data).Get
	e := toolEvent{tool: field("tool").Str, preview: field("label").Str, id: field("toolCallId").Str}
	if cmp.Or(field("status").Str, "running") != "running" {
		t.tools.completed(e)
		return
	}
	t.speech.pause()
	t.tools.started(e)
	if e.id == "" { // the oldest servers never say that a call has ended
		t.tools.completed(toolEvent{tool: e.tool})
	}
}
