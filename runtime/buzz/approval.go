package buzz

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// verdictPoll, times the number of requests waiting in all copies, is the pause between two
	// looks at the relay. Together they make at most 100 of the 300 calls allowed in a minute.
	verdictPoll = 600 * time.Millisecond
	// maxShownCommand leaves room in one message for the words around the command.
	maxShownCommand = maxMessageBytes - 4096

	// A code alternates letters and digits that cannot be confused, and is no word and no hash.
	codeLetters, codeDigits = "GHJKMNPQRTVWXY", "2346789"
	codeLength              = 6
	// maxVerdict has room for both words and their Markdown.
	maxVerdict = 64

	expired = "⌛ Expired: the command was not run."
)

// verdict is an approver's answer in words.
type verdict struct {
	yes  bool
	code string // upper case
}

// parseVerdict accepts "approve CODE" and "deny CODE", and nothing more or less.
func parseVerdict(text string) (verdict, bool) {
	if len(text) > maxVerdict {
		return verdict{}, false
	}
	words := strings.Fields(strings.ToUpper(strings.Trim(strings.NewReplacer("`", "", "*", "").Replace(text), ".! \n")))
	if len(words) != 2 || words[0] != "APPROVE" && words[0] != "DENY" {
		return verdict{}, false
	}
	return verdict{yes: words[0] == "APPROVE", code: words[1]}, true
}

func codeAlphabet(i int) string { return [2]string{codeLetters, codeDigits}[i%2] }

func newCode() string {
	code := make([]byte, codeLength)
	rand.Read(code)
	for i, b := range code {
		code[i] = codeAlphabet(i)[int(b)%len(codeAlphabet(i))]
	}
	return string(code)
}

func isCode(s string) bool {
	for i, r := range s {
		if !strings.ContainsRune(codeAlphabet(i), r) {
			return false
		}
	}
	return len(s) == codeLength
}

// approve asks the approvers in the thread, and waits for one of them.
func (t *Teammate) approve(ctx context.Context, j *job, a runtime.Approval) bool {
	shown := markdown.Visible(a.Command)
	command := markdown.Fence(shown, "")
	if refusal := cmp.Or(a.Refusal, t.cannotAsk(j.place, a.Command, command)); refusal != "" {
		t.reportDenial(j, refusal, command, a.Command != "")
		return false
	}
	text := fmt.Sprintf("🔐 May I run this? Reason: %s\n\n%s", markdown.Code(fmt.Sprintf("%.500s", markdown.Visible(cmp.Or(a.Reason, "none given")))), command)
	if shown != a.Command {
		text += "\n\nIt contains invisible characters, shown here as escapes."
	}
	code := newCode()
	ask := fmt.Sprintf("%s\n\nReact with ✅ or ❌, or reply `approve %s` or `deny %[2]s`.", text, code)
	tags := nostr.Tags{noticeTag("approval")}
	for _, key := range t.opts.Approvers {
		tags = append(tags, nostr.Tag{"p", string(key)})
	}
	s := sign{Place: j.place, Text: text, Event: t.sign(j.place.message(ask, tags...))}

	ctx, cancel := context.WithTimeout(ctx, t.opts.ApprovalTimeout)
	defer cancel()
	outcome, yes := expired, false
	if err := t.putUp(ctx, j.id, store.ApprovalSign, &s); err != nil && ctx.Err() == nil {
		t.log.Warn("cannot ask for approval", "err", err)
		t.reportDenial(j, "I could not post the request for approval", command, true)
	} else if by, answer := t.awaitVerdict(ctx, j, &s.Event, code); by != "" {
		name := markdown.Code(cmp.Or(t.known.person(by).Name, by.Npub()))
		outcome, yes = "❌ Denied by "+name+".", answer
		if yes {
			outcome = "✅ Approved by " + name + ", for this once."
		}
		t.log.Info("approval decided", "by", by, "approved", yes, "request", s.Event.ID)
	} else if why, ok := errors.AsType[*runtime.Failure](context.Cause(ctx)); ok {
		outcome += " " + why.Notice
	}
	err := t.rt.Store().Write(func(tx *store.Tx) { t.takeDown(tx, j.id, s, editOf(&s.Event, text+"\n\n"+outcome)) })
	return yes && err == nil
}

