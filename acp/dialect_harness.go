package acp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	sdk "github.com/coder/acp-go-sdk"
	lru "github.com/hashicorp/golang-lru/v2"

	"buzz-hermes-acp/acp/harness"
	"buzz-hermes-acp/acp/update"
	"buzz-hermes-acp/runtime"
)

// maxPersonas allows for a persona that differs from channel to channel.
const maxPersonas = 256

// harnessRole is the role of buzz-acp. A prompt that holds Buzz events is answered in Buzz, and any
// other, such as a heartbeat, as an editor's would be.
type harnessRole struct {
	named    bool // see [dialect].namedHarness
	personas *lru.Cache[string, string]
}

// harnessSession is what the harness's role remembers about one session.
type harnessSession struct {
	mu      sync.Mutex
	persona string // from the last prompt that had one, for a harness that sends it only once
	total   runtime.Usage
}

func newHarnessRole(named bool) harnessRole {
	return harnessRole{named: named, personas: newCache[string, string](maxPersonas)}
}

// restrict turns off two things. Settings are not reloaded, since the harness's processes share
// work and must agree on where it runs. Its MCP server is not started, since that is given the
// signing key.
func (harnessRole) restrict(opts Options) Options {
	opts.Reload, opts.StartMCP = nil, nil
	return opts
}

func (harnessRole) connected(opts *Options) {
	if opts.OnHarness != nil {
		opts.OnHarness()
	}
}

// checkAuth never fails, since nobody is there to log in. A missing key shows when a turn runs.
func (harnessRole) checkAuth(context.Context, *Options) error { return nil }

func (h harnessRole) instructions(systemPrompt string) string {
	return h.intern(harness.Persona(systemPrompt))
}

// intern returns one shared string for equal personas, so that many sessions cost little memory.
func (h harnessRole) intern(persona string) string {
	shared, ok := h.personas.Get(persona)
	if !ok {
		shared = strings.Clone(persona) // it may be a small part of a long prompt
		h.personas.Add(shared, shared)
	}
	return shared
}

// storesSessions is false, since the harness opens sessions freely and the conversation is the thread.
func (harnessRole) storesSessions() bool { return false }

func (harnessRole) interactive() bool { return false }

func (h harnessRole) parsePrompt(blocks []sdk.ContentBlock) (promptBody, error) {
	texts := textsOf(blocks)
	parsed, err := harness.Parse(texts)
	if err != nil {
		return nil, rpcError(codeInvalidParams, "Nothing was run: %v.", err)
	}
	if len(parsed.Events) > 0 {
		// If an event is a slash command, the harness repeats the command as the first block.
		command, ok := runtime.ParseCommand(texts[0])
		return buzzEvents{role: h, parsed: parsed, command: ok && !command.StartsTurn()}, nil
	}
	text := parsed.Text
	if parsed.Persona != "" {
		text = parsed.Persona + "\n\n" + text
	}
	attached := slices.DeleteFunc(slices.Clone(blocks), func(b sdk.ContentBlock) bool { return b.Text != nil })
	return parseMessage(append([]sdk.ContentBlock{sdk.TextBlock(text)}, attached...))
}

// buzzEvents is a prompt that holds Buzz events.
type buzzEvents struct {
	role    harnessRole
	parsed  harness.Prompt
	command bool
}

func (b buzzEvents) isCommand() bool { return b.command }

// answer continues if the client's output fails, since the answer goes to the relay.
func (b buzzEvents) answer(p *prompt) (runtime.Result, error) {
	s := p.session
	return s.server.options().Buzz.Answer(p.ticket.ctx, b.role.buzzRequest(s, b.parsed), p.updates.emit)
}

func (h harnessRole) buzzRequest(s *session, parsed harness.Prompt) BuzzRequest {
	config, state := s.config(), &s.harness
	state.mu.Lock()
	defer state.mu.Unlock()
	state.persona = cmp.Or(h.intern(parsed.Persona), state.persona)
	parsed.Persona = cmp.Or(state.persona, config.inner.Instructions())
	request := BuzzRequest{Prompt: parsed, Choice: config.inner.Choice()}
	if h.named {
		request.HarnessGone = s.server.conn.reading.Done()
	}
	return request
}

// steer takes plain text only from a client that may be a script. From buzz-acp itself, text that
// is not an event is in a layout that we cannot read.
func (h harnessRole) steer(ctx context.Context, s *session, blocks []sdk.ContentBlock) error {
	parsed, err := harness.ParseSteer(textsOf(blocks))
	switch {
	case err == nil:
		return s.server.options().Buzz.Steer(ctx, h.buzzRequest(s, parsed))
	case h.named:
		return rpcError(codeNotSteered, "%v.", err)
	default:
		return s.steerWithMessage(ctx, blocks)
	}
}

// activeRun is for an older harness, which steers only a run whose id it has been given.
func (harnessRole) activeRun(id string) update.Update {
	value := "null"
	if id != "" {
		value = strconv.Quote(id)
	}
	meta := sdk.Meta{"goose": fmt.Appendf(nil, `{"activeRunId":%s}`, value)}
	return update.SessionInfo(sdk.SessionSessionInfoUpdate{Meta: sdk.PatchSet(meta)})
}

// reportUsage sends the session's running totals, in the only form that the harness counts.
func (harnessRole) reportUsage(p *prompt, used runtime.Usage) {
	if used.Input+used.Output == 0 {
		return
	}
	state := &p.session.harness
	state.mu.Lock()
	state.total = state.total.Plus(used)
	totals := struct {
		update.Header
		Input  int `json:"accumulatedInputTokens"`
		Output int `json:"accumulatedOutputTokens"`
	}{update.Named("usage_update"), state.total.Input, state.total.Output}
	state.mu.Unlock()
	p.updates.do(func(*updateWriter) { p.session.sendAs("_goose/unstable/session/update", totals) })
}
