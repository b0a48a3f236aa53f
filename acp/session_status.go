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

const (
	// titleDelay is when we look once more after a session's first prompt, since Hermes has a model write
	// the title beside the turn. A title that comes later still is shown after the next prompt.
	titleDelay = 3 * time.Second
	// meterWait is how long the end of a prompt waits for the context's fill, for a client that would
	// otherwise show the one before. The answer's text has been sent by then.
	meterWait = 200 * time.Millisecond
)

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
	if open, _ := s.server.sessions.peek(s.id()); open != s || !s.dialect.interactive() {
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

// watchStatus refreshes the session's status beside a prompt: whenever emit is given the start of a
// tool, and once more after end is called. The connection waits for that last refresh before it closes.
func (p *prompt) watchStatus() (emit func(runtime.Event), end func()) {
	s, conn := p.session, p.session.server.conn
	ended, refreshed := make(chan struct{}), make(chan struct{})
	first := !s.watched.Swap(true)
	watch := s.config().inner.WatchStatus(first)
	conn.inFlight.Go(panics.Contained(conn.work, func() {
		watch.Run(ended, func() { s.refreshStatus(conn.work) })
		s.refreshStatus(conn.work)
		close(refreshed)
		if first && wait.For(conn.reading, titleDelay) {
			s.refreshStatus(conn.reading)
		}
	}))
	return watch.Emit(p.updates.emit), func() {
		close(ended)
		if s.dialect.readsMeterAtEnd && p.ticket.ctx.Err() == nil {
			select {
			case <-refreshed:
			case <-time.After(meterWait):
			}
		}
	}
}
