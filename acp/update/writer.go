package update

import (
	"fmt"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/textutil"
)

// Writer turns the events of one turn, or of one replay, into updates. It is not safe for concurrent use.
type Writer struct {
	Encoding Encoding
	// MaxText bounds each text in an update. A longer message is split, and anything else is cut.
	MaxText int
	// IDPrefix begins the ids of messages.
	IDPrefix string
	Send     func(Update)
	// Warn, if set, is given each [runtime.Warning].
	Warn func(text string)

	messages  int             // how many have been started
	openKind  string          // the kind of chunk that would continue the current message
	wroteText bool            // some of the agent's answer has been sent
	separator string          // what must come before the answer's next text
	calls     map[string]bool // the ids of the tool calls that the client knows
}

// Write sends the updates for one event.
func (w *Writer) Write(event runtime.Event) {
	switch e := event.(type) {
	case runtime.Text:
		w.WriteText(MessageChunk, w.separator+string(e))
		w.wroteText, w.separator = true, ""
	case runtime.Thought:
		w.WriteText(ThoughtChunk, string(e))
	case runtime.UserText:
		w.openKind = ""
		w.WriteText(UserChunk, string(e))
	case runtime.Notice:
		// It is sent as a paragraph of the answer, since a client may ignore a notice update.
		if w.wroteText {
			w.separator = "\n\n"
		}
		w.Write(runtime.Text(e))
		w.separator = "\n\n"
	case runtime.Warning:
		if w.Warn != nil {
			w.Warn(string(e))
		}
	case runtime.ToolCall:
		w.writeCall(e)
	case runtime.Plan:
		w.Send(w.Encoding.Plan(planEntries(e)))
	case runtime.Alive:
		w.Send(w.Encoding.Keepalive())
	}
}

// Knows reports whether a tool call has been written before.
func (w *Writer) Knows(callID string) bool { return w.calls[callID] }

func (w *Writer) writeCall(call runtime.ToolCall) {
	if w.calls == nil {
		w.calls = map[string]bool{}
	}
	if !w.calls[call.ID] {
		w.openKind = ""
	}
	w.Send(w.Encoding.ToolCall(call, w.calls[call.ID], w.MaxText))
	w.calls[call.ID] = true
}

// WriteText sends text as chunks of one kind.
func (w *Writer) WriteText(chunkKind, text string) {
	for text != "" {
		var piece string
		piece, text = textutil.Cut(text, w.MaxText)
		w.WriteChunk(chunkKind, Content{Type: "text", Text: piece})
	}
}

// WriteChunk sends one block. It continues the current message if that is of the same kind.
func (w *Writer) WriteChunk(chunkKind string, c Content) {
	if chunkKind != w.openKind {
		w.openKind, w.messages = chunkKind, w.messages+1
	}
	w.Send(w.Encoding.Chunk(Chunk{Named(chunkKind), fmt.Sprintf("%s-%d", w.IDPrefix, w.messages), c}))
}
