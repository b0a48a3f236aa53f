// Package approval asks people whether a dangerous command may run, in its thread or in direct
// messages, and reads their signed answers from the relay.
package approval

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/outbox"
	"buzz-hermes-acp/runtime/buzz/poll"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/buzz/status"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/textutil"
)

// maxShownCommand leaves room in one message for the words around the command.
const maxShownCommand = message.MaxBytes - 4096

// Options configure an [Asker]. All are required but Scope and Approvers.
type Options struct {
	Store     *store.Store
	Relay     *relay.Client
	Directory *directory.Directory
	Signer    *message.Signer
	Outbox    *outbox.Outbox
	Status    *status.Poster
	Rights    *rights.Checker
	Scope     message.Scope
	Approvers []nostr.PubKey
	// Dismiss makes sure that a message which was meant as an answer never runs as a request.
	Dismiss func(*store.Tx, store.ConversationID, message.Request)
	// Place returns where a request with a message's tags would be answered. It is given [message.ReplyPlace].
	Place func(context.Context, *nostr.Event, message.Place) (message.Place, error)
	// Timeout is how long a command waits for an approver, if the backend waits that long.
	Timeout time.Duration
	Log     *slog.Logger
}

// Asker asks the approvers. It is safe for concurrent use.
type Asker struct {
	// Replies is to be offered each message before that becomes a request.
	Replies *ReplyHandler

	opts   Options
	poller *poll.Poller
}

// New returns an asker. It does no I/O. The agent never counts as an approver.
func New(opts Options) *Asker {
	opts.Approvers = slices.DeleteFunc(slices.Clone(opts.Approvers), func(k nostr.PubKey) bool { return k == opts.Directory.Self() })
	poller := poll.New(opts.Store)
	replies := &ReplyHandler{
		db: opts.Store, dir: opts.Directory, signer: opts.Signer, outbox: opts.Outbox, rights: opts.Rights, poller: poller,
		scope: opts.Scope, approvers: opts.Approvers, dismissRequest: opts.Dismiss, place: opts.Place,
	}
	return &Asker{Replies: replies, opts: opts, poller: poller}
}

func (a *Asker) newBallot(id store.ConversationID, posts []status.Post, seen map[nostr.ID]bool) *ballot {
	return &ballot{
		dir: a.opts.Directory, approvers: a.opts.Approvers, poller: a.poller, replies: a.Replies, log: a.opts.Log,
		id: id, posts: posts, seen: seen,
	}
}

// Ask posts a request for the turn that answers some messages, or goes on with the post that an earlier process
// made for it, and waits for an approver. It then closes the post with what came of the answer. If nobody can be
// asked, it denies the command and tells the thread why; should even that fail, it returns the sentence as a note.
func (a *Asker) Ask(ctx context.Context, id store.ConversationID, requests []message.Request, req runtime.Approval) (approved bool, note string) {
	post, kept := a.keptPost(id, req)
	b := a.newBallot(id, []status.Post{post}, map[nostr.ID]bool{})
	b.grantor = req.Grantor
	because := cmp.Or(req.Refusal, a.cannotAsk(req.Command))
	if because == "" {
		because = a.publish(ctx, b, requests, req, kept)
	}
	post = b.posts[0]
	if because != "" {
		req.Settle(runtime.Answer{Refusal: because})
		if post.Question.Closing != "" { // the yes of an earlier process may have got there first
			a.conclude(id, post, vote{}, post.Question.Closing)
			return false, ""
		}
		a.conclude(id, post, vote{}, "⛔ "+Denial(because))
		return false, a.reportDenial(id, requests[len(requests)-1].Place, because, req.Command)
	}
	var v vote
	if kept { // an answer that was given while no process looked counts, however long ago
		v = b.fetch(ctx)
	}
	if v.by == "" {
		waiting, cancel := context.WithDeadline(ctx, time.UnixMilli(post.Question.Expires))
		defer cancel()
		v = b.await(waiting)
	}
	return a.settle(ctx, id, post, req, v), ""
}

