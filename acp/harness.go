package acp

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/acp/harness"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz"
)

// readHarnessPrompt returns a prompt's events or, if it has none, the blocks to run in their place.
func readHarnessPrompt(blocks []sdk.ContentBlock) (harness.Prompt, []sdk.ContentBlock, error) {
	p, err := harness.Parse(texts(blocks))
	if err != nil {
		return p, nil, refuse(codeInvalidParams, "Nothing was run, because %v.", err)
	}
	text := p.Text
	if p.Persona != "" {
		text = p.Persona + "\n\n" + text
	}
	attached := slices.DeleteFunc(slices.Clone(blocks), func(b sdk.ContentBlock) bool { return b.Text != nil })
	return p, append([]sdk.ContentBlock{sdk.TextBlock(text)}, attached...), nil
}

func texts(blocks []sdk.ContentBlock) (all []string) {
	for _, b := range blocks {
		if b.Text != nil {
			all = append(all, b.Text.Text)
		}
	}
	return all
}

func (s *session) batch(p harness.Prompt) buzz.Batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.persona = cmp.Or(s.server.sessions.share(p.Persona), s.persona)
	return buzz.Batch{
		Events: p.Events, Continued: p.Continued, Superseded: p.Superseded, Unconfirmed: p.Unconfirmed, Names: p.Names,
		Channel: map[harness.Scope]buzz.ChannelType{harness.ScopeChannel: buzz.SharedChannel, harness.ScopeDM: buzz.DirectChannel}[p.Scope],
		Persona: cmp.Or(s.persona, s.setup.Instructions()), Choice: s.setup.Choice(),
	}
}

// answerInBuzz goes on if the output fails, since that is not where its answer goes.
func (t *turn) answerInBuzz() (runtime.Result, error) {
	teammate, err := t.session.server.options().Teammate()
	if err != nil {
		return runtime.Result{}, runtime.Failf(nil, "I cannot answer in Buzz: %s", runtime.Explain(err))
	}
	return teammate.Handle(t.ctx, t.session.batch(t.events), t.out.emit)
}

// reportTotals sends the session's running totals, in the only form that the harness counts.
func (t *turn) reportTotals(used runtime.Usage) {
	if used.Input+used.Output == 0 {
		return
	}
	s := t.session
	s.mu.Lock()
	s.used.Input, s.used.Output = s.used.Input+used.Input, s.used.Output+used.Output
	totals := struct {
		kind
		Input  int `json:"accumulatedInputTokens"`
		Output int `json:"accumulatedOutputTokens"`
	}{kind{"usage_update"}, s.used.Input, s.used.Output}
	s.mu.Unlock()
	t.out.do(func(*narrator) { s.sendAs("_goose/unstable/session/update", totals) })
}

// offerSteering gives an older harness the id that it needs to steer, until withdraw is called.
func (t *turn) offerSteering() (withdraw func()) {
	s := t.session
	publish := func(run string, spelled json.RawMessage) {
		s.mu.Lock()
		s.activeRun = run
		s.mu.Unlock()
		if s.client.harness {
			t.out.send(sessionInfo{kind: kind{"session_info_update"}, Meta: sdk.Meta{"goose": fmt.Appendf(nil, `{"activeRunId":%s}`, spelled)}})
		}
	}
	publish(t.id, fmt.Appendf(nil, "%q", t.id))
	return func() { publish("", []byte("null")) }
}

type steerParams struct {
	promptParams
	ExpectedRunID string `json:"expectedRunId"`
}

type steered struct {
	Outcome string `json:"outcome"`
}

// steer adds a message to the running prompt. Whatever goes wrong, the run is left alone and the
// client is told to send the message again as a prompt.
func (s *server) steer(r *request, p steerParams) (steered, error) {
	open, err := s.find(r, p.SessionID)
	if err == nil {
		r.yield()
		err = open.steer(r, p)
	}
	if err != nil {
		return steered{}, refuse(codeNotSteered, "Send this as a prompt of its own: %s", s.explain(r.method, err).Message)
	}
	return steered{"injected"}, nil
}

func (s *session) steer(r *request, p steerParams) error {
	s.mu.Lock()
	run := s.activeRun
	s.mu.Unlock()
	if run == "" || cmp.Or(p.ExpectedRunID, run) != run {
		return refuse(codeNotSteered, "the turn that it was meant for is not running.")
	}
	blocks := texts(p.Prompt)
	if s.client.harness {
		event, err := harness.ParseSteer(blocks)
		if err == nil {
			teammate, err := s.server.options().Teammate()
			if err != nil {
				return err
			}
			return notSteered(teammate.Steer(r.ctx, s.batch(event)))
		} else if s.client.buzzACP {
			return refuse(codeNotSteered, "%v.", err)
		}
	}
	text := strings.TrimSpace(strings.Join(blocks, "\n\n"))
	if _, command := runtime.ParseCommand(text); command || text == "" || len(blocks) < len(p.Prompt) {
		return refuse(codeNotSteered, "only plain text can be added to a running turn.")
	}
	return notSteered(s.current().rt.Steer(r.ctx, s.ref().SessionID, text))
}

// notSteered keeps the usual refusal out of the error log.
func notSteered(err error) error {
	if errors.Is(err, runtime.ErrCannotSteer) {
		return refuse(codeNotSteered, "%v.", runtime.ErrCannotSteer)
	}
	return err
}
