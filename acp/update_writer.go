package acp

import (
	"fmt"

	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/textutil"
)

// updateWriter turns the events of one prompt, or of one replay, into updates. Each of its methods
// returns once the client has been sent them. It is for one goroutine.
type updateWriter struct {
	session   *session
	idPrefix  string          // of message ids
	messages  int             // how many have been started
	openKind  string          // the kind of chunk that would continue the current message
	wroteText bool            // some of the agent's answer has been sent
	separator string          // what must come before the answer's next text
	calls     map[string]bool // the ids of the tool calls that the client knows
}

func newUpdateWriter(s *session, idPrefix string) *updateWriter {
	return &updateWriter{session: s, idPrefix: idPrefix, calls: map[string]bool{}}
}

func (w *updateWriter) send(u update) {
	w.session.send(u)
	w.session.server.conn.out.flush()
}

func (w *updateWriter) write(event runtime.Event) {
	d := w.session.dialect
	switch e := event.(type) {
	case runtime.Text:
		w.writeText(messageChunk, w.separator+string(e))
		w.wroteText, w.separator = true, ""
	case runtime.Thought:
		w.writeText(thoughtChunk, string(e))
	case runtime.UserText:
		w.openKind = ""
		w.writeText(userChunk, string(e))
	case runtime.Notice:
		// It is sent as a paragraph of the answer, since a client may ignore a notice update.
		if w.wroteText {
			w.separator = "\n\n"
		}
		w.write(runtime.Text(e))
		w.separator = "\n\n"
	case runtime.Warning:
		d.writeHint(w, sdk.NoticeSeverityWarning, string(e))
	case runtime.ToolCall:
		if !w.calls[e.ID] {
			w.openKind = ""
		}
		w.send(d.toolCall(e, w.calls[e.ID]))
		w.calls[e.ID] = true
	case runtime.Plan:
		w.send(d.plan(planEntries(e)))
	case runtime.Alive:
		w.send(d.keepalive())
	}
}

func (w *updateWriter) writeText(chunkKind, text string) {
	for text != "" {
		var piece string
		piece, text = textutil.Cut(text, maxFrameText)
		w.writeChunk(chunkKind, content{Type: "text", Text: piece})
	}
}

func (w *updateWriter) writeChunk(chunkKind string, c content) {
	if chunkKind != w.openKind {
		w.openKind, w.messages = chunkKind, w.messages+1
	}
	w.send(w.session.dialect.chunk(chunk{updateKind{chunkKind}, fmt.Sprintf("%s-%d", w.idPrefix, w.messages), c}))
}
