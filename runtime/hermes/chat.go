package hermes

import (
	"context"
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
)

const (
	// maxText is where Hermes cuts a chat message or a steer, in characters and without saying so.
	maxText = 65_536
	// chatIdleTimeout is three of the keepalives that Hermes writes to a quiet stream, and a margin.
	chatIdleTimeout = 100 * time.Second
)

// chat runs the turn on chat completions. The server keeps the history, commands that need approval
// are not run, and the only way to stop is to close the connection.
func (e *execution) chat(ctx context.Context) (runtime.Result, error) {
	params, err := e.chatParams()
	if err == nil && e.caps.sessions {
		_, err = e.loadHistory(ctx) // for the session's current id, and whether it shows reasoning
	}
	if err == nil {
		err = e.beforeSubmit(ctx)
	}
	if err != nil {
		return runtime.Result{}, err
	}
	details := e.startDetailReader(ctx)
	defer details.close()
	completion, err := retryWithKeepalive(ctx, e, rejectedTimeout, func() (llmapi.Completion, error) { return e.streamChat(ctx, params) })
	if _, modelFailed := errors.AsType[*llmapi.ModelError](err); !modelFailed && mayHaveArrived(err) {
		e.mayBeRunning = true
		if !errors.Is(err, errUnresponsive) && !errors.Is(err, llmapi.ErrIdle) {
			err = runtime.Failf(errors.Join(runtime.ErrInterrupted, err), "The connection to Hermes broke, so the work was interrupted. I have not repeated it.")
		}
	}
	if err != nil {
		return runtime.Result{}, err
	}
	e.finishDetails(ctx, details, true)
	return runtime.Result{Stop: completion.Stop(), Answer: strings.TrimSpace(e.text.message.String()), Usage: completion.Usage}, nil
}

// chatParams builds the request, and refuses one that Hermes would cut or reject for its size.
func (e *execution) chatParams() (openai.ChatCompletionNewParams, error) {
	params := openai.ChatCompletionNewParams{Model: e.model()}
	for _, text := range []string{e.req.Instructions, e.req.Input.Text} {
		if size := utf8.RuneCountInString(text); size > maxText {
			return params, runtime.Failf(nil, "The text is too long for this Hermes: %d characters, and the limit is %d. Send less, or upgrade Hermes.", size, maxText)
		}
	}
	if e.req.Instructions != "" {
		params.Messages = append(params.Messages, openai.SystemMessage(e.req.Instructions))
	}
	params.Messages = append(params.Messages, llmapi.UserMessage(e.req.Input))
	if size := len(encode(params)) + len(`,"stream":true`); size > maxBody {
		return params, tooLarge(size)
	}
	return params, nil
}

func (e *execution) streamChat(ctx context.Context, params openai.ChatCompletionNewParams) (llmapi.Completion, error) {
	e.liveness.markAlive()
	ctx, stop := e.liveness.watch(ctx, func(ctx context.Context) error {
		_, err := e.client.health(ctx)
		return err
	})
	defer stop()
	return llmapi.Stream(ctx, e.client.api, params, llmapi.StreamOptions{
		Idle:         max(chatIdleTimeout, e.client.timeout),
		Request:      []option.RequestOption{e.sessionKeyHeader(), option.WithHeader("X-Hermes-Session-Id", string(e.session))},
		OnNamedEvent: e.handleChatEvent,
		// Reasoning comes from the transcript, as it does for runs.
		Emit: func(event runtime.Event) {
			if text, ok := event.(runtime.Text); ok {
				e.liveness.markAlive()
				e.text.write(string(text))
			}
		},
	})
}

func (e *execution) handleChatEvent(name string, data []byte) {
	if name != eventChatProgress {
		return
	}
	e.liveness.markAlive()
	progress := decode[chatProgress](string(data))
	event := toolEvent{Tool: progress.Tool, Preview: progress.Label, CallID: progress.CallID}
	if !progress.isStart() {
		e.tools.completed(event)
		return
	}
	e.text.endMessage()
	e.tools.started(event)
	if event.CallID == "" { // the oldest servers never say that a call has ended
		e.tools.completed(toolEvent{Tool: event.Tool})
	}
}
