// Package listen is the intake for an agent with no harness. It hears a relay, live or by webhook,
// decides which messages are for the agent and from someone who may ask, and submits those.
package listen

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

const (
	slowestReconnect = time.Minute
	// steady is how long a connection must last for the pauses to start again from the shortest.
	steady = 3 * time.Second
	// presenceEvery is a third of the time for which the relay keeps a presence.
	presenceEvery = time.Minute
	farewellLimit = 2 * time.Second

	defaultMaxWaiting = 5000
)

// Options configure a [Listener].
type Options struct {
	Teammate *buzz.Teammate
	Relay    *relay.Client
	Key      *nostr.SecretKey
	Store    *store.Store // the teammate's
	Gate     Gate
	Handle   string // wakes the agent as @Handle, as the names in its profile do
	Name     string // does so for an agent with neither a handle nor a profile
	HearAll  bool   // every message wakes it
	// Group, if set, is the only channel, and need not be discoverable.
	Group   nostr.ChannelID
	Persona string
	// MaxWaiting bounds the queue; zero is 5000. Past it, messages stay on the relay until there is room.
	MaxWaiting int
	// OnChannels, if set, is called after connecting and whenever the channels may have changed.
	// Calls never overlap, and a list that is out of date by its turn is left out.
	OnChannels func(context.Context, []buzz.Channel)
	Log        *slog.Logger
}

// Listener is safe for concurrent use.
type Listener struct {
	opts      Options
	team      *buzz.Teammate
	hookWaits chan struct{}
	relayKey  atomic.Pointer[nostr.PubKey] // once the relay has named it

	connected                               atomic.Bool
	channels, accepted, ignored, reconnects atomic.Int64
}

// New returns a listener. It does no I/O.
func New(opts Options) *Listener {
	opts.MaxWaiting = cmp.Or(opts.MaxWaiting, defaultMaxWaiting)
	return &Listener{opts: opts, team: opts.Teammate, hookWaits: make(chan struct{}, 1)}
}

// Stats are a listener's gauges, and its counts since it was made.
type Stats struct {
	Connected                               bool
	Channels, Accepted, Ignored, Reconnects int64
}

// Stats returns the present figures.
func (l *Listener) Stats() Stats {
	return Stats{l.connected.Load(), l.channels.Load(), l.accepted.Load(), l.ignored.Load(), l.reconnects.Load()}
}

// Run stays on the relay, reconnecting for as long as it takes, until ctx ends.
func (l *Listener) Run(ctx context.Context) {
	started := l.begin(ctx)
	for pauses := newPauses(); ; {
		began := time.Now()
		err := l.connection(ctx, started)
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > steady {
			pauses.Reset()
		}
		pause := pauses.NextBackOff()
		l.opts.Log.Warn("not connected to the relay", "err", err, "retry", pause.Round(100*time.Millisecond))
		if !wait.For(ctx, pause) {
			return
		}
		l.reconnects.Add(1)
	}
}

// begin returns the time from which an agent that has never listened is to answer. Events are
// dated in whole seconds, so such an agent waits for the next one: otherwise a message sent as soon
// as it shows itself could not be told from an old one.
func (l *Listener) begin(ctx context.Context) nostr.Timestamp {
	next, first := nostr.Now()+1, false
	_ = l.opts.Store.Read(func(tx *store.Tx) { first = tx.Mark(firstStartMark) == 0 }) // the roster reports a broken store
	if first {
		wait.For(ctx, time.Until(next.Time()))
	}
	return next
}

// newPauses grows from half a second to at most slowestReconnect, jitter included.
func newPauses() *backoff.ExponentialBackOff {
	pauses := backoff.NewExponentialBackOff()
	pauses.MaxInterval = slowestReconnect * 2 / 3
	return pauses
}

// connection serves one socket until it ends.
func (l *Listener) connection(ctx context.Context, started nostr.Timestamp) error {
	socket, err := l.opts.Relay.Connect(ctx)
	if err != nil {
		return err
	}
	defer socket.Close()
	var group sync.WaitGroup
	defer group.Wait()
	live, end := context.WithCancel(ctx)
	defer end()
	group.Go(func() {
		select {
		case <-socket.Done():
			end()
		case <-live.Done():
		}
	})
	group.Go(func() { l.showPresence(ctx, live, socket) })
	defer l.connected.Store(false)
	r := &roster{
		Listener: l, socket: socket, group: &group, started: started,
		following: map[nostr.ChannelID]func(){}, listed: make(chan []buzz.Channel, 1),
	}
	if l.opts.OnChannels != nil {
		group.Go(func() { r.report(live) })
	}
	if err = r.keep(live); socket.Err() != nil {
		return socket.Err()
	}
	return err
}

func (l *Listener) showPresence(process, connection context.Context, socket *relay.Socket) {
	presence := func(status string) nostr.Event {
		return l.opts.Key.Sign(nostr.Event{Kind: nostr.KindPresence, Content: status})
	}
	for more := true; more; more = wait.For(connection, presenceEvery) {
		if err := l.opts.Relay.Courtesy(connection, presence("online")); err != nil {
			l.opts.Log.Debug("cannot show presence", "err", err)
		}
	}
	if process.Err() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(process), farewellLimit)
		defer cancel()
		_ = socket.Publish(ctx, presence("offline")) // closing the socket says the same
	}
}

// refusedForGood reports whether asking the relay again would get the same no.
func refusedForGood(err error) bool { return relay.RefusedFor(err, relay.Permanent) }
