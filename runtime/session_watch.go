package runtime

import "buzz-hermes-acp/runtime/wait"

// StatusWatch knows when, during one prompt, [Session.Refresh] must be called to keep track of the context's fill.
type StatusWatch struct{ due chan struct{} }

// WatchStatus begins the watch of a prompt. Set catchUp unless the session was refreshed after its last prompt,
// since the calls of earlier prompts must be counted before this one's.
func (s *Session) WatchStatus(catchUp bool) StatusWatch {
	w := StatusWatch{due: make(chan struct{}, 1)}
	if catchUp && s.Title() != "" { // without a title it has had no prompt
		wait.Nudge(w.due)
	}
	return w
}

// Emit returns a [Front.Emit] that passes each event on to emit.
func (w StatusWatch) Emit(emit func(Event)) func(Event) {
	return func(event Event) {
		emit(event)
		if call, ok := event.(ToolCall); ok && call.Status == Running {
			wait.Nudge(w.due)
		}
	}
}

// Run calls refresh whenever that is due, until ended is closed. The caller refreshes once more after the prompt.
func (w StatusWatch) Run(ended <-chan struct{}, refresh func()) {
	for {
		select {
		case <-w.due:
			refresh()
		case <-ended:
			return
		}
	}
}
