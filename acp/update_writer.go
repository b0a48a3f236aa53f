package acp

import (
	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/acp/update"
)

// updateWriter sends a client the updates of one prompt, or of one replay. Each of its methods returns
// once the client has been sent them. It is for one goroutine.
type updateWriter struct {
	update.Writer
	session *session
}

func newUpdateWriter(s *session, idPrefix string) *updateWriter {
	w := &updateWriter{session: s}
	w.Writer = update.Writer{
		Encoding: s.dialect, MaxText: maxFrameText, IDPrefix: idPrefix, Send: w.send,
		Warn: func(text string) { s.dialect.writeHint(w, sdk.NoticeSeverityWarning, text) },
	}
	return w
}

func (w *updateWriter) send(u update.Update) {
	w.session.send(u)
	w.session.server.conn.out.flush()
}
