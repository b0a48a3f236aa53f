package hermes

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/textutil"
	"buzz-hermes-acp/runtime/wait"
)

// What the model is told in place of a person's answer.
const (
	noAnswer    = "Nobody can answer while you are working. If you need to know, end your turn with the question."
	noAnswerYet = "Nobody answered in time. Go on only if that is safe without an answer, and otherwise end your turn with the question."
)

const (
	// maxQuestionWait bounds the wait for an answer, during which a turn holds a worker. Hermes may have no limit.
	maxQuestionWait = time.Hour
	// maxAnswer leaves room for escapes within the 16,384 characters that Hermes takes.
	maxAnswer = 16_000
	// maxChoices is more than the four that Hermes allows its model.
	maxChoices = 20
	// answerPause is the time between two attempts to reach Hermes with an answer.
	answerPause = time.Second
)

// questions has the model's questions for which a run may be waiting, and puts them to the front end.
type questions struct {
	run    *approvalRun
	asking semaphore // one at a time

	mu       sync.Mutex
	withdraw map[string]context.CancelCauseFunc // by the question's id
}

// open records a question, and returns the function that asks it and sees that Hermes gets an answer.
func (qs *questions) open(request inputRequest) (ask func()) {
	ctx, withdraw := context.WithCancelCause(qs.run.ctx)
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.withdraw[request.id()] = withdraw
	timeout := maxQuestionWait
	if request.Timeout > 0 {
		timeout = time.Duration(min(request.Timeout, timeout.Seconds()) * float64(time.Second))
	}
	deadline := time.Now().Add(timeout)
	return func() {
		defer withdraw(nil)
		qs.asking.acquire()
		defer qs.asking.release()
		qs.ask(ctx, request, deadline)
	}
}

// drop withdraws the questions whose ids match.
func (qs *questions) drop(cause error, match func(id string) bool) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for id, withdraw := range qs.withdraw {
		if match(id) {
			withdraw(cause)
			delete(qs.withdraw, id)
		}
	}
}

// keepOnly withdraws the questions that a status does not list.
func (qs *questions) keepOnly(listed []inputRequest) {
	qs.drop(errMovedOn, func(id string) bool {
		return !slices.ContainsFunc(listed, func(r inputRequest) bool { return r.id() == id })
	})
}

func (qs *questions) ask(ctx context.Context, request inputRequest, deadline time.Time) {
	asking, cancel := context.WithDeadlineCause(ctx, deadline, errExpired)
	defer cancel()
	answered := false
	if person, ok := qs.run.obs.(runtime.Questioner); ok && asking.Err() == nil {
		person.Ask(asking, runtime.Question{
			ID: request.id(), Text: request.Question, Choices: request.Choices[:min(len(request.Choices), maxChoices)],
			Multiple: request.MultiSelect && len(request.Choices) > 0, Deadline: deadline,
			Answer: func(reply runtime.Reply) error {
				answered = true
				return qs.send(ctx, request, encodeReply(request, reply))
			},
		})
	}
	if answered || ctx.Err() != nil {
		return
	}
	var reply runtime.Reply
	if asking.Err() == nil {
		reply = runtime.Reply{noAnswer}
	}
	_ = qs.send(ctx, request, encodeReply(request, reply)) // nobody is there to be told
}

// encodeReply writes a reply as Hermes reads it. Where several choices may be taken that is a JSON
// list, since Hermes would split any other text at its commas.
func encodeReply(request inputRequest, reply runtime.Reply) string {
	if len(reply) == 0 {
		reply = runtime.Reply{noAnswerYet}
	}
	if !request.MultiSelect {
		return textutil.Shorten(reply[0], maxAnswer)
	}
	list := make([]string, len(reply))
	for i, text := range reply {
		list[i] = textutil.Shorten(text, maxAnswer/2/len(reply))
	}
	return string(encode(list))
}

// send posts an answer, and tries again for as long as Hermes is out of reach and may be waiting.
func (qs *questions) send(ctx context.Context, request inputRequest, text string) error {
	for {
		_, err := qs.run.send(ctx, "clarify", answerRequest{ID: request.id(), Generation: request.Generation, Text: text})
		if requestIsGone(err) {
			return err
		}
		qs.run.client.log.Warn("could not answer the model's question", "run", qs.run.run, "err", err)
		status := llmapi.Status(err)
		refused := status >= http.StatusBadRequest && status < http.StatusInternalServerError && status != http.StatusTooManyRequests
		if refused || !wait.For(ctx, answerPause) {
			return errors.Join(err, context.Cause(ctx))
		}
	}
}
