package listen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

// A process that gets its messages from a webhook or a harness has no socket of its own. It opens one
// only for its presence, so that it and a duplicate find each other as listeners do: see presence.go.

const (
	// poolLock is held by the one process of a pool that speaks for it, and standbyLock by that
	// process while the pool is a duplicate.
	poolLock, standbyLock = "listener/pool", "listener/standby"
	// poolPoll is how often the others try to take its place, and how often it asks again while on standby.
	poolPoll = 15 * time.Second
)

// WatchDuplicates is what [Listener.Run] does about duplicates, for a listener that hears only webhooks.
func (l *Listener) WatchDuplicates(ctx context.Context) error {
	return watchDuplicates(ctx, l.opts, newInstance(serveMode), func() {})
}

// watchDuplicates shows an instance's presence until ctx ends or it must stop. It calls unopposed on
// each connection, once an older instance has had the time to object.
func watchDuplicates(ctx context.Context, opts Options, self instance, unopposed func()) error {
	return stayConnected(ctx, opts, self, func(socket *relay.Socket) error {
		sub, err := subscribeLive(ctx, opts, socket, noPresenceWarning, presenceFilter(opts))
		if err != nil {
			return cmp.Or(socket.Err(), err)
		} else if sub == nil {
			<-ctx.Done()
			return ctx.Err()
		}
		defer sub.Close()
		p := &presence{opts: opts, self: self, socket: socket}
		stop := panics.Start(ctx, func(live context.Context) {
			p.announce(live)
			if wait.For(live, longestObjection) {
				unopposed()
			}
			p.repeat(live)
		})
		defer stop()
		return watchPeople(ctx, sub, p)
	}, func(err error, _ time.Duration) { opts.Log.Debug("cannot show presence", "err", err) })
}

// stayConnected holds an instance's lock and calls serve with one socket after another, until ctx ends
// or serve returns [ErrDuplicate].
func stayConnected(ctx context.Context, opts Options, self instance, serve func(*relay.Socket) error, failed func(error, time.Duration)) error {
	lock, err := opts.Store.Lock(context.WithoutCancel(ctx), self.lockName()) // nobody else knows the name yet
	if err != nil {
		return err
	}
	defer lock.Release()
	connecting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var duplicate error
	retry.Reconnect(connecting, retries(0), func() error {
		socket, err := opts.Relay.Connect(ctx)
		if err != nil {
			return err
		}
		defer socket.Close()
		err = serve(socket)
		if errors.Is(err, ErrDuplicate) {
			duplicate = err
			giveUp()
		}
		return err
	}, failed)
	return duplicate
}

// WatchPool is [Listener.WatchDuplicates] for each process of a harness, which would only start again
// one that exited. While the pool is a duplicate, [CheckPool] fails in all of its processes instead.
// It needs the options Directory, Store, Relay, Key and Log, and returns when ctx ends.
func WatchPool(ctx context.Context, opts Options) {
	for {
		lock, err := opts.Store.TryLock(poolLock)
		if lock != nil {
			err = speakForPool(ctx, opts)
			lock.Release()
		}
		if err != nil && ctx.Err() == nil {
			opts.Log.Debug("cannot look for a duplicate", "err", err)
		}
		if !wait.For(ctx, poolPoll) {
			return
		}
	}
}

func speakForPool(ctx context.Context, opts Options) error {
	var standby *store.Lock
	resume := func() {
		if standby != nil {
			standby.Release()
			standby = nil
		}
	}
	defer resume()
	for {
		err := watchDuplicates(ctx, opts, newInstance(harnessMode), resume)
		if !errors.Is(err, ErrDuplicate) {
			return err
		}
		if standby == nil {
			opts.Log.Error("taking no prompts", "err", err)
			if standby, err = opts.Store.Lock(ctx, standbyLock); err != nil {
				return err
			}
		}
		if !wait.For(ctx, poolPoll) {
			return nil
		}
	}
}

// CheckPool returns [ErrDuplicate] while [WatchPool] knows of an older process with the same key and another state.
func CheckPool(db *store.Store) error {
	if db.IsLocked(standbyLock) {
		return fmt.Errorf("another process %w. %s", ErrDuplicate, duplicateRemedies)
	}
	return nil
}
