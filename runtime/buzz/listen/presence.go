package listen

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"time"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

// Two listeners with one key and different state would both run every request. They find each other
// through their presence, which the relay passes on live and never stores:
//
//  1. Each listener names itself in its presence, and holds a lock of that name in its state.
//  2. One that hears a name whose lock is held shares its state with the sender, and does nothing.
//  3. Otherwise the older of the two tells the newer, by name, to stop.
//
// A name is random and used by one process only. So an order to stop comes from a process that has
// the key and is running now, and a replayed order stops nobody.

const (
	// presenceEvery is a third of the time for which the relay keeps a presence.
	presenceEvery = time.Minute
	// closeTime is how long the relay may take to notice that a connection is closed.
	closeTime = 250 * time.Millisecond
	// offlineTimeout bounds the last presence, which is sent while the process ends.
	offlineTimeout = 2 * time.Second
	// An older listener has this long to object, and at most longestObjection on a slow connection,
	// before a newer one takes any message.
	shortestObjection, longestObjection = 300 * time.Millisecond, 3 * time.Second

	instanceTag, stopTag = "instance", "stop"
)

// ErrDuplicate means that an older listener has the same key and another state. Its text
// follows the words that name that listener.
var ErrDuplicate = errors.New("is running with this key and a different state, so every request would run twice")

const duplicateRemedies = "Stop that one first, or give both the same BUZZ_HERMES_STATE_DIR, or give each its own key"

// mode is the command that a listener runs in, as its owner knows it.
type mode string

const (
	relayMode   mode = "relay"
	serveMode   mode = "serve"
	harnessMode mode = "buzz-acp"
)

// instance is one run of a listener.
type instance struct {
	name    string
	started store.Millis
	mode    mode
}

func newInstance(m mode) instance { return instance{rand.Text(), store.MillisOf(time.Now()), m} }

// instanceOf returns the listener that sent a presence. The harness's presence names none.
func instanceOf(e *nostr.Event) (instance, bool) {
	for _, tag := range e.Tags.Named(instanceTag) {
		started, err := strconv.ParseInt(tag.At(2), 10, 64)
		return instance{tag.At(1), store.Millis(started), mode(tag.At(3))}, err == nil
	}
	return instance{}, false
}

func (i instance) tag() nostr.Tag {
	return nostr.Tag{instanceTag, i.name, strconv.FormatInt(int64(i.started), 10), string(i.mode)}
}

func (i instance) lockName() string { return "listener/" + i.name }

// isOlderThan gives both listeners the same answer, whatever their clocks say.
func (i instance) isOlderThan(other instance) bool {
	return cmp.Or(cmp.Compare(i.started, other.started), cmp.Compare(i.name, other.name)) < 0
}

// presence shows the agent as online for the life of a socket.
type presence struct {
	opts   Options
	self   instance
	socket *relay.Socket
}

func (p *presence) announce(ctx context.Context, tags ...nostr.Tag) {
	e := nostr.Event{Kind: nostr.KindPresence, Content: "online", Tags: append(tags, p.self.tag(), message.NonceTag())}
	if err := p.opts.Relay.PublishBestEffort(ctx, p.opts.Key.Sign(e)); err != nil {
		p.opts.Log.Debug("cannot show presence", "err", err)
	}
}

// introduce sends the first presence, and leaves an older listener the time to object.
func (p *presence) introduce(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, longestObjection)
	defer cancel()
	began := time.Now()
	p.announce(ctx)
	wait.For(ctx, shortestObjection+2*time.Since(began))
}

// repeat renews the presence until the connection ends. It does so too after the socket has closed a
// connection that it replaced, since the relay may take that for the agent's leaving.
func (p *presence) repeat(connection context.Context) {
	for {
		select {
		case <-connection.Done():
			return
		case <-time.After(presenceEvery):
		case <-p.socket.Renewed():
			if !wait.For(connection, closeTime) {
				return
			}
		}
		p.announce(connection)
	}
}

// keep is [presence.repeat], and withdraws the presence if the process ends.
func (p *presence) keep(process, connection context.Context) {
	p.repeat(connection)
	if process.Err() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(process), offlineTimeout)
		defer cancel()
		_ = p.socket.Publish(ctx, p.opts.Key.Sign(nostr.Event{Kind: nostr.KindPresence, Content: "offline"})) // closing the socket says the same
	}
}

// hear deals with a presence of the agent's own key. It returns [ErrDuplicate] if this listener must stop.
func (p *presence) hear(ctx context.Context, e *nostr.Event) error {
	other, ok := instanceOf(e)
	if !ok || other.name == p.self.name {
		return nil
	}
	if e.Tags.Has(stopTag, p.self.name) {
		return fmt.Errorf("another %s process %w. It started at %s, and this one stops. %s",
			other.mode, ErrDuplicate, other.started.Time().UTC().Format(time.RFC3339), duplicateRemedies)
	}
	lock, err := p.opts.Store.TryLock(other.lockName())
	if lock == nil {
		return err
	}
	lock.Release()
	if p.self.isOlderThan(other) {
		p.opts.Log.Warn("another process started with this key and a different state, and was told to stop", "mode", other.mode)
		p.announce(ctx, nostr.Tag{stopTag, other.name})
	} else {
		p.announce(ctx) // the older one may have missed ours
	}
	return nil
}
