package acp

import (
	"cmp"
	"context"
	"errors"

	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/slash"
)

type steerParams struct {
	promptParams
	ExpectedRunID string `json:"expectedRunId"`
}

type steerResult struct {
	Outcome string `json:"outcome"`
}

// setActiveRun records and announces which prompt of the session can be steered; "" is none.
func (p *prompt) setActiveRun(id string) {
	s := p.session
	s.mu.Lock()
	s.active = nil
	if id != "" {
		s.active = p
	}
	s.mu.Unlock()
	p.updates.send(s.dialect.activeRun(id))
}

// activePrompt returns the prompt that can be steered, or nil.
func (s *session) activePrompt() *prompt {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.active
}

// steer adds a message to the running prompt. Whatever goes wrong, the run is left alone and the
// client is told to send the message again as a prompt.
func (s *server) steer(r *request, p steerParams) (steerResult, error) {
	open, err := s.find(r, p.SessionID)
	if err == nil {
		r.releaseSoon()
		err = open.steer(r.ctx, p)
	}
	if errors.Is(err, runtime.ErrCannotSteer) { // usual enough to be kept out of the error log
		err = rpcError(codeNotSteered, "%v.", runtime.ErrCannotSteer)
	}
	if err != nil {
		return steerResult{}, rpcError(codeNotSteered, "Send this as a prompt of its own: %s", s.toRPCError(r.method, err).Message)
	}
	return steerResult{"injected"}, nil
}

func (s *session) steer(ctx context.Context, p steerParams) error {
	if active := s.activePrompt(); active == nil || cmp.Or(p.ExpectedRunID, active.id) != active.id {
		return rpcError(codeNotSteered, "the turn that it was meant for is not running.")
	}
	return s.dialect.steer(ctx, s, p.Prompt)
}

// steerWithMessage adds a user's own message, with its attachments, to the session's running prompt.
func (s *session) steerWithMessage(ctx context.Context, blocks []sdk.ContentBlock) error {
	m, err := parseMessage(blocks)
	if err != nil {
		return err
	}
	p := s.activePrompt()
	if p == nil {
		return runtime.ErrCannotSteer
	}
	if _, isCommand := slash.Parse(m.text); isCommand { // or a skill, whose text only a prompt is given
		return rpcError(codeNotSteered, "only plain text and attachments can be added to a running turn.")
	}
	return s.config().inner.Steer(ctx, m.input(p))
}
