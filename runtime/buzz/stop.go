package buzz

import (
	"context"
	"slices"
	"strings"
	"unicode"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/followup"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// stopWords mean /stop when one is the whole message and there is something to stop. Otherwise
// it may be the answer to a question of the model's.
var stopWords = []string{
	"stop", "stop it", "stop that", "stop now", "cancel", "cancel it", "cancel that", "abort", "halt",
	"stopp", "arrête", "arrêtez", "detente", "cancela", "стоп", "отмена", "停", "停止", "停下", "取消", "ストップ", "やめて", "中止", "멈춰", "중지",
}

// maxStopMessage keeps long messages from being searched for a stop word.
const maxStopMessage = 64

// parseCommand is [runtime.ParseCommand] with the harness's own word for stopping, which that
// passes on when it follows a mention.
func parseCommand(text string) (runtime.Command, bool) {
	if len(text) <= maxStopMessage && strings.Contains(text, "!") {
		if word := strings.ToLower(strings.Trim(text, " \n`*_.")); word == "!cancel" || word == "!stop" {
			return runtime.Command{Name: runtime.CommandStop}, true
		}
	}
	return runtime.ParseCommand(text)
}

// isStopWord reports whether text is nothing but a stop word, perhaps repeated or with "please".
func isStopWord(text string) bool {
	if len(text) > maxStopMessage || strings.ContainsAny(text, "?？") {
		return false
	}
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	words = slices.DeleteFunc(words, func(word string) bool { return word == "please" || word == "pls" })
	return slices.Contains(stopWords, strings.Join(slices.Compact(words), " "))
}

// stopCommand says what a /stop covers among one tier's work.
type stopCommand struct {
	*parts
	request message.Request
}

func (p *parts) asStop(r message.Request) stopCommand { return stopCommand{p, r} }

// covers returns the requests to stop. At a channel's top level those are its sender's anywhere in the channel.
// Elsewhere they are those that are in its thread or began it, and those that [stopCommand.coversAllOf] names.
func (s stopCommand) covers(tx *store.Tx) (ids []runtime.ConversationID, chosen func(message.Request) bool) {
	stop := s.request
	if !isTopLevel(stop) && stop.Place.AtChannelTop() { // it replies to a post about the turn that runs there
		return s.scope.Conversations(stop.Place), func(r message.Request) bool {
			return r.Event.PubKey == stop.Event.PubKey || r.Place.AtChannelTop() && store.ClaimsIn(tx).State(r.ID).Held()
		}
	}
	if !isTopLevel(stop) {
		root := stop.Place.Thread.Root
		return s.scope.Conversations(stop.Place), func(r message.Request) bool {
			return s.coversAllOf(s.scope.Conversation(r.Place), r.Event.PubKey) || r.Place.Thread.Root == root || r.MessageID() == root
		}
	}
	for _, u := range store.BacklogIn(tx).Conversations() {
		if u.Channel == stop.Place.Channel && s.owns(u.Conversation) {
			ids = append(ids, u.Conversation)
		}
	}
	return ids, func(r message.Request) bool { return r.Event.PubKey == stop.Event.PubKey }
}

// coversAllOf reports whether a /stop in a thread or a direct message covers what somebody asked for in a conversation.
// It covers its own conversation, but only its sender's part of one that it shares with the channel's top level.
func (s stopCommand) coversAllOf(id runtime.ConversationID, asker nostr.PubKey) bool {
	stop := s.request
	return id == s.scope.Conversation(stop.Place) && (!isSharedWithTop(stop.Place) || asker == stop.Event.PubKey)
}

// isSharedWithTop reports whether a place has the conversation of a channel's top level, in which people talk about different things.
func isSharedWithTop(p message.Place) bool { return p.Shared || p.AtChannelTop() }

// isTopLevel reports whether a request was sent at the top level of a channel that is no direct message.
func isTopLevel(r message.Request) bool {
	return !r.Place.DM && (r.Place.Thread.Root == r.ID || r.Place.AtChannelTop() && r.Event.Thread().Root == "")
}

// coversFollowUp is [stopCommand.covers] for follow-ups.
func (s stopCommand) coversFollowUp(f followup.FollowUp) bool {
	if !isTopLevel(s.request) {
		return s.coversAllOf(f.Conversation, f.Origin.Asker)
	}
	return f.Origin.Channel == s.request.Place.Channel && f.Origin.Asker == s.request.Event.PubKey
}

// hasWork reports whether the command would end any other request.
func (s stopCommand) hasWork(tx *store.Tx) bool {
	ids, chosen := s.covers(tx)
	return store.ClaimsIn(tx).State(s.request.ID) == store.Unclaimed && slices.ContainsFunc(ids, func(id runtime.ConversationID) bool {
		return slices.ContainsFunc(message.Requests(store.ClaimsIn(tx).Open(id)), chosen)
	})
}

// withdrawal is the command's [runtime.Withdrawal].
func (s stopCommand) withdrawal(tx *store.Tx) ([]runtime.ConversationID, bool) {
	ids, chosen := s.covers(tx)
	return s.withdraw(tx, ids, store.StopCommand, chosen)
}

// stop ends those of the requests that are open, their corrections, and the turns that hold them.
func (p *parts) stop(ctx context.Context, why store.StopReason, requests []message.Request) error {
	chosen := func(r message.Request) bool {
		return slices.ContainsFunc(requests, func(other message.Request) bool { return other.MessageID() == r.MessageID() })
	}
	_, err := p.rt.Stop(ctx, why, func(tx *store.Tx) ([]runtime.ConversationID, bool) {
		return p.withdraw(tx, p.conversations(requests), why, chosen)
	})
	return err
}

// withdraw is the body of a [runtime.Withdrawal]: it ends the chosen open requests of some conversations.
func (p *parts) withdraw(tx *store.Tx, ids []runtime.ConversationID, why store.StopReason, chosen func(message.Request) bool) (running []runtime.ConversationID, withdrew bool) {
	for _, id := range ids {
		found, held := withdrawRequests(tx, id, why, chosen)
		if held {
			running = append(running, id)
		}
		withdrew = withdrew || found
		p.sink.clearAcknowledgements(tx, id)
	}
	tx.OnCommit(p.wake) // a stopped turn whose process has died must still be closed
	return running, withdrew
}
