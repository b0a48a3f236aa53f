package acp

import (
	"context"
	"sync"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/acp/update"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/wait"
)

// titleDelay is when we look once more after a session's first prompt, since Hermes has a model write
// the title beside the turn. A title that comes later still is shown after the next prompt.
const titleDelay = 3 * time.Second

// shownStatus is what the client has been told of a session's title and context.
type shownStatus struct {
	mu    sync.Mutex
	title string
	fill  runtime.ContextFill
}

// forget is for a client that rebuilds its view of the session.
func (s *shownStatus) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.title, s.fill = "", runtime.ContextFill{}
}

// sendTitle tells the client the session's title, unless it has that.
func (s *session) sendTitle() {
	s.shown.mu.Lock()
	defer s.shown.mu.Unlock()
	title := s.config().inner.Title()
	s.send(titleChange(s.shown.title, title))
	s.shown.title = title
}

// sendFill is [session.sendTitle] for the context's fill. An empty context is news only after a fuller one.
func (s *session) sendFill(fill runtime.ContextFill) {
	s.shown.mu.Lock()
	defer s.shown.mu.Unlock()
	if fill.Size > 0 && fill != s.shown.fill && fill.Used+s.shown.fill.Used > 0 {
		s.send(usageUpdate(fill))
		s.shown.fill = fill
	}
}

func usageUpdate(fill runtime.ContextFill) update.Update {
	return update.FromSDK(sdk.SessionUpdate{UsageUpdate: &sdk.SessionUsageUpdate{Used: int64(fill.Used), Size: int64(fill.Size)}})
}

// refreshStatus asks the backend for the session's title and context, and sends what has changed.
func (s *session) refreshStatus(ctx context.Context) {
	s.refreshing.Lock()
	defer s.refreshing.Unlock()
	if open, _ := s.server.sessions.open.Peek(s.id()); open != s || !s.dialect.interactive() {
		return
	}
	status, err := s.config().inner.Refresh(ctx)
	if err != nil {
		s.server.options().Log.Debug("cannot read the session's title and context", "err", err)
		return
	}
	if status.Titled {
		s.sendTitle()
	}
	s.sendFill(status.Fill)
}

// watchStatus refreshes the session's status beside a prompt, which never waits for that: whenever a tool
// starts, and once more after end is called. The connection waits for the last refresh before it closes.
func (p *prompt) watchStatus() (emit func(runtime.Event), end func()) {
	s, ctx := p.session, p.session.server.conn.work
	changed := make(chan struct{}, 1)
	first := !s.watched.Swap(true)
	if first && s.config().inner.Title() != "" { // the calls of earlier prompts must be counted before this one's
		wait.Nudge(changed)
	}
	running, end := context.WithCancel(context.Background())
	s.server.conn.inFlight.Go(panics.Contained(ctx, func() {
		for running.Err() == nil {
			select {
			case <-changed:
				s.refreshStatus(ctx)
			case <-running.Done():
			}
		}
		s.refreshStatus(ctx)
		if first && wait.For(s.server.conn.reading, titleDelay) {
			s.refreshStatus(s.server.conn.reading)
		}
	}))
	return func(event runtime.Event) {
		p.updates.emit(event)
		if call, ok := event.(runtime.ToolCall); ok && call.Status == runtime.Running {
			wait.Nudge(changed)
		}
	}, end
}
