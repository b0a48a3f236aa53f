package activity

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// commandWindow is how far from our clock a command may be dated. The relay allows the same.
	commandWindow = 300 * time.Second
	// commandTimeout leaves time for the result, for which the owner's app waits ten seconds.
	commandTimeout = 8 * time.Second
	// maxField and maxChannelID bound the texts of a command, since the result repeats them.
	maxField, maxChannelID = 256, 128
)

// The types of command.
const (
	cancelTurn       = "cancel_turn"
	cancelThreadTurn = "cancel_thread_turn"
	switchModel      = "switch_model"
)

// Status is what became of a command.
type Status string

// The statuses of a command.
const (
	// Sent means that a running turn was told. After a change of model, [Switched] follows.
	Sent             Status = "sent"
	Switched         Status = "switched"
	NoActiveTurn     Status = "no_active_turn"
	AmbiguousTarget  Status = "ambiguous_target"
	TurnEnding       Status = "turn_ending"
	UnsupportedModel Status = "unsupported_model"
	Failure          Status = "failure"
)

// Agent carries out the owner's commands.
type Agent interface {
	// Cancel stops the turn in one thread of a channel or, if root is "", the channel's only turn.
	Cancel(ctx context.Context, channel nostr.ChannelID, root nostr.ID) (Status, error)
	// SwitchModel gives the channel's only running conversation, or else its only idle one, another model.
	SwitchModel(ctx context.Context, channel nostr.ChannelID, model string) (Status, error)
}

type command struct {
	Type       string          `json:"type"`
	Channel    nostr.ChannelID `json:"channelId"`
	RequestID  *string         `json:"requestId"`
	ThreadRoot nostr.ID        `json:"threadRootId"`
	Model      string          `json:"modelId"`
}

type resultPayload struct {
	Type      string  `json:"type"`
	Status    Status  `json:"status"`
	RequestID *string `json:"requestId"`
	Model     string  `json:"modelId,omitempty"`
}

// Controller hears the owner's commands, and has each carried out once by one of the processes that share a state.
type Controller struct {
	feed    *Feed
	db      *store.Store
	agent   Agent
	started nostr.Timestamp
}

// NewController returns a controller that answers through feed, and ignores what is dated before now.
func NewController(feed *Feed, db *store.Store, agent Agent) *Controller {
	return &Controller{feed: feed, db: db, agent: agent, started: nostr.Now()}
}

// Listen takes commands from a socket until that or ctx ends, or the relay refuses the subscription for good.
func (c *Controller) Listen(ctx context.Context, socket *relay.Socket) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	retry.Reconnect(ctx, retry.Policy{First: time.Second, Longest: time.Minute}, func() error {
		err := c.subscribe(ctx, socket)
		if relay.IsFinal(err) {
			c.feed.opts.Log.Info("the relay does not pass on the owner's commands", "reason", err)
		}
		if socket.Err() != nil || relay.IsFinal(err) {
			stop()
		}
		return err
	}, func(err error, _ time.Duration) {
		c.feed.opts.Log.Debug("cannot hear the owner's commands", "err", err)
	})
}

func (c *Controller) subscribe(ctx context.Context, socket *relay.Socket) error {
	opts := c.feed.opts
	sub, err := socket.Subscribe(ctx, nostr.Filter{Kinds: []nostr.Kind{nostr.KindActivity}, Mentions: []nostr.PubKey{opts.Key.Public()}, Since: c.started})
	if err != nil {
		return err
	}
	defer sub.Close()
	return sub.Each(ctx, func(e *nostr.Event) error {
		if err := c.hear(ctx, e); err != nil {
			opts.Log.Debug("ignored a control frame", "event", e.ID, "author", e.PubKey, "reason", err)
		}
		return nil
	})
}

