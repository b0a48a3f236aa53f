package acp

import (
	"cmp"
	"context"
	"errors"
	"strings"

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
	s.activeRun = id
	s.mu.Unlock()
	p.updates.send(s.dialect.activeRun(id))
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
	s.mu.Lock()
	run := s.activeRun
	s.mu.Unlock()
	if run == "" || cmp.Or(p.ExpectedRunID, run) != run {
		return rpcError(codeNotSteered, "the turn that it was meant for is not running.")
	}
	return s.dialect.steer(ctx, s, p.Prompt)
}

// steerWithText adds a user's own words to the session's running turn.
func (s *session) steerWithText(ctx context.Context, blocks []sdk.ContentBlock) error {
	texts := textsOf(blocks)
	text := strings.TrimSpace(strings.Join(texts, "\n\n"))
	_, isCommand := slash.Parse(text) // or a skill, whose text only a prompt is given
	if isCommand || text == "" || len(texts) < len(blocks) {
		return rpcError(codeNotSteered, "only plain text can be added to a running turn.")
	}
	return s.config().rt.Steer(ctx, s.id(), text)
}
