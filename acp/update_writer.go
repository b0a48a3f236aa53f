package acp

import (
	"slices"

	"buzz-hermes-acp/acp/update"
	"buzz-hermes-acp/runtime"
)

// updateWriter sends a client the updates of one prompt, or of one replay. Each of its methods returns
// once the client has been sent them. It is for one goroutine.
type updateWriter struct {
	update.Writer
	session *session

	ended map[string]bool    // the ids of the calls whose end the client has been sent
	held  []runtime.ToolCall // calls that have ended, and whose results are still to come
}

func newUpdateWriter(s *session, idPrefix string) *updateWriter {
	w := &updateWriter{session: s, ended: map[string]bool{}}
	w.Writer = update.Writer{
		Encoding: s.dialect, MaxText: maxFrameText, IDPrefix: idPrefix, Send: w.send,
		Warn: func(text string) { s.dialect.writeWarning(w, text) },
	}
	return w
}

// Write sends the updates for one event. The end of a call is the last that the client hears of it, since
// CodeCompanion takes any later update for another call. So an end waits for the call's result.
func (w *updateWriter) Write(event runtime.Event) {
	call, isCall := event.(runtime.ToolCall)
	if !isCall {
		w.Writer.Write(event)
		return
	}
	call.Title = w.session.dialect.callTitle(call.Title)
	w.held = slices.DeleteFunc(w.held, func(c runtime.ToolCall) bool { return c.ID == call.ID })
	switch {
	case w.ended[call.ID]:
	case call.Provisional:
		w.held = append(w.held, call)
	default:
		w.ended[call.ID] = call.Status >= runtime.Done
		w.Writer.Write(call)
	}
}

// endCalls sends the ends of the calls whose results never came.
func (w *updateWriter) endCalls() {
	for _, call := range w.held {
		w.Writer.Write(call)
	}
	w.held = nil
}

func (w *updateWriter) send(u update.Update) {
	w.session.send(u)
	w.session.server.conn.out.flush()
}
