package listen

import (
	"context"
	"slices"

	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
)

// changesOpenRequest reports whether e edits or deletes a request that waits or runs.
func (f *filter) changesOpenRequest(e *nostr.Event) (bool, error) {
	target := message.Target(e)
	if target == "" {
		return false, nil
	}
	return f.opts.Agent.IsOpen(target)
}

// considerDeletion submits the deletion of an open request. It needs no rights, since the relay has
// decided who may delete.
func (f *filter) considerDeletion(ctx context.Context, e *nostr.Event, channel directory.Channel) error {
	open, err := f.changesOpenRequest(e)
	if !open || err != nil {
		return err
	}
	if f.mayBeUnchecked(e) {
		target, err := f.opts.Directory.FetchEvent(ctx, channel.ID, message.Target(e))
		if err != nil || target != nil && target.PubKey != e.PubKey {
			return err
		}
	}
	deletion := *e
	if deletion.Channel() == "" { // the relay files it under the channel of its target
		deletion.Tags = append(slices.Clone(e.Tags), nostr.Tag{"h", string(channel.ID)})
	}
	return f.submit(ctx, &deletion, channel)
}

// mayBeUnchecked reports whether the relay may have passed a deletion on without checking its
// author. Buzz checks them all, but a plain relay need check only a moderator's.
func (f *filter) mayBeUnchecked(deletion *nostr.Event) bool {
	return f.opts.Group != "" && deletion.Kind == nostr.KindDelete
}

// receive adds an event to the pending ones. A deletion does not wait behind them: it removes its
// target from them, and is dealt with at once.
func (f *follower) receive(ctx context.Context, e nostr.Event) error {
	if !message.IsDeletion(&e) {
		f.pending = append(f.pending, e)
		return nil
	}
	target := message.Target(&e)
	if i := slices.IndexFunc(f.pending, func(p nostr.Event) bool { return p.ID == target }); i >= 0 {
		if f.pending[i].PubKey == e.PubKey || !f.filter.mayBeUnchecked(&e) {
			f.removePending(i)
		}
	}
	open, err := f.filter.changesOpenRequest(&e)
	if !open || err != nil {
		return err
	}
	return f.hear(ctx, &e)
}

// hearCorrections deals with the pending edits of open requests, which need no room in the queue.
func (f *follower) hearCorrections(ctx context.Context) error {
	for i := 0; i < len(f.pending); {
		open, err := f.filter.changesOpenRequest(&f.pending[i])
		if err != nil {
			return err
		}
		if !open {
			i++
			continue
		}
		if err := f.hear(ctx, &f.pending[i]); err != nil {
			return err
		}
		f.removePending(i)
	}
	return nil
}

func (f *follower) removePending(i int) {
	f.pending = slices.Delete(f.pending, i, i+1)
	if i < f.searched {
		f.searched--
	}
}
