package hermestest

import (
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/llmapi/llmtest"
)

// maxText is where Hermes silently cuts chat messages and steers, in characters.
const maxText = 65_536

func truncate(text string) string {
	if len(text) <= maxText {
		return text
	}
	runes := []rune(text)
	return string(runes[:min(maxText, len(runes))])
}

// chat serves streamed chat completions. The turn is stopped when the client goes away.
func (s *Server) chat(w http.ResponseWriter, req *http.Request) {
	raw, _ := io.ReadAll(req.Body)
	body := gjson.ParseBytes(raw)
	if !body.Get("stream").Bool() {
		llmtest.Error(http.StatusBadRequest, "", "The fake serves only streamed completions").Write(w)
		return
	}
	r := &run{chat: true, Run: Run{Session: req.Header.Get("X-Hermes-Session-Id"), Model: body.Get("model").Str}}
	prompt := Prompt{Bytes: len(raw)}
	for _, m := range body.Get("messages").Array() {
		text, images := llmtest.SplitContent(m.Get("content"))
		switch m.Get("role").Str {
		case "system":
			r.Instructions = strings.TrimSpace(r.Instructions + "\n" + truncate(text))
		case "user":
			prompt.Input, prompt.Images = truncate(text), images
		}
	}
	s.mu.Lock()
	rejection, started := s.startRun(r, prompt)
	reader := r.attach(0)
	r.closed = true
	s.mu.Unlock()
	if !started {
		rejection.Write(w)
		return
	}
	defer s.locked(func() {
		if !r.finished {
			s.requestStop(r)
		}
	})
	s.writeStream(w, req, r, reader, llmtest.Chunk(object{"role": "assistant"}, "", nil), llmtest.LastChunk)
}
