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
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/outbox"
	"buzz-hermes-acp/runtime/buzz/poll"
	"buzz-hermes-acp/runtime/buzz/status"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/textutil"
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
	opts   Options
	poller *poll.Poller
}

// New returns an asker. It does no I/O. The agent never counts as an approver.
func New(opts Options) *Asker {
	opts.Approvers = slices.DeleteFunc(slices.Clone(opts.Approvers), func(k nostr.PubKey) bool { return k == opts.Directory.Self() })
	return &Asker{opts: opts, poller: poll.New(opts.Store)}
}

// Ask posts a request at a place, or goes on with the post that an earlier process made for it, and
// waits for an approver. It then closes the post with what came of the answer. If nobody can be asked,
// it denies the command and tells the thread why; should even that fail, it returns the sentence as a note.
func (a *Asker) Ask(ctx context.Context, id store.ConversationID, p message.Place, req runtime.Approval) (approved bool, note string) {
	post, kept := a.keptPost(id, req)
	because := cmp.Or(req.Refusal, a.cannotAsk(p, req.Command))
	switch {
	case because != "":
	case kept:
		// If this fails, the request may be there all the same, and otherwise it expires.
		_ = a.opts.Status.Republish(ctx, id, store.ApprovalPost, post)
	default:
		post = a.newPost(p, req)
		if err := a.opts.Status.Publish(ctx, id, store.ApprovalPost, post); err != nil && ctx.Err() == nil {
			a.opts.Log.Warn("cannot ask for approval", "err", err)
			because = "I could not post the request for approval"
		}
	}
	if because != "" {
		req.Settle(runtime.Answer{Refusal: because})
		a.conclude(id, post, "⛔ "+Denial(because))
		return false, a.reportDenial(id, p, because, req.Command)
	}
	var v vote
	if kept { // an answer that was given while no process looked counts, however long ago
		v = a.fetchVote(ctx, &post.Event, post.Question.Code)
	}
	if v.by == "" {
		waiting, cancel := context.WithDeadline(ctx, time.UnixMilli(post.Question.Expires))
		defer cancel()
		v = a.awaitVote(waiting, id, &post.Event, post.Question.Code)
	}
	return a.settle(ctx, id, post, req, v), ""
}

// requestKey stands for a request together with its command, so that a post never serves another.
func requestKey(req runtime.Approval) string {
	if req.ID == "" {
		return ""
	}
	return req.ID + " " + textutil.Digest(req.Command)
}

// keptPost returns the open post that asks about a request, if there is one.
func (a *Asker) keptPost(id store.ConversationID, req runtime.Approval) (post status.Post, found bool) {
	var open []status.Post
	_ = a.opts.Store.Read(func(tx *store.Tx) { open = status.Questions(tx, id) }) // a new post is always safe
	i := slices.IndexFunc(open, func(p status.Post) bool { return req.ID != "" && p.Question.Request == requestKey(req) })
	if i < 0 {
		return post, false
	}
	return open[i], true
}

func (a *Asker) newPost(p message.Place, req runtime.Approval) status.Post {
	shown := markdown.Visible(req.Command)
	reason := markdown.Code(fmt.Sprintf("%.500s", markdown.Visible(cmp.Or(req.Reason, "none given"))))
	text := fmt.Sprintf("🔐 May I run this? Reason: %s\n\n%s", reason, markdown.Fence(shown, ""))
	if shown != req.Command {
		text += "\n\nIt contains invisible characters, shown here as escapes."
	}
	question := status.Question{Request: requestKey(req), Code: newCode(), Expires: time.Now().Add(a.opts.Timeout).UnixMilli()}
	content := fmt.Sprintf("%s\n\nReact with ✅ or ❌, or reply `approve %s` or `deny %[2]s`.", text, question.Code)
	tags := nostr.Tags{message.NoticeTag("approval")}
	for _, key := range a.opts.Approvers {
		tags = append(tags, nostr.Tag{"p", string(key)})
	}
	return status.Post{Place: p, Text: text, Question: question, Event: a.opts.Signer.Sign(p.Event(content, tags...))}
}