// publish gets a ballot's request and its copies to the relay, and makes those that were not kept.
// It returns why nobody can be asked, as a clause that follows "because", or "".
func (a *Asker) publish(ctx context.Context, b *ballot, requests []message.Request, req runtime.Approval, kept bool) (because string) {
	place := requests[len(requests)-1].Place
	who := a.findAudience(ctx, place.Channel, a.opts.Approvers)
	if !kept && ctx.Err() == nil && place.DM && len(who.present)+len(who.absent) == 0 {
		return "no approver is in this direct message, and I could not open one with an approver"
	}
	if !kept {
		b.posts[0] = a.newPost(place, req, who)
	}
	request := b.posts[0]
	// If a kept request fails, it may be there all the same, and otherwise it expires.
	if err := a.send(ctx, b, store.ApprovalPost, request); err != nil && !kept && ctx.Err() == nil {
		return "I could not post the request for approval"
	}
	_ = a.opts.Store.Read(func(tx *store.Tx) { b.posts = append(b.posts, status.Copies(tx, b.id, request.Question.Code)...) }) // a second copy is safe
	askers := message.Authors(message.Events(requests))
	for _, approver := range who.absent {
		if !slices.ContainsFunc(b.posts, func(p status.Post) bool { return p.Place.Channel == approver.dm }) {
			a.opts.Directory.LoadProfiles(ctx, askers...)
			b.posts = append(b.posts, a.newCopy(request, req, askers, approver))
		}
	}
	switch missed := a.sendCopies(ctx, b, len(who.present) > 0); {
	case len(missed) == 0 || kept || ctx.Err() != nil:
	case len(missed) == len(b.posts)-1 && len(who.present) == 0:
		return "I could not post the request to an approver"
	default: // the request says that they were asked
		notice := message.Notice("hint", place, "⚠️ My direct message did not reach "+names(a.opts.Directory, missed)+".")
		_ = a.opts.Store.Write(func(tx *store.Tx) { a.enqueueNotice(tx, b.id, notice) }) // the others can still answer
	}
	return ""
}

// sendCopies returns the approvers whose copies did not get to the relay. Once somebody can see the request,
// each copy gets little time, since no answer is read meanwhile.
func (a *Asker) sendCopies(ctx context.Context, b *ballot, reached bool) (missed []nostr.PubKey) {
	for _, p := range b.posts[1:] {
		sending, cancel := ctx, func() {}
		if reached {
			sending, cancel = context.WithTimeout(ctx, openTimeout)
		}
		err := a.send(sending, b, store.ApprovalCopyPost, p)
		cancel()
		if err != nil {
			missed = append(missed, nostr.PubKey(p.Event.Tags.Value("p")))
		}
		reached = reached || err == nil
	}
	return missed
}

// send stores one of a ballot's posts, and sends it unless the relay has it.
func (a *Asker) send(ctx context.Context, b *ballot, purpose store.Purpose, p status.Post) error {
	err := a.opts.Store.Write(func(tx *store.Tx) { store.ApprovalPostsIn(tx).Add(b.posted(p)) })
	if err == nil {
		err = a.opts.Status.Republish(ctx, b.id, purpose, p)
	}
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		a.opts.Log.Warn("cannot ask for approval", "channel", p.Place.Channel, "err", err)
	}
	return err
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
	_ = a.opts.Store.Read(func(tx *store.Tx) { open = status.Approvals(tx, id) }) // a new post is always safe
	i := slices.IndexFunc(open, func(p status.Post) bool { return req.ID != "" && p.Question.Request == requestKey(req) })
	if i < 0 {
		return post, false
	}
	return open[i], true
}

