package questions

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/address"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/poll"
	"buzz-hermes-acp/runtime/buzz/status"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// keycap follows a digit in the emoji for that number.
const keycap = "\u20E3"

var errMayBeUnposted = errors.New("the relay does not say whether it has the question")

// Take reports whether a message that was sent to the agent answers the conversation's question, and
// records it if so. A message that comes after the question's time is a request, so that it is not lost.
func (a *Asker) Take(ctx context.Context, id store.ConversationID, e *nostr.Event) (taken bool, err error) {
	var open []status.Post
	if err := a.opts.Store.Read(func(tx *store.Tx) { open = status.ModelQuestions(tx, id) }); err != nil || len(open) == 0 {
		return false, err
	}
	post := open[0]
	if time.Now().UnixMilli() >= post.Question.Expires {
		return false, nil
	}
	a.opts.Directory.LoadProfiles(ctx, e.PubKey, a.opts.Directory.Self())
	taken, err = a.record(ctx, id, post, e, a.readMessage(post, e))
	a.poller.Wake(id)
	if errors.Is(err, errMayBeUnposted) { // as a correction it still reaches the model
		return false, nil
	}
	return taken, err
}

// refresh returns a post as it is stored, after recording any answer that the relay has for it.
func (a *Asker) refresh(ctx context.Context, id store.ConversationID, post status.Post) status.Post {
	post = a.reload(id, post)
	if post.Answering.By != "" {
		return post
	}
	if err := a.readThread(ctx, id, post); err != nil {
		a.opts.Log.Debug("cannot look for an answer", "err", err)
	}
	return a.reload(id, post)
}

// readThread records the responses that the relay has for a post. It fails if it may have missed one.
func (a *Asker) readThread(ctx context.Context, id store.ConversationID, post status.Post) error {
	responses, err := poll.Fetch(ctx, a.opts.Directory, &post.Event, post.Answering.People, post.Answering.Since)
	for _, r := range responses {
		reply := readReaction(questionOf(post), r, responses)
		if r.Emoji == "" {
			reply = a.readMessage(post, r.Event)
		}
		if _, err := a.record(ctx, id, post, r.Event, reply); errors.Is(err, errMayBeUnposted) {
			return err
		} else if err != nil {
			a.opts.Log.Warn("cannot record an answer", "err", err)
		}
	}
	return err
}

func (a *Asker) reload(id store.ConversationID, post status.Post) status.Post {
	_ = a.opts.Store.Read(func(tx *store.Tx) { post, _ = stored(tx, id, post) }) // the next look tries again
	return post
}

// stored returns the stored version of a post, or else the post and false.
func stored(tx *store.Tx, id store.ConversationID, post status.Post) (status.Post, bool) {
	if p, open := status.ModelQuestion(tx, id, post.Event.ID); open {
		return p, true
	}
	return post, false
}

// record makes e the answer to a post, and reports whether it did. It does not if the reply is empty, the post is
// answered or closed, or e has been claimed as something else. If the relay has no post yet, e can never answer it.
func (a *Asker) record(ctx context.Context, id store.ConversationID, post status.Post, e *nostr.Event, reply runtime.Reply) (recorded bool, err error) {
	if len(reply) == 0 {
		return false, nil
	}
	arrived, err := a.opts.Status.HasArrived(ctx, id, &post.Event)
	if err != nil {
		return false, fmt.Errorf("%w: %w", errMayBeUnposted, err)
	}
	closing := "⚠️ " + a.describe(status.Answering{By: e.PubKey, Reply: reply}) + ". I cannot confirm that this reached the model."
	err = a.opts.Store.Write(func(tx *store.Tx) {
		post, open := stored(tx, id, post)
		answering := &post.Answering
		if !open || answering.By != "" || slices.Contains(answering.Earlier, e.ID) || store.ClaimsIn(tx).State(e.ID) != store.Unclaimed {
			return
		}
		if recorded = arrived; recorded {
			answering.By, answering.Reply, post.Question.Closing = e.PubKey, reply, closing
			a.opts.Dismiss(tx, id, message.Request{ID: e.ID, Place: post.Place})
		} else {
			answering.Earlier = append(answering.Earlier, e.ID)
		}
		status.UpdateQuestion(tx, id, post)
	})
	return recorded && err == nil, err
}

func questionOf(post status.Post) runtime.Question {
	return runtime.Question{Choices: post.Answering.Choices, Multiple: post.Answering.Multiple}
}

// readMessage returns the reply that a message gives to a post, or nil if it is no answer.
func (a *Asker) readMessage(post status.Post, e *nostr.Event) runtime.Reply {
	answering, root := post.Answering, e.Thread().Root
	switch {
	case !slices.Contains(nostr.MessageKinds(), e.Kind), !slices.Contains(answering.People, e.PubKey):
	case e.CreatedAt < answering.Since, slices.Contains(answering.Earlier, e.ID):
	case root != post.Place.Thread.Root && root != post.Event.ID && (root != "" || !post.Place.DM):
	case a.isForOthers(e):
	default:
		q, text := questionOf(post), a.opts.Directory.StripMentions(e)
		_, isCommand := runtime.ParseCommand(text)
		// "Cancel" stops the work, unless it is one of the choices.
		if _, isChoice := q.Choice(text); isChoice && !isCommand || !a.opts.IsControl(e) {
			return q.Read(text)
		}
	}
	return nil
}

// isForOthers reports whether a message is addressed to somebody, and not to the agent. A tag is not
// enough for one that begins with another name, since clients tag everybody in a direct message.
func (a *Asker) isForOthers(e *nostr.Event) bool {
	self, text := a.opts.Directory.Self(), strings.TrimSpace(message.Text(e))
	if !address.IsForSomeone(e) || a.opts.Names.NamesAgent(text, nil) || strings.Contains(text, self.Npub()) {
		return false
	}
	return markdown.StartsWithMention(text) || !e.Tags.Has("p", string(self))
}

// readReaction returns the reply that one of the responses to a question gives as a reaction, or nil.
func readReaction(q runtime.Question, r poll.Response, all []poll.Response) (reply runtime.Reply) {
	if !q.Multiple {
		return readEmoji(q, r.Emoji)
	}
	for i, choice := range q.Choices {
		picks := func(other poll.Response) bool { return other.PubKey == r.PubKey && other.Emoji == numberEmoji(i) }
		if r.Emoji == "✅" && slices.ContainsFunc(all, picks) {
			reply = append(reply, choice)
		}
	}
	return reply
}

func numberEmoji(index int) string { return strconv.Itoa(index+1) + keycap }

// readEmoji reads a choice's number, or a yes or a no where that is an answer.
func readEmoji(q runtime.Question, emoji string) runtime.Reply {
	word := map[string]string{"👍": "yes", "+": "yes", "✅": "yes", "👎": "no", "-": "no", "❌": "no"}[emoji]
	if word != "" && len(q.Choices) == 0 {
		return runtime.Reply{word}
	}
	var meant runtime.Reply
	for i, choice := range q.Choices {
		words := strings.FieldsFunc(strings.ToLower(choice), func(r rune) bool { return !unicode.IsLetter(r) })
		if emoji == numberEmoji(i) || len(words) > 0 && words[0] == word {
			meant = append(meant, choice)
		}
	}
	if len(meant) > 1 { // a yes does not choose between "Yes, all" and "Yes, only the old ones"
		return nil
	}
	return meant
}
