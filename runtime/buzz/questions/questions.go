// Package questions posts the model's questions in a thread, and takes the answer of whoever asked for
// the turn. The open post is stored, and the answer is stored in it by the first process to see one:
// the turn's own, which polls the relay, or any that is handed the message.
package questions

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
	"buzz-hermes-acp/runtime/buzz/address"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/poll"
	"buzz-hermes-acp/runtime/buzz/status"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/textutil"
)

const (
	// These keep a post within one message, also with its quoting.
	maxQuestion, maxChoice = 8000, 400
	// slowClock is how far behind ours the clock of a person who answers may be.
	slowClock nostr.Timestamp = 120
)

// Options configure an [Asker]. All are required but the flag.
type Options struct {
	Store     *store.Store
	Directory *directory.Directory
	Names     *address.Resolver
	Signer    *message.Signer
	Status    *status.Poster
	// IsControl reports whether a message is meant for this program, as a command is.
	IsControl func(*nostr.Event) bool
	// Dismiss makes sure that a message which was taken as an answer never runs as a request.
	Dismiss func(*store.Tx, store.ConversationID, message.Request)
	// UnderHarness says that a waiting turn holds one of the harness's processes.
	UnderHarness bool
	Log          *slog.Logger
}

// Asker asks the model's questions. It is safe for concurrent use.
type Asker struct {
	opts     Options
	poller   *poll.Poller
	fairness fairness
}

// New returns an asker. It does no I/O.
func New(opts Options) *Asker {
	return &Asker{opts: opts, poller: poll.New(opts.Store), fairness: fairness{db: opts.Store}}
}

// Ask is [runtime.Questioner.Ask] for the turn that answers some requests. It goes on with the post
// that an earlier process made for the question, if there is one. It returns at once if no person
// asked for the turn, or if the question cannot be posted.
func (a *Asker) Ask(ctx context.Context, id store.ConversationID, requests []message.Request, q runtime.Question) {
	post, err := a.publish(ctx, id, requests, q)
	if err != nil {
		if ctx.Err() == nil {
			a.opts.Log.Warn("cannot ask the model's question", "err", err)
		}
		a.leaveOrClose(ctx, id)
		return
	}
	waiting, cancel := context.WithDeadline(ctx, time.UnixMilli(post.Question.Expires))
	defer cancel()
	isOver := func() bool {
		post = a.refresh(ctx, id, post)
		return post.Answering.By != "" || a.fairness.givesWay(&post.Event)
	}
	if !isOver() { // an answer may have come while no process looked
		a.poller.Until(waiting, id, isOver)
	}
	if ctx.Err() == nil && post.Answering.By == "" {
		post = a.closeUnlessAnswered(id, post)
	}
	switch {
	case ctx.Err() != nil:
	case post.Answering.By == "":
		_ = q.Answer(nil) // the post says the same whether or not this arrives
	case q.Answer(post.Answering.Reply) == nil:
		a.write(func(tx *store.Tx) { a.opts.Status.Conclude(tx, id, post.Event.ID, "✅ "+a.describe(post.Answering)) })
	}
	a.leaveOrClose(ctx, id)
}

// closeUnlessAnswered returns a post with the answer that has just been recorded for it. If there is none
// it closes the post in the same transaction, so that any later reply is a request and is not lost.
func (a *Asker) closeUnlessAnswered(id store.ConversationID, post status.Post) status.Post {
	a.write(func(tx *store.Tx) {
		post, _ = stored(tx, id, post)
		if post.Answering.By == "" {
			a.opts.Status.CloseModelQuestions(tx, id)
		}
	})
	return post
}

// leaveOrClose closes the open post, unless the question is left for the next process.
func (a *Asker) leaveOrClose(ctx context.Context, id store.ConversationID) {
	if !errors.Is(context.Cause(ctx), runtime.ErrDetached) {
		a.write(func(tx *store.Tx) { a.opts.Status.CloseModelQuestions(tx, id) })
	}
}

// write is for changes that the end of the turn makes if they fail here.
func (a *Asker) write(change func(*store.Tx)) {
	if err := a.opts.Store.Write(change); err != nil {
		a.opts.Log.Warn("cannot close a question", "err", err)
	}
}

