package approval

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// Covered commands are listed together. The wait before a list doubles from firstListDelay to
// maxListDelay, so that a long turn posts few lists however many commands it runs.
const firstListDelay, maxListDelay = 10 * time.Second, 5 * time.Minute

// coveredCommand is a command that the thread has yet to be shown. Its JSON is part of the state's format.
type coveredCommand struct {
	Place   message.Place `json:"place"`
	By      string        `json:"by"` // the approver's name, as Markdown
	Command string        `json:"command"`
}

// CoveredList shows a thread the commands that grants cover in one turn. It is safe for concurrent use.
type CoveredList struct {
	asker *Asker
	id    store.ConversationID
	place message.Place

	mu    sync.Mutex
	delay time.Duration // before the latest list; zero if no command has been covered
	timer *time.Timer   // set while a list is due
}

// NewCoveredList returns the list of a turn. It does no I/O.
func (a *Asker) NewCoveredList(id store.ConversationID, p message.Place) *CoveredList {
	return &CoveredList{asker: a, id: id, place: p}
}

// Add is a [runtime.Front]'s ShowCovered. It stores the command, so whoever takes the turn over can show it.
func (l *CoveredList) Add(req runtime.Approval, by string) error {
	opts := l.asker.opts
	command := coveredCommand{Place: l.place, By: names(opts.Directory, []nostr.PubKey{nostr.PubKey(by)}), Command: opts.Signer.Mask(req.Command)}
	if err := opts.Store.Sync(func(tx *store.Tx) { store.ApprovalPostsOf(tx).AddCovered(l.id, message.Encode(command)) }); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.timer == nil {
		l.delay = min(max(2*l.delay, firstListDelay), maxListDelay)
		l.timer = time.AfterFunc(l.delay, l.Flush)
	}
	return nil
}

// Flush posts the commands that wait. Call it when the turn ends, so that they come before its answer.
func (l *CoveredList) Flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.delay == 0 {
		return
	}
	if l.timer != nil {
		l.timer.Stop()
		l.timer = nil
	}
	if err := l.asker.opts.Store.Write(func(tx *store.Tx) { l.asker.PostCovered(tx, l.id) }); err != nil {
		l.asker.opts.Log.Warn("cannot list the commands that a grant covered", "err", err)
	}
}

// PostCovered queues one notice with the covered commands that a conversation has not been shown, if there are any.
func (a *Asker) PostCovered(tx *store.Tx, id store.ConversationID) {
	var text strings.Builder
	var last coveredCommand
	for _, body := range store.ApprovalPostsOf(tx).TakeCovered(id) {
		command := message.Decode[coveredCommand](body)
		if command.By != last.By {
			fmt.Fprintf(&text, "\n%s Allowed without asking again, since %s approved all of their kind:\n\n", wholeKindEmoji, command.By)
		}
		fmt.Fprintf(&text, "- %s\n", markdown.Code(markdown.Visible(command.Command)))
		last = command
	}
	if text.Len() > 0 {
		a.enqueueNotice(tx, id, "covered", message.Draft{Place: last.Place, Text: text.String()})
	}
}
