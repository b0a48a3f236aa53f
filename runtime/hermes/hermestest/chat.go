package hermestest

import (
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// maxText is where Hermes silently cuts chat messages and steers, in characters.
const maxText = 65_536

func clip(text string) string {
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
		refuse(http.StatusBadRequest, "", "The fake serves only streamed completions").write(w)
		return
	}
	r := &run{chat: true, Run: Run{Session: req.Header.Get("X-Hermes-Session-Id"), Model: body.Get("model").Str}}
	prompt := Prompt{Bytes: len(raw)}
	for _, m := range body.Get("messages").Array() {
		text, images := content(m.Get("content"))
		switch m.Get("role").Str {
		case "system":
			r.Instructions = strings.TrimSpace(r.Instructions + "\n" + clip(text))
		case "user":
			prompt.Input, prompt.Images = clip(text), images
		}
	}
	s.mu.Lock()
	refusal, admitted := s.admit(r, prompt)
	reader := r.attach(0)
	r.spent = true
	s.mu.Unlock()
	if !admitted {
		refusal.write(w)
		return
	}
	defer s.locked(func() {
		if !r.over {
			s.halt(r)
		}
	})
	s.pump(w, req, r, reader, chunk(object{"role": "assistant"}, "", nil), lastChunk)
}