// hear takes an event whose signature is verified. Its error says why that was ignored.
func (c *Controller) hear(ctx context.Context, e *nostr.Event) error {
	cmd, err := c.open(e)
	if err != nil {
		return err
	}
	if err := c.claim(e); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	c.feed.queue.closeFor(0) // a relay that passes a command on knows the owner by now
	status, err := c.carryOut(ctx, cmd)
	if err != nil {
		status = Failure
		c.feed.opts.Log.Warn("the owner's command failed", "command", cmd.Type, "channel", cmd.Channel, "err", err)
	} else {
		c.feed.opts.Log.Info("the owner sent a command", "command", cmd.Type, "channel", cmd.Channel, "status", status)
	}
	c.answer(cmd, status)
	if cmd.Type == switchModel && status == Sent {
		c.answer(cmd, Switched)
	}
	return nil
}

// open checks that an event is a recent command of the owner's for this agent, and decrypts it.
func (c *Controller) open(e *nostr.Event) (cmd command, err error) {
	opts := c.feed.opts
	hasOnly := func(name, value string) bool { return len(e.Tags.Named(name)) == 1 && e.Tags.Value(name) == value }
	switch self := string(opts.Key.Public()); {
	case e.PubKey != opts.Owner:
		return cmd, errors.New("it is not the owner's")
	case !hasOnly("p", self) || !hasOnly(agentTag, self) || !hasOnly(frameTag, controlFrame):
		return cmd, errors.New("its tags are not those of a command for this agent")
	case time.Since(e.CreatedAt.Time()).Abs() > commandWindow:
		return cmd, errors.New("its date is too far from our clock")
	}
	key, err := c.feed.key()
	if err != nil {
		return cmd, err
	}
	text, err := key.Decrypt(e.Content)
	if err != nil {
		return cmd, err
	}
	if err := json.Unmarshal(text, &cmd); err != nil {
		return cmd, err
	}
	return cmd, cmd.check()
}

func (cmd command) check() error {
	switch requestID := *cmp.Or(cmd.RequestID, new("")); {
	case cmd.Type != cancelTurn && cmd.Type != cancelThreadTurn && cmd.Type != switchModel:
		return fmt.Errorf("the type %.40q is unknown", cmd.Type)
	case cmd.Channel == "", cmd.Type == cancelThreadTurn && !cmd.ThreadRoot.Valid(), cmd.Type == switchModel && cmd.Model == "":
		return errors.New("a field is missing")
	case max(len(cmd.Model), len(requestID)) > maxField, len(encode(cmd.Channel)) > maxChannelID:
		return errors.New("a field is too long")
	}
	return nil
}

// claim records a command on disk, and fails if any process has done so before. The record outlives [commandWindow].
func (c *Controller) claim(e *nostr.Event) error {
	var replayed bool
	err := c.db.Sync(func(tx *store.Tx) {
		heard := store.CounterIn(tx, store.OwnerCommands)
		replayed = heard.Has(e.ID)
		heard.Add(e.ID, e.PubKey)
	})
	if replayed {
		return errors.New("it has been carried out already")
	}
	return err
}

// carryOut answers for a channel that is hidden from the owner as for one in which nothing runs.
func (c *Controller) carryOut(ctx context.Context, cmd command) (Status, error) {
	seen, err := c.feed.audience.fetch(ctx, cmd.Channel)
	switch {
	case err != nil:
		return Failure, err
	case seen != visible:
		return NoActiveTurn, nil
	case cmd.Type == switchModel:
		return c.agent.SwitchModel(ctx, cmd.Channel, cmd.Model)
	case cmd.Type == cancelThreadTurn:
		return c.agent.Cancel(ctx, cmd.Channel, cmd.ThreadRoot)
	default:
		return c.agent.Cancel(ctx, cmd.Channel, "")
	}
}

func (c *Controller) answer(cmd command, status Status) {
	c.feed.queue.add(controlResult, subject{Channel: cmd.Channel}, encode(resultPayload{cmd.Type, status, cmd.RequestID, cmd.Model}))
	wait.Nudge(c.feed.wake)
}
