package approval

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/panics"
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
	// DM is the direct message with the approver, if they cannot see Place.
	DM nostr.ChannelID `json:"dm,omitempty"`
}

// CoveredList shows a thread the commands that grants cover in one turn. It is safe for concurrent use.
type CoveredList struct {
	asker *Asker
	id    store.ConversationID
	place message.Place

	mu    sync.Mutex
	delay time.Duration                    // before the latest list; zero if no command has been covered
	timer *time.Timer                      // set while a list is due
	dms   map[nostr.PubKey]nostr.ChannelID // of the approvers who gave grants; "" for one who needs none
}

// NewCoveredList returns the list of a turn. It does no I/O.
func (a *Asker) NewCoveredList(id store.ConversationID, p message.Place) *CoveredList {
	return &CoveredList{asker: a, id: id, place: p, dms: map[nostr.PubKey]nostr.ChannelID{}}
}

// Add is a [runtime.Front]'s ShowCovered. It stores the command, so whoever takes the turn over can show it.
func (l *CoveredList) Add(req runtime.Approval, by string) error {
	opts := l.asker.opts
	command := coveredCommand{Place: l.place, By: names(opts.Directory, []nostr.PubKey{nostr.PubKey(by)}), Command: opts.Signer.Mask(req.Command)}
	l.mu.Lock()
	defer l.mu.Unlock()
	command.DM = l.dmWith(nostr.PubKey(by))
	if err := opts.Store.Sync(func(tx *store.Tx) { store.CoveredCommandsIn(tx).Add(l.id, message.Encode(command)) }); err != nil {
		return err
	}
	if l.timer == nil {
		l.delay = min(max(2*l.delay, firstListDelay), maxListDelay)
		l.timer = time.AfterFunc(l.delay, l.Flush)
	}
	return nil
}

// dmWith returns the direct message with an approver who cannot see the thread, or "". The caller holds mu.
func (l *CoveredList) dmWith(approver nostr.PubKey) nostr.ChannelID {
	if _, known := l.dms[approver]; !known {
		ctx, cancel := context.WithTimeout(context.Background(), openTimeout)
		defer cancel()
		l.dms[approver] = ""
		for _, absent := range l.asker.findAudience(ctx, l.place.Channel, []nostr.PubKey{approver}).absent {
			l.dms[approver] = absent.dm
		}
	}
	return l.dms[approver]
}

// Flush posts the commands that wait. Call it when the turn ends, so that they come before its answer.
func (l *CoveredList) Flush() {
	defer panics.Recover(l.logFailure) // a timer calls it too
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
		l.logFailure(err)
	}
}

// PostCovered queues a list of the covered commands that a conversation has not been shown, if there are any.
// An approver who cannot see it gets a list of those that their own grants covered.
func (a *Asker) PostCovered(tx *store.Tx, id store.ConversationID) {
	var all []coveredCommand
	byDM := map[nostr.ChannelID][]coveredCommand{}
	for _, body := range store.CoveredCommandsIn(tx).Take(id) {
		command := message.Decode[coveredCommand](body)
		all = append(all, command)
		if command.DM != "" {
			byDM[command.DM] = append(byDM[command.DM], command)
		}
	}
	if len(all) > 0 {
		a.enqueueNotice(tx, id, message.Notice("covered", all[len(all)-1].Place, listCovered(all)))
	}
	for _, dm := range slices.Sorted(maps.Keys(byDM)) {
		// It is queued in its own conversation, so that the turn's answer does not wait behind it.
		place := message.Place{Channel: dm, DM: true}
		a.enqueueNotice(tx, a.opts.Scope.Conversation(place), message.Notice("covered", place, listCovered(byDM[dm])))
	}
}

func listCovered(commands []coveredCommand) string {
	var text strings.Builder
	for i, command := range commands {
		if i == 0 || command.By != commands[i-1].By {
			fmt.Fprintf(&text, "\n%s Allowed without asking again, since %s approved all of their kind:\n\n", wholeKindEmoji, command.By)
		}
		fmt.Fprintf(&text, "- %s\n", markdown.Code(markdown.Visible(command.Command)))
	}
	return text.String()
}

func (l *CoveredList) logFailure(err error) {
	l.asker.opts.Log.Warn("cannot list the commands that a grant covered", "err", err)
}
