package buzz

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

// control recognises a slash command or an answer to an approval request, and returns what deals
// with it, which never waits for the conversation's lease. For any other message it returns nil.
func (t *Teammate) control(ctx context.Context, m mention, emit func(runtime.Event)) (act func() error, err error) {
	if mayHideControl(m.Event.Content) {
		t.meet(ctx, append(mentioned(&m.Event), t.self))
	}
	text, id := t.unaddressed(&m.Event), t.conversation(m.Place)
	if command, ok := runtime.ParseCommand(text); ok {
		return func() error { return t.obey(ctx, m, command, emit) }, nil
	}
	answer, ok := parseVerdict(text)
	if ok && !isCode(answer.code) { // a mistyped code, if a request waits; otherwise ordinary words
		err = t.rt.Store().Read(func(tx *store.Tx) {
			ok = slices.ContainsFunc(tx.Signs(id), func(s store.Sign) bool { return s.Purpose == store.ApprovalSign })
		})
	}
	if !ok || err != nil {
		return nil, err
	}
	return func() error {
		// The copy that asked reads the answer from the relay, where it is signed.
		if j := t.job(id); j != nil {
			wait.Nudge(j.verdictWaits)
		}
		return t.rt.Store().Write(func(tx *store.Tx) { t.settle(tx, []mention{m}) })
	}, nil
}

// obey carries out a command and queues its reply, once however often it is offered.
func (t *Teammate) obey(ctx context.Context, m mention, command runtime.Command, emit func(runtime.Event)) error {
	lock, err := t.rt.Store().Lock(ctx, "command/"+string(m.Message), nil)
	if err != nil {
		return err
	}
	defer lock.Release()
	var done bool
	if err := t.rt.Store().Read(func(tx *store.Tx) { _, done = tx.Claim(string(m.Message)) }); err != nil || done {
		return err
	}
	reply, err := t.execute(ctx, m, command)
	if err != nil {
		return err
	}
	if emit != nil {
		emit(runtime.Notice(reply))
	}
	// The reply notifies a person, and must not wake an agent.
	asking, cancel := context.WithTimeout(ctx, blipPatience)
	defer cancel()
	_, _ = t.lookUp(asking, append(t.known.missingPeople([]nostr.PubKey{m.Event.PubKey}), t.known.missingChannel(m.Place.Channel)...)...)
	letters := t.letters(draft{place: m.Place, text: reply, answers: []mention{m}, unwitnessed: true, tags: nostr.Tags{noticeTag("command")}})
	defer wait.Nudge(t.letterWaits)
	return t.rt.Store().Write(func(tx *store.Tx) {
		tx.PutClaim(t.claim(m, store.Settled))
		t.post(tx, t.conversation(m.Place), letters...)
	})
}

func (t *Teammate) execute(ctx context.Context, m mention, c runtime.Command) (string, error) {
	id := t.conversation(m.Place)
	if c.Name == runtime.CommandStop {
		return t.stop(ctx, m)
	}
	reply, err := t.rt.Execute(ctx, id, c, m.Choice)
	if errors.Is(err, runtime.ErrUnknownChoice) {
		return reply, nil
	} else if err != nil || c.Name != runtime.CommandStatus {
		return reply, err
	}
	status, err := t.Status()
	// Other channels are none of this one's business.
	waiting := len(slices.DeleteFunc(status.Work, func(w Work) bool { return w.Running || w.Place.Channel != m.Place.Channel }))
	unsent := len(slices.DeleteFunc(status.Undelivered, func(u Undelivered) bool { return u.Place.Channel != m.Place.Channel }))
	if waiting+unsent > 0 {
		reply += fmt.Sprintf(" In this channel, messages waiting: %d; answers not yet delivered: %d.", waiting, unsent)
	}
	return reply, err
}

// stop ends the conversation's work or, at a channel's top level, the sender's work in the channel.
func (t *Teammate) stop(ctx context.Context, m mention) (string, error) {
	ids, chosen := []runtime.ConversationID{t.conversation(m.Place)}, func(mention) bool { return true }
	if m.Place.Thread.Root == m.Message {
		if err := t.rt.Store().Read(func(tx *store.Tx) { ids = tx.Unfinished() }); err != nil {
			return "", err
		}
		ids = slices.DeleteFunc(ids, func(id runtime.ConversationID) bool { return channelOf(id) != m.Place.Channel })
		chosen = func(other mention) bool { return other.Event.PubKey == m.Event.PubKey }
	}
	stopped, err := t.halt(ctx, ids, store.HaltStop, chosen)
	return runtime.StopReply(stopped), err
}

// isControl reports whether e is meant for us rather than for the model.
func (t *Teammate) isControl(e *nostr.Event) bool {
	text := t.unaddressed(e)
	_, isCommand := runtime.ParseCommand(text)
	answer, isVerdict := parseVerdict(text)
	return isCommand || isVerdict && isCode(answer.code)
}

// unaddressed returns a message without its leading mentions. A name of several words is
// recognised if it belongs to someone whom the message tags.
func (t *Teammate) unaddressed(e *nostr.Event) string {
	names := []string{t.opts.Name}
	for _, key := range append(mentioned(e), t.self) {
		printed, _ := t.known.printed.Get(key)
		names = append(names, t.known.person(key).Name, printed)
	}
	text := strings.TrimSpace(Text(e))
	for strings.HasPrefix(text, "@") || strings.HasPrefix(text, "nostr:n") || strings.HasPrefix(text, "npub1") {
		end := strings.IndexFunc(text, unicode.IsSpace)
		if end < 0 {
			return ""
		}
		for _, name := range names {
			if n := 1 + len(name); n > end && n <= len(text) && strings.EqualFold(text[1:n], name) {
				if next, _ := utf8.DecodeRuneInString(text[n:]); !unicode.IsLetter(next) && !unicode.IsDigit(next) {
					end = n
				}
			}
		}
		text = strings.TrimLeftFunc(text[end:], func(r rune) bool { return unicode.IsSpace(r) || r == ',' || r == ':' })
	}
	return text
}

// mayHideControl reports whether a command could follow a name of several words, which is worth
// fetching the names for.
func mayHideControl(text string) bool {
	words := strings.Fields(fmt.Sprintf("%.*s", 4*maxName, text))
	for i := 2; i < len(words) && words[0][0] == '@'; i++ {
		rest := strings.Join(words[i:], " ")
		_, isCommand := runtime.ParseCommand(rest)
		if _, isVerdict := parseVerdict(rest); isCommand || isVerdict {
			return true
		}
	}
	return false
}

func mentioned(e *nostr.Event) []nostr.PubKey {
	var keys []nostr.PubKey
	for _, tag := range e.Tags.Named("p") {
		if len(keys) < maxMentions {
			keys = append(keys, nostr.PubKey(tag.At(1)))
		}
	}
	return keys
}
