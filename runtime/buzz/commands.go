package buzz

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/approval"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/outbox"
	"buzz-hermes-acp/runtime/followup"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/slash"
	"buzz-hermes-acp/runtime/store"
)

const (
	// recipientsTimeout is how long a reply waits to learn which of its recipients are agents.
	recipientsTimeout = time.Second
	// commandLockTimeout bounds the wait for another process that is carrying out the same command.
	commandLockTimeout = 30 * time.Second
)

// threadCommands are those that mislead at a channel's top level, where they begin a conversation of their own.
var threadCommands = []runtime.CommandName{runtime.CommandJobs, runtime.CommandNew, runtime.CommandModel, runtime.CommandReasoning, runtime.CommandUsage}

const newInSharedThread = "This thread shares the channel's conversation, so I have forgotten nothing. To start all of it afresh, send `/new` at the channel's top level."

// sharesChannelMemory reports whether a request's thread looks like a conversation of its own, and has the one of its channel's top level.
func (in *intake) sharesChannelMemory(r message.Request) bool {
	return r.Place.Shared && r.Place.Thread.Root != "" && !isTopLevel(r) && !r.Place.DM && !in.scope.ChannelWide
}

// parsedMessage is what a message says to the agent.
type parsedMessage struct {
	text      string // without its leading mentions
	command   runtime.Command
	isCommand bool
}

func (in *intake) read(ctx context.Context, e *nostr.Event) parsedMessage {
	loadAddressees(ctx, in.dir, e)
	said := parsedMessage{text: in.dir.StripMentions(e)}
	said.command, said.isCommand = parseCommand(said.text)
	return said
}

// mayStop reports whether the message is a /stop, or a word that means one if there is work to stop.
func (said parsedMessage) mayStop() bool {
	return said.command.Name == runtime.CommandStop || isStopWord(said.text)
}

// control recognises a message that is meant for this program: a slash command, or an answer to a
// request for approval or to the model's question. It returns the function that deals with it and gives the reply, if any.
// That never waits for a turn. For any other message it returns nil, as it does for a /retry that it
// has made into a request.
func (in *intake) control(ctx context.Context, request *message.Request, said parsedMessage) (carryOut func() (string, error), err error) {
	r, text, command, ok := *request, said.text, said.command, said.isCommand
	if !ok {
		answers, err := in.answersQuestion(ctx, r)
		if answers || err != nil {
			return func() (string, error) { return "", nil }, err
		}
	}
	if !ok && isStopWord(text) {
		command = runtime.Command{Name: runtime.CommandStop}
		if err := in.db.Read(func(tx *store.Tx) {
			ok = in.asStop(r).hasWork(tx) || in.guests != nil && in.guests.asStop(asGuests(r)).hasWork(tx)
		}); err != nil {
			return nil, err
		}
	}
	var refusal string
	switch {
	case !ok:
		refusal, err = in.refusal(ctx, r, text)
	case command.Name == runtime.CommandNew && in.sharesChannelMemory(r):
		refusal = newInSharedThread
	case command.StartsTurn():
		refusal, err = retries{&in.parts, in.admission}.prepare(ctx, request)
	default:
		execute := func() (string, error) { return in.execute(ctx, r, command) }
		return func() (string, error) { return in.runCommand(ctx, r, command.Name, execute) }, nil
	}
	if err != nil {
		return nil, err
	} else if refusal != "" {
		refuse := func() (string, error) { return refusal, nil }
		return func() (string, error) { return in.runCommand(ctx, r, "", refuse) }, nil
	}
	if decision, _ := approval.ParseDecision(text); !decision.HasCode() {
		return nil, nil
	}
	return func() (string, error) { return "", in.admission.takeUnknownCode(ctx, r) }, nil
}

// answersQuestion offers a message to the model's open question. It also reports true for a message
// that was dealt with before, as an answer that the turn found on the relay is.
func (in *intake) answersQuestion(ctx context.Context, r message.Request) (answers bool, err error) {
	if answers, err = in.sink.takeAnswer(ctx, in.scope.Conversation(r.Place), r); answers || err != nil {
		return answers, err
	}
	err = in.db.Read(func(tx *store.Tx) {
		claim := store.ClaimsIn(tx).Get(r.ID)
		answers = claim.State == store.Settled && claim.Role == store.ControlRole
	})
	return answers, err
}

// dismissAnswer keeps a message that answered something of ours from becoming a request.
func dismissAnswer(tx *store.Tx, id runtime.ConversationID, r message.Request) {
	dismissControl(tx, id, r, store.ControlRole)
}

// refusal is [runtime.Skills.Refusal], except that a message which was once taken as a request stays one.
func (in *intake) refusal(ctx context.Context, r message.Request, text string) (string, error) {
	if _, named := slash.Parse(text); !named {
		return "", nil
	}
	if state, err := readClaimState(in.db, r.ID); err != nil || state != store.Unclaimed {
		return "", err
	}
	return in.rt.Skills.Refusal(ctx, text), nil
}