// publish returns the question's post, once the relay has it. A conversation has one such post at a time.
func (a *Asker) publish(ctx context.Context, id store.ConversationID, requests []message.Request, q runtime.Question) (status.Post, error) {
	var kept []status.Post
	if err := a.opts.Store.Write(func(tx *store.Tx) {
		kept = slices.DeleteFunc(status.ModelQuestions(tx, id), func(p status.Post) bool { return p.Question.Request != q.ID })
		if len(kept) == 0 {
			a.opts.Status.CloseModelQuestions(tx, id)
		}
	}); err != nil {
		return status.Post{}, err
	}
	if len(kept) > 0 {
		// If this fails, the question may be there all the same, and otherwise it expires.
		_ = a.send(ctx, id, kept[0])
		return kept[0], nil
	}
	post := a.newPost(requests, q)
	if len(post.Answering.People) == 0 {
		return post, errors.New("only agents or workflows asked for the turn")
	}
	// Dates alone cannot tell an answer from what was written a moment before the question.
	if earlier, err := poll.Fetch(ctx, a.opts.Directory, &post.Event, post.Answering.People, post.Event.CreatedAt-slowClock); err == nil {
		post.Answering.Since -= slowClock
		for _, e := range earlier {
			post.Answering.Earlier = append(post.Answering.Earlier, e.ID)
		}
	}
	return post, a.send(ctx, id, post)
}

// send posts a question. It reads the thread during a slow attempt and before any further one, so
// that what is written until the question appears is known to be no answer.
func (a *Asker) send(ctx context.Context, id store.ConversationID, post status.Post) error {
	sending, sent := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer sent()
	watcher.Go(panics.Contained(ctx, func() {
		a.poller.Until(sending, id, func() bool { return a.refresh(sending, id, post).Answering.By != "" })
	}))
	return a.opts.Status.PublishQuestion(ctx, id, post, func() error { return a.readThread(ctx, id, a.reload(id, post)) })
}

func (a *Asker) newPost(requests []message.Request, q runtime.Question) status.Post {
	place := requests[len(requests)-1].Place
	answering := status.Answering{Choices: q.Choices, Multiple: q.Multiple}
	tags := nostr.Tags{message.NoticeTag("question"), message.NonceTag()}
	for _, r := range requests {
		if key := r.Event.PubKey; !a.opts.Directory.ByAgent(&r.Event) && !slices.Contains(answering.People, key) {
			answering.People, tags = append(answering.People, key), append(tags, nostr.Tag{"p", string(key)})
		}
	}
	text := render(q)
	event := a.opts.Signer.Sign(place.Event(text+"\n\n"+howToAnswer(q), tags...))
	answering.Since = event.CreatedAt
	expires := q.Deadline.UnixMilli()
	if a.opts.UnderHarness {
		expires = min(expires, time.Now().Add(maxHarnessWait).UnixMilli())
	}
	return status.Post{
		Event: event, Place: place, Text: text, Answering: answering,
		Question: status.Question{Request: q.ID, Expires: expires},
	}
}

// render quotes the model's words, so that they cannot pass for ours or for another choice.
func render(q runtime.Question) string {
	quote, whole := markdown.QuoteWithin(q.Text, maxQuestion)
	if !whole {
		quote += "…"
	}
	lines := []string{"❓ I have a question:", "", quote, ""}
	for i, choice := range q.Choices {
		lines = append(lines, fmt.Sprintf("%d. %s", i+1, oneLineCode(choice)))
	}
	return strings.TrimSpace(strings.Join(lines, "\n"))
}

func oneLineCode(text string) string {
	return markdown.Code(textutil.OneLine(text, maxChoice))
}

func howToAnswer(q runtime.Question) string {
	switch {
	case q.Multiple:
		return "Reply with one or more numbers or in your own words, or react with the numbers and then ✅."
	case len(q.Choices) > 0:
		return "Reply with a number or in your own words, or react with the number."
	default:
		return "Reply here to answer."
	}
}

func (a *Asker) describe(answering status.Answering) string {
	name := cmp.Or(a.opts.Directory.Person(answering.By).Name, answering.By.Npub())
	return markdown.Code(name) + " answered: " + oneLineCode(strings.Join(answering.Reply, ", "))
}

// Pending reports whether a question is open in a conversation, in any process.
func Pending(tx *store.Tx, id store.ConversationID) bool {
	return len(status.ModelQuestions(tx, id)) > 0
}
