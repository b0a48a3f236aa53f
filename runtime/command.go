package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime/followup"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/slash"
	"buzz-hermes-acp/runtime/store"
)

// CommandName is a slash command, without its slash.
type CommandName string

// The slash commands. Apart from /retry, they never reach the model and never wait for a turn.
const (
	CommandStop      CommandName = "stop"
	CommandNew       CommandName = "new"
	CommandRetry     CommandName = "retry"
	CommandReasoning CommandName = "reasoning"
	CommandUsage     CommandName = "usage"
	CommandModel     CommandName = "model"
	CommandStatus    CommandName = "status"
	CommandJobs      CommandName = "jobs"
	CommandSkills    CommandName = "skills"
	CommandHelp      CommandName = "help"
)

// CommandInfo is one row of the table of commands.
type CommandInfo struct {
	Name        CommandName
	Hint        string // what its optional argument is, if it takes one
	Description string

	// run carries the command out, and returns the Markdown that answers it.
	run func(commands, context.Context, invocation) (string, error)
}

// Commands lists the slash commands, in the order in which /help and editors show them.
func Commands() []CommandInfo {
	return []CommandInfo{
		{CommandStop, "", "Stop the work in progress", commands.stop},
		{CommandNew, "", "Start this conversation afresh, with no memory of it", commands.reset},
		{CommandModel, "name", "Show the models, or choose one for this conversation", commands.model},
		{CommandStatus, "", "Show the model and what is running", commands.status},
		{CommandJobs, "cancel ID", "List the jobs and background work that this conversation waits for, or cancel one", commands.jobs},
		{CommandSkills, "", "List the skills", commands.skills},
		{CommandHelp, "", "List these commands", commands.help},
		{CommandRetry, "what to change", "Try the last request again", commands.retry},
		{CommandReasoning, "effort", "Show the reasoning effort, or choose one for this conversation", commands.reasoning},
		{CommandUsage, "", "Show this conversation's tokens and cost", commands.usage},
	}
}

func findCommand(name CommandName) (CommandInfo, bool) {
	for _, info := range Commands() {
		if info.Name == name {
			return info, true
		}
	}
	return CommandInfo{}, false
}

// Command is a slash command as it was typed.
type Command struct {
	Name CommandName
	Arg  string
}

// ParseCommand recognises a message that begins with one of [Commands], and is no sentence about a
// path of that name. Any words may follow /stop, /new and /retry.
func ParseCommand(text string) (Command, bool) {
	word, rest := slash.Split(text)
	name := CommandName(strings.ToLower(strings.TrimRight(word, ".!?")))
	_, known := findCommand(name)
	if known && name != CommandStop && name != CommandNew && name != CommandRetry {
		line, _ := slash.Parse(text)
		known = !line.IsSurelyPath()
	}
	return Command{name, rest}, known
}

// StartsTurn reports whether the command is a request for work, and so waits for its turn as any request does.
func (c Command) StartsTurn() bool { return c.Name == CommandRetry }

// CommandScope is where a command applies.
type CommandScope struct {
	Conversation ConversationID
	// Choice is as [TurnOptions.Choice].
	Choice Choice
	// Withdraw says what /stop covers.
	Withdraw Withdrawal
	// Covers says which follow-ups /stop covers. If it is nil, those are the conversation's.
	Covers func(followup.FollowUp) bool
	// Only, unless it is nil, lists the commands that may be used.
	Only []CommandName
}

func (s CommandScope) allows(name CommandName) bool {
	return s.Only == nil || slices.Contains(s.Only, name)
}

// invocation is one use of a command.
type invocation struct {
	Command
	CommandScope
}

const nothingRuns = "Nothing is running."

// Execute carries out a command and returns the Markdown that answers it. With an error, that
// names the cause; [IsBadCommand] tells whether trying again could help.
func (rt *Runtime) Execute(ctx context.Context, c Command, scope CommandScope) (string, error) {
	if !scope.allows(c.Name) {
		refusal := Failf(ErrBadCommand, "`/%s` is only for members. `/help` lists what you can use.", c.Name)
		return Explain(refusal), refusal
	}
	info, _ := findCommand(c.Name)
	reply, err := info.run(commands{rt}, ctx, invocation{c, scope})
	if err != nil {
		reply = Explain(err)
	}
	return rt.Mask(reply), err
}

// IsBadCommand reports whether a command's error is an answer for the user, and no failure of ours.
func IsBadCommand(err error) bool {
	return errors.Is(err, ErrBadCommand) || errors.Is(err, ErrUnknownChoice)
}

// commands has a method for each slash command.
type commands struct{ rt *Runtime }

func (c commands) reset(ctx context.Context, in invocation) (string, error) {
	reply := "This conversation starts afresh from here."
	if in.Arg != "" {
		reply += " Send your request as a message of its own."
	}
	// A session that has had no prompt keeps its first memory, by which other machines find it.
	if conv, _, _ := c.rt.conversation(in.Conversation); conv.Listed && conv.Title == "" && c.rt.Sessions.neverBegun(ctx, conv.ID) {
		return reply, nil
	}
	var left store.Conversation
	err := c.rt.opts.Store.Write(func(tx *store.Tx) {
		store.ConversationsIn(tx).Update(in.Conversation, func(conv *store.Conversation) {
			store.SessionsIn(tx).Delete(conv.Session) // the history that we keep for the old session can never be read again
			left = *conv
			conv.Session, conv.ResetDate = nextSession(*conv), nostr.Now()
		})
	})
	if err == nil {
		c.rt.Sessions.markCleared(ctx, left)
	}
	return reply, err
}

func (commands) help(_ context.Context, in invocation) (string, error) {
	var help strings.Builder
	for _, info := range Commands() {
		if !in.allows(info.Name) {
			continue
		}
		usage := "/" + string(info.Name)
		if info.Hint != "" {
			usage += " [" + info.Hint + "]"
		}
		fmt.Fprintf(&help, "- `%s`: %s\n", usage, info.Description)
	}
	if in.Only != nil {
		return strings.TrimSpace(help.String()), nil
	}
	return help.String() + "- `/<skill> …`: Ask with one of the skills", nil
}