// cannotAsk returns why nobody can be asked, as a clause that follows "because", or "".
func (t *Teammate) cannotAsk(p Place, command, fenced string) string {
	members := t.known.channel(p.Channel).Members
	switch {
	case t.opts.Mute:
		return "I cannot ask anyone while BUZZ_HERMES_PUBLISH is false"
	case len(t.opts.Approvers) == 0:
		return "no approver is known; set BUZZ_HERMES_APPROVERS"
	case strings.TrimSpace(command) == "":
		return "I was not told what it is"
	case len(fenced) > maxShownCommand:
		return "it is too long to show whole"
	case p.DM && len(members) > 0 && !slices.ContainsFunc(t.opts.Approvers, func(k nostr.PubKey) bool { return slices.Contains(members, k) }):
		return "no approver is in this direct message"
	}
	return ""
}

func (t *Teammate) reportDenial(j *job, because, fenced string, known bool) {
	text := "A command needed approval, and I denied it because " + because + "."
	if t.opts.Mute {
		j.note(text)
		return
	}
	if known && len(fenced) <= maxShownCommand {
		text += "\n\n" + fenced
	}
	d := draft{place: j.place, text: "⛔ " + text, tags: nostr.Tags{noticeTag("denial"), nonceTag()}}
	if err := t.rt.Store().Write(func(tx *store.Tx) { t.post(tx, j.id, t.letters(d)...) }); err != nil {
		j.note(text)
	}
	wait.Nudge(t.letterWaits)
}

// awaitVerdict watches the relay, since the harness forwards neither reactions nor untagged
// replies. It returns no key if ctx ends first.
func (t *Teammate) awaitVerdict(ctx context.Context, j *job, request *nostr.Event, code string) (by nostr.PubKey, yes bool) {
	reactions := nostr.Filter{Kinds: []nostr.Kind{nostr.KindReaction}, Authors: t.opts.Approvers, Refs: []nostr.ID{request.ID}}
	replies := nostr.Filter{
		Kinds: nostr.MessageKinds(), Authors: t.opts.Approvers, Channels: []nostr.ChannelID{j.place.Channel},
		Since: request.CreatedAt - clockSlack, Limit: channelMessages,
	}
	for {
		waiting := 1
		_ = t.rt.Store().Read(func(tx *store.Tx) { waiting = max(1, tx.CountSigns(store.ApprovalSign)) })
		select {
		case <-ctx.Done():
			return "", false
		case <-j.verdictWaits:
		case <-time.After(time.Duration(waiting) * verdictPoll):
		}
		events, err := t.lookUp(ctx, append(t.known.missingPeople(append(slices.Clip(t.opts.Approvers), t.self)), reactions, replies)...)
		if err != nil {
			t.log.Debug("cannot look for an approval", "err", err)
		}
		for i := range events {
			e := &events[i]
			if !reactions.Matches(e) && !replies.Matches(e) {
				continue
			}
			if answer, ok := t.verdictOf(e, request.ID, code); ok && !answer {
				return e.PubKey, false // among answers that arrive together, a no wins
			} else if ok && by == "" {
				by = e.PubKey
			}
		}
		if by != "" {
			return by, true
		}
	}
}

func (t *Teammate) verdictOf(e *nostr.Event, request nostr.ID, code string) (yes, ok bool) {
	if e.Kind != nostr.KindReaction {
		answer, ok := parseVerdict(t.unaddressed(e))
		return answer.yes, ok && answer.code == code
	}
	// A reaction is to the last event that it names.
	targets, emoji := e.Tags.Named("e"), strings.TrimSuffix(strings.TrimSpace(e.Content), "\uFE0F")
	return emoji == "✅", targets[len(targets)-1].At(1) == string(request) && (emoji == "✅" || emoji == "❌")
}
