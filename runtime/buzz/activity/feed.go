// Package activity shows an agent's turns to its owner, and takes the owner's commands about them. Both
// travel as frames: ephemeral events of kind 24200, encrypted between the two keys (Buzz's NIP-AO).
//
// A [Turn] writes entries to a queue for each channel, and the [Feed] sends one frame of them each
// second. Nothing in a turn waits for that, and what cannot be sent is dropped.
package activity

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// frameEvery is the pace of the harness's frames too.
	frameEvery = time.Second
	// flushTimeout bounds the last frames, which are sent while the process ends.
	flushTimeout = time.Second
	// After a refusal nothing is collected for a pause, which grows between these two.
	firstPause, longestPause = time.Minute, time.Hour
)

// Options configure a [Feed]. All are required.
type Options struct {
	Relay     *relay.Client
	Key       *nostr.SecretKey
	Owner     nostr.PubKey
	Directory *directory.Directory
	// Mask hides whole secrets, and whole or begun tool tokens. It must keep JSON valid.
	Mask func(string) string
	// MaskStarts hides the start of a secret in streamed text.
	MaskStarts func(string) string
	Log        *slog.Logger
}

// Feed sends the owner the frames of one agent. It is safe for concurrent use.
type Feed struct {
	opts     Options
	key      func() (*nostr.ConversationKey, error)
	audience audience
	queue    queue
	wake     chan struct{}
	requests atomic.Int64 // numbers the JSON-RPC requests that are shown

	mu    sync.Mutex
	turns map[*Turn]struct{} // those that are running

	// These belong to [Feed.Run], and after it to [Feed.Flush].
	held      frame // the frame that waits for a socket or for quota
	nextPause func() time.Duration
}

// NewFeed returns a feed. It does no I/O and no curve operation.
func NewFeed(opts Options) *Feed {
	return &Feed{
		opts: opts, audience: audience{opts}, wake: make(chan struct{}, 1), turns: map[*Turn]struct{}{},
		key: sync.OnceValues(func() (*nostr.ConversationKey, error) { return opts.Key.ConversationKey(opts.Owner) }),
	}
}

// Run sends frames until ctx ends. It does nothing while no turn runs.
func (f *Feed) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.wake:
		}
		for f.hasWork() && wait.For(ctx, frameEvery) {
			for _, t := range f.running() {
				t.tick()
			}
			f.audience.refresh(ctx, f.queue.channels())
			f.sendNext(ctx, f.opts.Relay.PublishBestEffort)
		}
	}
}

// Flush spends a moment on what is left once [Feed.Run] has returned, so that the owner sees the last turns end.
func (f *Feed) Flush(ctx context.Context) {
	if !f.hasWork() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
	defer cancel()
	// The listener is closing its socket, so the frames need one of their own.
	socket, err := f.opts.Relay.Connect(ctx)
	if err != nil {
		return
	}
	defer socket.Close()
	for sent := true; sent; {
		sent = f.sendNext(ctx, socket.Publish)
	}
}

func (f *Feed) hasWork() bool {
	return f.held.text != nil || !f.queue.isEmpty() || len(f.running()) > 0
}

func (f *Feed) running() []*Turn {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Keys(f.turns))
}

// sendNext reports whether there was a frame, and the relay took it.
func (f *Feed) sendNext(ctx context.Context, publish func(context.Context, nostr.Event) error) bool {
	if f.held.text == nil || time.Since(f.held.made) > maxAge {
		f.held = f.queue.takeFrame(f.audience.of)
	}
	if f.held.text == nil {
		return false
	}
	event, err := f.seal(f.held.text)
	if err == nil {
		err = publish(ctx, event)
	}
	if relay.WasHeldBack(err) {
		return false
	}
	f.held = frame{} // it may have arrived even after an error, and a second copy would repeat its text
	switch _, refused := errors.AsType[*relay.Refusal](err); {
	case err == nil:
		f.nextPause = nil
	case refused && !relay.RefusedFor(err, relay.Transient):
		f.pause(err)
	default:
		f.opts.Log.Debug("a frame of activity may be lost", "err", err)
	}
	return err == nil
}

func (f *Feed) seal(text []byte) (nostr.Event, error) {
	key, err := f.key()
	if err != nil {
		return nostr.Event{}, err
	}
	content, err := key.Encrypt(text)
	tags := nostr.Tags{{"p", string(f.opts.Owner)}, {agentTag, string(f.opts.Key.Public())}, {frameTag, telemetryFrame}}
	return f.opts.Key.Sign(nostr.Event{Kind: nostr.KindActivity, Content: content, Tags: tags}), err
}

// pause stops the feed for a while. Only the first of a series of refusals is logged.
func (f *Feed) pause(refusal error) {
	if f.nextPause == nil {
		f.nextPause = retry.Policy{First: firstPause, Longest: longestPause}.Pauses()
		f.opts.Log.Info("the relay does not take activity frames, so the owner's activity view stays empty", "reason", refusal)
	}
	f.queue.closeFor(f.nextPause())
}
