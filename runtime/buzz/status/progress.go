package status

import (
	"context"
	"fmt"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

// Progress describes a running turn.
type Progress struct {
	Place   message.Place
	Started time.Time
	// After is how long the turn runs before its progress is shown.
	After time.Duration
	// Tools returns the names of its latest tools. Their arguments are never shown, since the
	// channel may not be meant to see them.
	Tools func() []string
}

// ShowProgress keeps one message up to date until ctx ends. [Poster.ClearTurn] removes it.
func (s *Poster) ShowProgress(ctx context.Context, id store.ConversationID, p Progress) {
	if !wait.For(ctx, p.After) {
		return
	}
	post := Post{Place: p.Place, Event: s.opts.Signer.Sign(p.Place.Event(p.text(), message.NoticeTag("progress")))}
	if err := s.Publish(ctx, id, store.ProgressPost, post); err != nil {
		s.opts.Log.Debug("cannot show progress", "err", err)
		return
	}
	for wait.For(ctx, p.After*2/3) {
		_ = s.opts.Relay.PublishBestEffort(ctx, s.opts.Signer.Sign(message.Edit(&post.Event, p.text()))) // the next one is as good
	}
}

func (p Progress) text() string {
	var tools []string
	for _, name := range p.Tools() {
		tools = append(tools, markdown.Code(message.Name(name)))
	}
	elapsed := time.Since(p.Started).Round(time.Second)
	return strings.TrimSuffix(fmt.Sprintf("⏳ Working for %s: %s", elapsed, strings.Join(tools, ", ")), ": ")
}
