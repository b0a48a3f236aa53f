package acp

import (
	"context"
	"crypto/rand"
	"encoding/json"

	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/acp/update"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/record"
)

type promptParams struct {
	sessionRef
	Prompt         []sdk.ContentBlock `json:"prompt"`
	IdempotencyKey string             `json:"idempotencyKey"`
}

// promptBody is what a prompt asks for: a [message], or [buzzEvents].
type promptBody interface {
	// isCommand reports whether it is a slash command that does not wait for a running turn.
	isCommand() bool
	answer(*prompt) (runtime.Result, error)
}

// prompt is one session/prompt request.
type prompt struct {
	id             string
	idempotencyKey string
	session        *session
	request        *request
	body           promptBody
	ticket         *ticket // its ctx is the prompt's

	// These are set by run.
	bypassed []*ticket // unfinished prompts that this one, being a command, did not wait for
	updates  *updateQueue
}

func (s *server) prompt(r *request, params promptParams) (any, error) {
	open, err := s.find(r, params.SessionID)
	if err != nil {
		return nil, err
	}
	p := &prompt{id: rand.Text(), idempotencyKey: params.IdempotencyKey, session: open, request: r}
	if p.body, err = open.dialect.parsePrompt(params.Prompt); err != nil {
		return nil, err
	}
	if p.ticket, err = open.queue.add(r.ctx, p.body.isCommand()); err != nil {
		return nil, err
	}
	if err := s.load.admit(p.ticket, len(r.params)); err != nil {
		p.ticket.leave()
		return nil, err
	}
	return open.dialect.runPrompt(p)
}

func (s *server) cancel(_ *request, p sessionRef) (empty, error) {
	if open, ok := s.sessions.peek(p.SessionID); ok {
		open.queue.cancel(open.queue.unfinished())
	}
	return empty{}, nil
}

// concurrent reports whether another prompt goes on beside this one. The session's state is then
// that other prompt's to report.
func (p *prompt) concurrent() bool { return len(p.bypassed) > 0 }

// run waits for the prompts ahead, answers this one, and returns when its updates have been sent.
func (p *prompt) run() (sdk.PromptResponse, error) {
	s, ctx := p.session, p.ticket.ctx
	p.request.release()
	p.bypassed = p.ticket.wait()
	if ctx.Err() != nil {
		return sdk.PromptResponse{StopReason: sdk.StopReasonCancelled}, nil
	}
	p.updates = newUpdateQueue(newUpdateWriter(s, p.id))
	defer p.updates.close()
	defer p.ticket.cancel()
	sendCommands := s.config().sendCommands
	p.updates.do(func(*updateWriter) { sendCommands() })
	if !p.concurrent() {
		p.updates.send(s.dialect.state(sessionState{State: stateRunning}))
		p.setActiveRun(p.id)
		defer p.setActiveRun("")
	}

	res, err := panics.Catch(func() (runtime.Result, error) { return p.body.answer(p) })
	s.dialect.reportUsage(p, res.Usage)
	if ctx.Err() != nil {
		res.Stop, err = runtime.Cancelled, nil
	}
	return promptResponse(res), err
}

func promptResponse(res runtime.Result) sdk.PromptResponse {
	response := sdk.PromptResponse{StopReason: stopReason(res.Stop)}
	input, output := int64(res.Usage.Input), int64(res.Usage.Output)
	if input+output > 0 {
		usage, _ := json.Marshal(sdk.Usage{InputTokens: input, OutputTokens: output, TotalTokens: input + output}) // numbers always encode
		response.Meta = sdk.Meta{"usage": usage}
	}
	return response
}

func stopReason(stop runtime.StopReason) sdk.StopReason {
	switch stop {
	case runtime.Cancelled:
		return sdk.StopReasonCancelled
	case runtime.Refused:
		return sdk.StopReasonRefusal
	case runtime.TokenLimit:
		return sdk.StopReasonMaxTokens
	case runtime.RoundLimit:
		return sdk.StopReasonMaxTurnRequests
	default:
		return sdk.StopReasonEndTurn
	}
}

func (m message) isCommand() bool {
	command, ok := runtime.ParseCommand(m.text)
	return ok && !command.StartsTurn()
}

// answer runs a turn whose answer goes to the client and nowhere else, so it is cancelled if the
// client can no longer be written to.
func (m message) answer(p *prompt) (runtime.Result, error) {
	s, config := p.session, p.session.config()
	writable := s.server.conn.out.open
	if writable.Err() != nil {
		return runtime.Result{Stop: runtime.Cancelled}, nil
	}
	defer context.AfterFunc(writable, p.ticket.cancel)()
	_, isCommand := runtime.ParseCommand(m.text)
	input := runtime.Input{Text: m.text}
	if !isCommand {
		for _, hint := range config.takeHints() {
			p.updates.emit(runtime.Warning(hint))
		}
		input = m.input(p)
	}

	inner := config.inner
	choice := inner.Choice()
	emit, endWatch := p.watchStatus()
	defer endWatch()
	front := runtime.Front{Name: s.frontName(), Emit: emit, Approve: p.approve, Ask: p.ask, Detail: s.dialect.interactive(), Tools: config.tools}
	front.Unattended = s.dialect.namedHarness // the prompt is a heartbeat or a channel's opening message
	if s.dialect.interactive() {
		front.Attach = (&fileSender{prompt: p, cwd: config.cwd}).send
	}
	if config.project != nil {
		front.Project = config.project
	}
	front.CancelQueued = func() bool {
		s.queue.cancel(p.bypassed)
		return p.concurrent()
	}
	res, err := inner.Prompt(p.ticket.ctx, input, front)
	p.deliver(res)
	p.updates.do(func(*updateWriter) { s.sendTitle() })
	if isCommand && inner.Choice() != choice {
		p.updates.send(optionList{update.Named("config_option_update"), s.choices(p.ticket.ctx).Options})
	}
	if err != nil {
		return s.dialect.reportFailure(p, res, err)
	}
	return res, nil
}

// frontName returns what the record calls the session's client.
func (s *session) frontName() record.Front {
	switch {
	case s.server.options().Remote:
		return record.RemoteEditor
	case s.dialect.interactive():
		return record.Editor
	default:
		return record.Harness
	}
}
