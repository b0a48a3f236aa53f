package hermestest

import (
	"net/http"
	"slices"
	"time"
)

// Run is what the server knows of one turn.
type Run struct {
	ID, Session  string
	Input        string
	Instructions string
	Model        string // as requested; "" if left out
	Effort       string
	History      []Message // as sent by the client
	Status       string    // as the API spells it, or "lost" once a restart has erased the run
	Followed     bool      // a client has opened its event stream
	Stopped      bool      // a client asked it to stop
	Crashed      bool      // the server's process ended during it
	Asked        int       // how many approvals and questions it has waited on
	Choices      []string  // the answer that each approval got, in order; a timeout adds none
	Steers       []string
}

// Runs returns every run so far, oldest first.
func (s *Server) Runs() []Run {
	s.mu.Lock()
	defer s.mu.Unlock()
	runs := make([]Run, len(s.runs))
	for i, r := range s.runs {
		runs[i] = r.Run
	}
	return runs
}

// Prompts returns what the script has been asked so far.
func (s *Server) Prompts() []Prompt { return snapshot(s, &s.prompts) }

// Requests returns every request so far, including those that met a fault.
func (s *Server) Requests() []Request { return snapshot(s, &s.requests) }

// Executed returns the commands that the terminal tool would have run.
func (s *Server) Executed() []string { return snapshot(s, &s.executed) }

func snapshot[T any](s *Server, list *[]T) []T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(*list)
}

// SetFault lets choose pick a fault for each later request; nil ends that. It is called concurrently.
func (s *Server) SetFault(choose func(*http.Request) Fault) { s.locked(func() { s.fault = choose }) }

// SetStopDelay makes runs carry on for d after they are asked to stop.
func (s *Server) SetStopDelay(d time.Duration) { s.locked(func() { s.stopDelay = d }) }

// ExpireRequests makes the approvals and questions that wait now time out, whatever [Options.ApprovalTimeout] is.
// Hermes's timeout is a whole number of seconds, so each does so as its current second ends.
func (s *Server) ExpireRequests() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.runs {
		for _, p := range r.waiting {
			p.expired.Store(true)
		}
	}
}

// CutAfter breaks every stream opened from now on once it has carried n events; 0 ends that.
func (s *Server) CutAfter(n int) { s.locked(func() { s.cutAfter = n }) }

// CutStreams breaks the streams that are open now. Their runs carry on.
func (s *Server) CutStreams() { s.setStreamState(cut) }

// FreezeStreams leaves the streams that are open now connected, but silent for ever.
func (s *Server) FreezeStreams() { s.setStreamState(frozen) }

func (s *Server) setStreamState(how streamState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.runs {
		for _, reader := range r.readers {
			reader.state = how
		}
		r.wake()
	}
}

// Rotate moves a session's transcript to a new id, as compression can, and returns that id.
func (s *Server) Rotate(id string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, next := s.sessions.resolve(id), s.sessions.newID("rotated_")
	for _, r := range s.sessions.session(old).rows {
		s.sessions.record(next, r)
	}
	s.sessions.session(old).next = next
	if s.gen == Durable {
		s.sessions.record(next, row{Role: "user", DisplayKind: "hidden"}) // the summary
		continued := s.sessions.session(next)
		continued.ancestors, continued.copied = s.sessions.session(old).lineage(), len(continued.rows)-1
	}
	return next
}

// BeginCall records a tool call in a session, as Hermes does before it makes the call, and returns
// the function that records its result. A session whose id begins with "cron_" is a job's.
func (s *Server) BeginCall(session string, call Call) (finish func()) {
	var id string
	s.locked(func() { id = s.sessions.recordCall(session, call) })
	return func() {
		s.locked(func() { s.sessions.record(session, row{Role: "tool", ToolCallID: id, Content: "{}"}) })
	}
}
