package runtime

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// CommandName is a slash command, without its slash.
type CommandName string

// The slash commands. They never reach the model and never wait for a turn.
const (
	CommandStop   CommandName = "stop"
	CommandNew    CommandName = "new"
	CommandModel  CommandName = "model"
	CommandStatus CommandName = "status"
	CommandSkills CommandName = "skills"
	CommandHelp   CommandName = "help"
)

// CommandInfo describes a command to users.
type CommandInfo struct {
	Name        CommandName
	Hint        string // what its optional argument is, if it takes one
	Description string
}

// Commands lists the slash commands.
func Commands() []CommandInfo {
	return []CommandInfo{
		{CommandStop, "", "Stop the work in progress"},
		{CommandNew, "", "Start this conversation afresh, with no memory of it"},
		{CommandModel, "name", "Show the models, or choose one for this conversation"},
		{CommandStatus, "", "Show the model and what is running"},
		{CommandSkills, "", "List the skills"},
		{CommandHelp, "", "List these commands"},
	}
}

// Command is a slash command as it was typed.
type Command struct {
	Name CommandName
	Arg  string
}

// ParseCommand recognises a message that begins with one of [Commands].
func ParseCommand(text string) (Command, bool) {
	word, rest := slashWord(text)
	name := CommandName(strings.ToLower(strings.TrimRight(word, ".!?")))
	return Command{name, rest}, slices.ContainsFunc(Commands(), func(c CommandInfo) bool { return c.Name == name })
}

// slashWord splits "/word rest". The word is empty if text does not begin with a slash.
func slashWord(text string) (word, rest string) {
	word, ok := strings.CutPrefix(strings.TrimSpace(text), "/")
	if !ok {
		return "", ""
	}
	if i := strings.IndexFunc(word, unicode.IsSpace); i >= 0 {
		return word[:i], strings.TrimSpace(word[i:])
	}
	return word, ""
}

// CommandScope is where a command applies.
type CommandScope struct {
	Conversation ConversationID
	// Choice is as [TurnOptions.Choice].
	Choice Choice
	// Withdraw says what /stop covers.
	Withdraw Withdrawal
}

const nothingRuns = "Nothing is running."

// Execute carries out a command and returns the Markdown that answers it. With an error, that
// names the cause.
func (rt *Runtime) Execute(ctx context.Context, c Command, scope CommandScope) (string, error) {
	reply, err := rt.execute(ctx, c, scope)
	if err != nil {
		reply = Explain(err)
	}
	return rt.Mask(reply), err
}

func (rt *Runtime) execute(ctx context.Context, c Command, scope CommandScope) (string, error) {
	id := scope.Conversation
	switch {
	case c.Name == CommandStop:
		stopped, err := rt.Stop(ctx, store.StopCommand, scope.Withdraw)
		if !stopped {
			return nothingRuns, err
		}
		return "Stopped.", nil
	case c.Name == CommandNew:
		return rt.reset(id, c.Arg)
	case c.Name == CommandModel && c.Arg != "":
		if err := rt.checkChoice(ctx, Choice{Model: c.Arg}); err != nil {
			return "", err
		}
		return fmt.Sprintf("This conversation now uses the model %.100q.", c.Arg), rt.opts.Store.Write(func(tx *store.Tx) {
			tx.UpdateConversation(id, func(conv *store.Conversation) { conv.Model = c.Arg })
		})
	case c.Name == CommandModel || c.Name == CommandStatus:
		return rt.describe(ctx, id, c.Name, scope.Choice)
	case c.Name == CommandSkills:
		return rt.describeSkills(ctx)
	}
	var help strings.Builder
	for _, info := range Commands() {
		usage := "/" + string(info.Name)
		if info.Hint != "" {
			usage += " [" + info.Hint + "]"
		}
		fmt.Fprintf(&help, "- `%s`: %s\n", usage, info.Description)
	}
	return help.String() + "- `/<skill> …`: Ask with one of the local skills", nil
}

func newSessionID() SessionID { return SessionID("buzz-" + strings.ToLower(rand.Text())) }

func (rt *Runtime) reset(id ConversationID, extra string) (string, error) {
	reply := "This conversation starts afresh from here."
	if extra != "" {
		reply += " Send your request as a message of its own."
	}
	return reply, rt.opts.Store.Write(func(tx *store.Tx) {
		tx.UpdateConversation(id, func(c *store.Conversation) {
			tx.DeleteHistory(c.Session) // the history that we keep for the old session can never be read again
			c.Session, c.ResetDate = newSessionID(), nostr.Now()
		})
	})
}

func (rt *Runtime) describe(ctx context.Context, id ConversationID, what CommandName, fallback Choice) (string, error) {
	var conv store.Conversation
	var open store.Turn
	var running bool
	if err := rt.opts.Store.Read(func(tx *store.Tx) {
		conv, _ = tx.Conversation(id)
		open, running = tx.Turn(id)
	}); err != nil {
		return "", err
	}
	catalog, err := rt.fetchCatalog(ctx)
	model := cmp.Or(conv.Model, fallback.Model, rt.opts.Choice.Model, cmp.Or(catalog.modelIDs()...), "the default")
	reply := fmt.Sprintf("The model is %s.", model)
	switch {
	case what == CommandModel:
		reply += fmt.Sprintf(" Choose with `/model NAME` from: %s.", nameSome(catalog.modelIDs()))
	case running && open.Stop == store.NoStop:
		reply += fmt.Sprintf(" A turn has been running for %s.", time.Since(open.StartedAt.Time()).Round(time.Second))
	default:
		reply += " " + nothingRuns
	}
	if err != nil {
		reply += " " + Explain(err)
	}
	return reply, nil
}
