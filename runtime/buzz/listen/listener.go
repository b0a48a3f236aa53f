// Package listen is the source of messages for an agent with no harness. It hears a relay, live or
// by webhook, decides which messages are for the agent and from someone who may ask, and submits those.
package listen

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/buzz/activity"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

const (
	slowestReconnect  = time.Minute
	defaultMaxWaiting = 5000
)

// retries is how the listener repeats whatever failed. Attempts may be zero, for no limit.
func retries(attempts int) retry.Policy {
	return retry.Policy{First: time.Second / 2, Longest: slowestReconnect, Attempts: attempts}
}

// Agent is what a listener needs of a [buzz.Agent].
type Agent interface {
	Submit(context.Context, buzz.Batch) error
	IsOpen(nostr.ID) (bool, error)
	IsControl(context.Context, *nostr.Event) bool
}

// Options configure a [Listener].
type Options struct {
	Agent Agent
	// Admission, Directory and Store are the agent's.
	Admission *buzz.Admission
	Directory *directory.Directory
	Store     *store.Store
	Relay     *relay.Client
	Key       *nostr.SecretKey
	HearAll   bool // every message wakes it
	// Group, if set, is the only channel, and need not be discoverable.
	Group   nostr.ChannelID
	Persona string
	// MaxWaiting bounds the queue; zero is 5000. Past it, messages are taken in only when there is room
	// or a command follows them.
	MaxWaiting int
	// OnChannels, if set, is called after connecting and whenever the channels may have changed.
	// Calls never overlap, and a list that is out of date before its call is left out.
	OnChannels func(context.Context, []directory.Channel)
	// Control, if set, hears the owner's commands on each socket of [Listener.Run].
	Control *activity.Controller
	Log     *slog.Logger
}

// Listener is safe for concurrent use.
type Listener struct {
	opts     Options
	filter   *filter
	webhooks *webhooks

	connected            atomic.Bool
	channels, reconnects atomic.Int64
}

// New returns a listener. It does no I/O.
func New(opts Options) *Listener {
	opts.MaxWaiting = cmp.Or(opts.MaxWaiting, defaultMaxWaiting)
	f := &filter{opts: opts}
	return &Listener{opts: opts, filter: f, webhooks: &webhooks{opts: opts, filter: f, due: make(chan struct{}, 1)}}
}

// Stats are a listener's gauges, and its counts since it was made.
type Stats struct {
	Connected                               bool
	Channels, Accepted, Ignored, Reconnects int64
}

// Stats returns the present figures.
func (l *Listener) Stats() Stats {
	return Stats{l.connected.Load(), l.channels.Load(), l.filter.accepted.Load(), l.filter.ignored.Load(), l.reconnects.Load()}
}

// Run stays on the relay, reconnecting for as long as it takes, until ctx ends. It ends early only
// if the state cannot be used, or with [ErrDuplicate].
func (l *Listener) Run(ctx context.Context) error {
	self, started := newInstance(relayMode), l.startDate(ctx)
	return stayConnected(ctx, l.opts, self, func(socket *relay.Socket) error {
		return l.serveSocket(ctx, socket, self, started)
	}, func(err error, pause time.Duration) {
		l.opts.Log.Warn("not connected to the relay", "err", err, "retry", pause.Round(100*time.Millisecond))
		l.reconnects.Add(1)
	})
}

// startDate returns the time from which an agent that has never listened is to answer. Events are
// dated in whole seconds, so such an agent waits for the next one: otherwise a message sent as soon
// as it comes online could not be told from an old one.
func (l *Listener) startDate(ctx context.Context) nostr.Timestamp {
	next, first := nostr.Now()+1, false
	_ = l.opts.Store.Read(func(tx *store.Tx) { first = store.CursorsIn(tx).Listener().FirstStart == 0 }) // a broken store is reported on connecting
	if first {
		wait.For(ctx, time.Until(next.Time()))
	}
	return next
}

// serveSocket listens on one socket until it ends.
func (l *Listener) serveSocket(ctx context.Context, socket *relay.Socket, self instance, started nostr.Timestamp) error {
	var group sync.WaitGroup
	defer group.Wait()
	live, end := context.WithCancelCause(ctx)
	defer end(nil)
	group.Go(func() {
		defer panics.Contain(ctx)
		select {
		case <-socket.Done():
			end(nil)
		case <-live.Done():
		}
	})
	p := &presence{opts: l.opts, self: self, socket: socket}
	people, err := subscribeToPeople(live, l.opts, socket)
	if err != nil {
		return cmp.Or(socket.Err(), err)
	} else if people != nil {
		defer people.Close()
		group.Go(panics.Contained(ctx, func() { end(watchPeople(live, people, p)) }))
	}
	if l.opts.Control != nil {
		group.Go(panics.Contained(ctx, func() { l.opts.Control.Listen(live, socket) }))
	}
	p.introduce(live)
	group.Go(panics.Contained(ctx, func() { p.keep(ctx, live) }))
	defer l.connected.Store(false)
	m := &membership{
		listener: l, socket: socket, group: &group, started: started,
		following: map[nostr.ChannelID]func(){}, listed: make(chan []directory.Channel, 1),
	}
	if l.opts.OnChannels != nil {
		group.Go(panics.Contained(ctx, func() { m.reportListings(live) }))
	}
	err = m.run(live)
	if cause := context.Cause(live); errors.Is(cause, ErrDuplicate) {
		return cause
	}
	return cmp.Or(socket.Err(), context.Cause(live), err)
}