// runCommand calls execute and queues its reply, once however often the command is offered. The name
// is "" for a command that is refused.
func (in *intake) runCommand(ctx context.Context, r message.Request, name runtime.CommandName, execute func() (string, error)) (string, error) {
	waiting, cancel := context.WithTimeout(ctx, commandLockTimeout)
	defer cancel()
	lock, err := in.db.Lock(waiting, "command/"+string(r.ID))
	if err != nil {
		return "", err
	}
	defer lock.Release()
	if state, err := readClaimState(in.db, r.ID); err != nil || state != store.Unclaimed {
		return "", err
	}
	reply, err := execute()
	if err != nil {
		return "", err
	}
	id, requests := in.scope.Conversation(r.Place), []message.Request{r}
	loadRecipients(ctx, in.dir, requests)
	role := store.ControlRole
	if name == runtime.CommandNew {
		role = store.ResetRole
	}
	return reply, in.db.Write(func(tx *store.Tx) {
		dismissControl(tx, id, r, role)
		in.sink.postNotice(tx, id, message.Draft{Place: r.Place, Text: reply, Answers: requests, NeedsDedup: true, Tags: nostr.Tags{message.NoticeTag("command")}})
	})
}

func (in *intake) execute(ctx context.Context, r message.Request, c runtime.Command) (string, error) {
	stop := in.asStop(r)
	scope := runtime.CommandScope{Conversation: in.scope.Conversation(r.Place), Choice: r.Choice, Withdraw: stop.withdrawal, Covers: stop.coversFollowUp}
	switch {
	case in.forGuests:
		scope.Choice, scope.Only, scope.Covers = runtime.Choice{}, guestCommands, func(followup.FollowUp) bool { return false }
	case in.guests != nil && c.Name == runtime.CommandStop:
		both, err := stopGuests(ctx, in.guests, r, scope.Withdraw)
		if err != nil {
			return "", err
		}
		scope.Withdraw = both
	}
	reply, err := in.rt.Execute(ctx, c, scope)
	if runtime.IsBadCommand(err) {
		return reply, nil
	}
	startsConversation := r.Place.Thread.Root == r.ID && !in.scope.WholeChannel(r.Place)
	if startsConversation && slices.Contains(threadCommands, c.Name) {
		reply += fmt.Sprintf(" This applies only to the new thread that your command began. For another thread, send `/%s` there.", c.Name)
	}
	if in.sharesChannelMemory(r) && slices.Contains(threadCommands, c.Name) {
		reply += " This thread shares the channel's conversation, so this applies to the whole channel."
	}
	if err != nil || c.Name != runtime.CommandStatus {
		return reply, err
	}
	status, err := ReadStatus(in.db)
	// Other channels are none of this one's business.
	waiting := len(slices.DeleteFunc(status.Work, func(m OpenMessage) bool { return m.Running || m.Place.Channel != r.Place.Channel }))
	unsent := len(slices.DeleteFunc(status.Undelivered, func(u outbox.Undelivered) bool { return u.Place.Channel != r.Place.Channel }))
	if waiting+unsent > 0 {
		reply += fmt.Sprintf(" In this channel, messages waiting: %d; answers not yet delivered: %d.", waiting, unsent)
	}
	return reply, err
}

// isControl reports whether e looks meant for this program rather than for the model.
func isControl(dir *directory.Directory, e *nostr.Event) bool {
	text := dir.StripMentions(e)
	_, isCommand := parseCommand(text)
	decision, isDecision := approval.ParseDecision(text)
	return isCommand || isStopWord(text) || isDecision && decision.HasCode()
}

// loadAddressees fetches the names of those whom e tags, if a command could follow a name of several words.
func loadAddressees(ctx context.Context, dir *directory.Directory, e *nostr.Event) {
	if mayHideControl(message.Text(e)) {
		dir.Forget(dir.Self()) // the agent may just have been renamed
		dir.LoadProfiles(ctx, append(message.Tagged(e), dir.Self())...)
	}
}

func mayHideControl(text string) bool {
	if !markdown.StartsWithMention(text) {
		return false
	}
	words := strings.FieldsFunc(fmt.Sprintf("%.*s", 4*message.MaxName, text), markdown.EndsMention)
	for i := 2; i < len(words); i++ {
		rest := strings.Join(words[i:], " ")
		_, isCommand := parseCommand(rest)
		_, isDecision := approval.ParseDecision(rest)
		_, isNamed := slash.Parse(rest)
		if isCommand || isNamed || isDecision || isStopWord(rest) {
			return true
		}
	}
	return false
}

// loadRecipients learns who asked and who is in the channel, for a reply whose context was not
// fetched. The reply notifies people, and must not wake an agent.
func loadRecipients(ctx context.Context, dir *directory.Directory, requests []message.Request) {
	ctx, cancel := context.WithTimeout(ctx, recipientsTimeout)
	defer cancel()
	place := requests[0].Place
	_, _ = dir.Query(ctx, append(dir.MissingPeople(message.Authors(message.Events(requests))...), dir.MissingChannel(place.Channel)...)...)
	if place.DM {
		dir.LoadProfiles(ctx, dir.Channel(place.Channel).Members...)
	}
}
