// Package approval asks people in a thread whether a dangerous command may run, and reads their
// signed answers from the relay.
package approval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/outbox"
	"buzz-hermes-acp/runtime/buzz/status"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// maxShownCommand leaves room in one message for the words around the command.
const maxShownCommand = message.MaxBytes - 4096

// Options configure an [Asker]. All are required but Approvers.
type Options struct {
	Store     *store.Store
	Directory *directory.Directory
	Signer    *message.Signer
	Outbox    *outbox.Outbox
	Status    *status.Poster
	Approvers []nostr.PubKey
	// Timeout is how long a command waits for an approver, if the backend waits that long.
	Timeout time.Duration
	Log     *slog.Logger
}

// Asker asks the approvers. It is safe for concurrent use.
type Asker struct {
	opts Options

	mu      sync.Mutex
	waiting map[chan struct{}]store.ConversationID // one for each open request; nudged when an answer may be there
}

// New returns an asker. It does no I/O. The agent never counts as an approver.
func New(opts Options) *Asker {
	opts.Approvers = slices.DeleteFunc(slices.Clone(opts.Approvers), func(k nostr.PubKey) bool { return k == opts.Directory.Self() })
	return &Asker{opts: opts, waiting: map[chan struct{}]store.ConversationID{}}
}

// Ask posts a request at a place, and waits for an approver. If nobody can be asked, it denies the
// command and tells the thread why; should even that fail, it returns the sentence as a note.
func (a *Asker) Ask(ctx context.Context, id store.ConversationID, p message.Place, req runtime.Approval) (approved bool, note string) {
	shown := markdown.Visible(req.Command)
	command := markdown.Fence(shown, "")
	if because := cmp.Or(req.Refusal, a.cannotAsk(p, req.Command, command)); because != "" {
		return false, a.reportDenial(id, p, because, req.Command)
	}
	reason := markdown.Code(fmt.Sprintf("%.500s", markdown.Visible(cmp.Or(req.Reason, "none given"))))
	text := fmt.Sprintf("🔐 May I run this? Reason: %s\n\n%s", reason, command)
	if shown != req.Command {
		text += "\n\nIt contains invisible characters, shown here as escapes."
	}
	code := newCode()
	question := fmt.Sprintf("%s\n\nReact with ✅ or ❌, or reply `approve %s` or `deny %[2]s`.", text, code)
	tags := nostr.Tags{message.NoticeTag("approval")}
	for _, key := range a.opts.Approvers {
		tags = append(tags, nostr.Tag{"p", string(key)})
	}
	post := status.Post{Place: p, Text: text, Event: a.opts.Signer.Sign(p.Event(question, tags...))}

	ctx, cancel := context.WithTimeout(ctx, a.opts.Timeout)
	defer cancel()
	var answer vote
	if err := a.opts.Status.Publish(ctx, id, store.ApprovalPost, post); err != nil && ctx.Err() == nil {
		a.opts.Log.Warn("cannot ask for approval", "err", err)
		note = a.reportDenial(id, p, "I could not post the request for approval", req.Command)
	} else {
		answer = a.awaitVote(ctx, id, &post.Event, code)
	}
	line := a.describe(ctx, answer)
	err := a.opts.Store.Write(func(tx *store.Tx) { a.opts.Status.Conclude(tx, id, post.Event.ID, line) })
	return answer.approve && err == nil, note
}

// describe returns the line that closes a request.
func (a *Asker) describe(ctx context.Context, v vote) string {
	if v.by == "" {
		if why, ok := errors.AsType[*runtime.Failure](context.Cause(ctx)); ok {
			return status.Expired + " " + why.Message
		}
		return status.Expired
	}
	name := markdown.Code(cmp.Or(a.opts.Directory.Person(v.by).Name, v.by.Npub()))
	if v.approve {
		return "✅ Approved by " + name + ", for this once."
	}
	return "❌ Denied by " + name + "."
}

// cannotAsk returns why nobody can be asked, as a clause that follows "because", or "".
func (a *Asker) cannotAsk(p message.Place, command, fenced string) string {
	members := a.opts.Directory.Channel(p.Channel).Members
	isMember := func(k nostr.PubKey) bool { return slices.Contains(members, k) }
	switch {
	case len(a.opts.Approvers) == 0:
		return "no approver is known; set BUZZ_HERMES_APPROVERS"
	case strings.TrimSpace(command) == "":
		return "I was not told what it is"
	case len(fenced) > maxShownCommand:
		return "it is too long to show whole"
	case p.DM && len(members) > 0 && !slices.ContainsFunc(a.opts.Approvers, isMember):
		return "no approver is in this direct message"
	}
	return ""
}

// Denial is the sentence that tells people about a command that nobody was asked about.
func Denial(because string) string {
	return "A command needed approval, and I denied it because " + because + "."
}

// reportDenial queues a notice. It returns the notice's text if it cannot, and otherwise "".
func (a *Asker) reportDenial(id store.ConversationID, p message.Place, because, command string) string {
	text := Denial(because)
	if fenced := markdown.Fence(markdown.Visible(command), ""); command != "" && len(fenced) <= maxShownCommand {
		text += "\n\n" + fenced
	}
	notice := a.opts.Signer.SignDraft(message.Draft{
		Place: p, Text: "⛔ " + text, Notify: a.opts.Directory.PeopleToNotify(p, nil),
		Tags: nostr.Tags{message.NoticeTag("denial"), message.NonceTag()},
	})
	if err := a.opts.Store.Write(func(tx *store.Tx) { a.opts.Outbox.Enqueue(tx, id, notice) }); err != nil {
		return text
	}
	return ""
}

// Pending reports whether a request waits for its answer in a conversation, in any process.
func Pending(tx *store.Tx, id store.ConversationID) bool {
	return slices.ContainsFunc(tx.StatusPosts(id), func(p store.StatusPost) bool { return p.Purpose == store.ApprovalPost })
}