// settle passes a vote, or the lack of one, to the backend and closes the post. It reports whether it sent a yes.
func (a *Asker) settle(ctx context.Context, id store.ConversationID, post status.Post, req runtime.Approval, v vote) bool {
	answer := runtime.Answer{Yes: v.approve, By: string(v.by), How: v.how, Repeated: post.Question.Closing != ""}
	name := markdown.Code(cmp.Or(a.opts.Directory.Person(v.by).Name, v.by.Npub()))
	if v.by == "" {
		answer.Refusal = "nobody answered in time"
		if ctx.Err() == nil { // our own time ran out before the backend's
			answer.How = runtime.ByTimeout
		}
	}
	if v.approve {
		sending := post
		sending.Question.Closing = closingLine(v, name, runtime.Outcome{Release: runtime.MaybeReleased, Detail: "I was restarted while I passed that on."})
		if err := a.update(id, sending); err != nil {
			answer, v = runtime.Answer{Refusal: "I could not record the approver's yes"}, vote{}
		}
	}
	outcome := req.Settle(answer)
	if why, ok := errors.AsType[*runtime.Failure](context.Cause(ctx)); ok && v.by == "" {
		outcome.Detail = cmp.Or(outcome.Detail, why.Message)
	}
	switch {
	case outcome.Release == runtime.StillWaiting && req.ID != "":
		_ = a.update(id, post) // if this fails, the next process takes the yes as sent, which is safe
	case answer.Repeated && !answer.Yes && outcome.Release != runtime.Released:
		a.conclude(id, post, post.Question.Closing)
	default:
		a.conclude(id, post, closingLine(v, name, outcome))
	}
	return answer.Yes
}

func (a *Asker) update(id store.ConversationID, post status.Post) error {
	return a.opts.Store.Write(func(tx *store.Tx) { status.UpdateQuestion(tx, id, post) })
}

// conclude adds a last line to a post, if it is open. If that fails, the end of the turn closes it.
func (a *Asker) conclude(id store.ConversationID, post status.Post, line string) {
	if err := a.opts.Store.Write(func(tx *store.Tx) { a.opts.Status.Conclude(tx, id, post.Event.ID, line) }); err != nil {
		a.opts.Log.Warn("cannot close a request for approval", "err", err)
	}
}

// closingLine says who answered a request, under the given name, and what really happened.
func closingLine(v vote, name string, outcome runtime.Outcome) string {
	var line string
	switch released, unsure := outcome.Release == runtime.Released, outcome.Release == runtime.MaybeReleased; {
	case v.approve && released:
		line = "✅ Approved by " + name + ", for this once."
	case v.approve && unsure:
		line = "⚠️ " + name + " said yes, but I cannot tell whether the command ran."
	case v.approve:
		line = "⌛ " + name + " said yes, but that did not reach Hermes in time: the command was not run."
	case released:
		line = "⚠️ The command ran."
	case unsure:
		line = "⚠️ I cannot tell whether the command ran."
	case v.by != "":
		line = "❌ Denied by " + name + "."
	default:
		line = status.Expired
	}
	return strings.TrimSpace(line + " " + outcome.Detail)
}

// cannotAsk returns why nobody can be asked, as a clause that follows "because", or "".
func (a *Asker) cannotAsk(p message.Place, command string) string {
	members := a.opts.Directory.Channel(p.Channel).Members
	isMember := func(k nostr.PubKey) bool { return slices.Contains(members, k) }
	switch {
	case len(a.opts.Approvers) == 0:
		return "no approver is known; set BUZZ_HERMES_APPROVERS"
	case strings.TrimSpace(command) == "":
		return "I was not told what it is"
	case len(markdown.Fence(markdown.Visible(command), "")) > maxShownCommand:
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
