package acp

import (
	"context"
	"crypto/rand"
	"net/url"

	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/acp/harness"
	"buzz-hermes-acp/runtime"
)

type promptParams struct {
	sessionRef
	Prompt         []sdk.ContentBlock `json:"prompt"`
	IdempotencyKey string             `json:"idempotencyKey"`
}

// turn is one session/prompt.
type turn struct {
	*job
	id      string
	request *request
	params  promptParams
	events  harness.Prompt // if it has any, they are the prompt
	message message        // otherwise this is
	// aside is set by run if another turn goes on meanwhile, whose state this one must not report.
	aside bool
	out   *stream
}

// ending is the result of a prompt in version 1.
type ending struct {
	StopReason sdk.StopReason `json:"stopReason,omitempty"`
	Meta       struct {
		Usage tokens `json:"usage"`
	} `json:"_meta,omitzero"`
}

type tokens struct {
	Input  int `json:"inputTokens"`
	Output int `json:"outputTokens"`
	Total  int `json:"totalTokens"`
}

func (s *server) prompt(r *request, p promptParams) (any, error) {
	open, err := s.find(r, p.SessionID)
	if err != nil {
		return nil, err
	}
	t := &turn{id: rand.Text(), request: r, params: p}
	blocks := p.Prompt
	if open.client.harness {
		if t.events, blocks, err = readHarnessPrompt(blocks); err != nil {
			return nil, err
		}
	}
	if len(t.events.Events) == 0 {
		if t.message, err = readMessage(blocks); err != nil {
			return nil, err
		}
	}
	_, urgent := runtime.ParseCommand(t.message.text)
	if len(t.events.Events) > 0 { // the harness repeats an event's command as the first block
		_, urgent = runtime.ParseCommand(texts(p.Prompt)[0])
	}
	if t.job, err = open.enqueue(r.ctx, urgent); err != nil {
		return nil, err
	}
	return open.client.answer(t)
}

func (s *server) cancel(_ *request, p sessionRef) (none, error) {
	if open, ok := s.sessions.open.Peek(p.SessionID); ok {
		open.cancel(open.unfinished())
	}
	return none{}, nil
}

// run waits for the turn's place, does its work, and returns when its updates have been sent.
func (t *turn) run() (ending, error) {
	t.request.release()
	s := t.session
	overtaken := t.wait()
	t.aside = len(overtaken) > 0
	if t.ctx.Err() != nil {
		return ending{StopReason: sdk.StopReasonCancelled}, nil
	}
	t.out = newStream(newNarrator(s, t.id))
	defer t.out.close()
	defer t.cancel()
	advertise := s.current().advertise
	t.out.do(func(*narrator) { advertise() })
	if !t.aside {
		t.out.send(s.client.state(sessionState{State: stateRunning}))
		defer t.offerSteering()()
	}

	res, err := guarded(func() (runtime.Result, error) {
		if len(t.events.Events) > 0 {
			return t.answerInBuzz()
		}
		return t.answerHere(overtaken)
	})
	t.reportUsage(res.Usage)
	if t.ctx.Err() != nil {
		res.Stop, err = runtime.Cancelled, nil
	}
	end := ending{StopReason: [...]sdk.StopReason{
		runtime.Completed: sdk.StopReasonEndTurn, runtime.Cancelled: sdk.StopReasonCancelled, runtime.Refused: sdk.StopReasonRefusal,
		runtime.TokenLimit: sdk.StopReasonMaxTokens, runtime.RoundLimit: sdk.StopReasonMaxTurnRequests, runtime.BadCommand: sdk.StopReasonEndTurn,
	}[res.Stop]}
	end.Meta.Usage = tokens{res.Usage.Input, res.Usage.Output, res.Usage.Input + res.Usage.Output}
	return end, err
}

// answerHere runs a prompt whose answer goes to the client and nowhere else.
func (t *turn) answerHere(overtaken []*job) (runtime.Result, error) {
	s, inner := t.session, t.session.current()
	heard := s.server.link.out.open
	if heard.Err() != nil {
		return runtime.Result{Stop: runtime.Cancelled}, nil
	}
	defer context.AfterFunc(heard, t.cancel)()
	if c, _ := runtime.ParseCommand(t.message.text); c.Name == runtime.CommandStop && len(overtaken) > 0 {
		t.out.emit(runtime.Text(runtime.StopReply(true)))
		s.cancel(overtaken) // the runtime does not know of those that are still waiting
		return runtime.Result{}, nil
	}
	input := runtime.Input{Text: t.message.text}
	if !t.urgent {
		for _, remark := range inner.remarks() {
			t.remark(remark)
		}
		input = t.input()
	}

	title, choice := inner.Title(), inner.Choice()
	res, err := inner.Prompt(t.ctx, input, runtime.Front{Emit: t.out.emit, Approve: t.approve, Detail: !s.client.harness, Tools: inner.tools})
	_, files := res.Delivery()
	for _, file := range files {
		resource := &sdk.TextResourceContents{Uri: "delivery:///" + url.PathEscape(file.Name), Text: string(file.Content)}
		t.out.do(func(n *narrator) { n.add(messageChunk, content{Type: "resource", Resource: resource}) })
	}
	t.out.send(titled(inner.Title(), title))
	if t.urgent && inner.Choice() != choice {
		t.out.send(optionList{kind{"config_option_update"}, s.choices(t.ctx).Options})
	}
	if err != nil && s.client.buzzACP {
		// This may be its opening message for a channel, and an error would fail the mention behind it.
		t.out.emit(runtime.Notice(s.server.explain(t.request.method, err).Message))
		return runtime.Result{Usage: res.Usage}, nil
	}
	return res, err
}

func (t *turn) remark(text string) { t.out.do(func(n *narrator) { n.remark(text) }) }

func (t *turn) reportUsage(used runtime.Usage) {
	if t.session.client.harness {
		t.reportTotals(used)
	} else if used.ContextSize > 0 {
		t.out.send(contextUsage{kind{"usage_update"}, used.ContextUsed, used.ContextSize})
	}
}