// settle passes a vote, or the lack of one, to the backend and closes the post. It reports whether it sent a yes.
func (a *Asker) settle(ctx context.Context, id store.ConversationID, post status.Post, req runtime.Approval, v vote) bool {
	v.WholeKind = v.WholeKind && req.Kind != ""
	answer := runtime.Answer{Yes: v.Approve, WholeKind: v.WholeKind, By: string(v.by), How: v.how, Repeated: post.Question.Closing != ""}
	name := names(a.opts.Directory, []nostr.PubKey{v.by})
	if v.by == "" {
		answer.Refusal = "nobody answered in time"
		if ctx.Err() == nil { // our own time ran out before the backend's
			answer.How = runtime.ByTimeout
		}
	}
	if v.Approve {
		sending := post
		sending.Question.Closing = closingLine(v, name, runtime.Outcome{Release: runtime.MaybeReleased, Detail: "I was restarted while I passed that on."})
		if err := a.update(id, sending); err != nil {
			answer, v = runtime.Answer{Refusal: "I could not record the approver's yes"}, vote{}
		}
	}
	outcome := req.Settle(answer)
	if answer.WholeKind {
		a.poller.Wake(id) // the grant may cover other open requests
	}
	if why, ok := errors.AsType[*runtime.Failure](context.Cause(ctx)); ok && v.by == "" {
		outcome.Detail = cmp.Or(outcome.Detail, why.Message)
	}
	switch {
	case outcome.Release == runtime.StillWaiting && req.ID != "":
		_ = a.update(id, post) // if this fails, the next process takes the yes as sent, which is safe
	case answer.Repeated && !answer.Yes && outcome.Release != runtime.Released:
		a.conclude(id, post, v, post.Question.Closing)
	default:
		a.conclude(id, post, v, closingLine(v, name, outcome))
	}
	return answer.Yes
}

func (a *Asker) update(id store.ConversationID, post status.Post) error {
	return a.opts.Store.Write(func(tx *store.Tx) { status.UpdateQuestion(tx, id, post) })
}

// conclude adds a last line to a post and its copies, if they are open. If that fails, the end of the turn closes them.
func (a *Asker) conclude(id store.ConversationID, post status.Post, v vote, line string) {
	if err := a.opts.Store.Write(func(tx *store.Tx) {
		posts := store.ApprovalPostsIn(tx)
		if v.by != "" {
			posts.MarkAnswered(id, post.Question.Code)
		}
		posts.Close(id, post.Question.Code) // also one that the relay refused
		a.opts.Status.Conclude(tx, id, post.Event.ID, line)
	}); err != nil {
		a.opts.Log.Warn("cannot close a request for approval", "err", err)
	}
}

// cannotAsk returns why nobody can be asked, as a clause that follows "because", or "".
func (a *Asker) cannotAsk(command string) string {
	switch {
	case len(a.opts.Approvers) == 0:
		return "no approver is known; set BUZZ_HERMES_APPROVERS"
	case strings.TrimSpace(command) == "":
		return "I was not told what it is"
	case len(markdown.Fence(markdown.Visible(command), "")) > maxShownCommand:
		return "it is too long to show whole"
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
	notice := message.Notice("denial", p, "⛔ "+text, a.opts.Directory.PeopleToNotify(p, nil)...)
	if err := a.opts.Store.Write(func(tx *store.Tx) { a.enqueueNotice(tx, id, notice) }); err != nil {
		return text
	}
	return ""
}

func (a *Asker) enqueueNotice(tx *store.Tx, id store.ConversationID, d message.Draft) {
	a.opts.Outbox.Enqueue(tx, id, a.opts.Signer.SignDraft(d))
}

// Pending reports whether a request waits for its answer in a conversation, in any process.
func Pending(tx *store.Tx, id store.ConversationID) bool {
	return slices.ContainsFunc(store.StatusPostsIn(tx).OfConversation(id), func(p store.StatusPost) bool { return p.Purpose == store.ApprovalPost })
}
