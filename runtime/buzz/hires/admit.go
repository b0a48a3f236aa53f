package hires

import (
	"context"
	"maps"
	"slices"
	"time"

	"buzz-hermes-acp/runtime/arc402"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// Anybody can send the daemon a hire, at no cost. These limits keep that from filling the channel and using
// up the relay's quota. A hire that is past one stays at the daemon, and gets its thread when there is room.
const (
	maxThreadsAnHour = 60
	maxPending       = 50
	// maxUnposted keeps hires from piling up here while the relay takes none of their posts.
	maxUnposted = 50
)

// A held hire costs five calls to the relay, and three more for each approver outside the channel. So that
// mentions still get theirs, it waits while maxBurst threads have been opened within burstTime.
const maxBurst, burstTime = 10, 30 * time.Second

// A finished job that belongs to no known hire gets a thread of its own, if it ended between these times ago.
// Its hire came and was done while nobody followed the daemon. The first time lets a hire's event arrive.
const jobGrace, jobLife = 3 * time.Second, 24 * time.Hour

// admit returns the hires and jobs in a view that are to get a thread, and have no follow-up yet.
func (w *Watcher) admit(ctx context.Context, v *view, open []*hire) (admitted []*hire, _ error) {
	var room, burstRoom int
	var found []*hire
	if err := w.opts.Store.Read(func(tx *store.Tx) {
		found = w.findNew(tx, v, open)
		opened := store.CounterIn(tx, store.HireThreads)
		room = maxThreadsAnHour - opened.Since("", time.Now().Add(-time.Hour)).N
		burstRoom = maxBurst - opened.Since("", time.Now().Add(-burstTime)).N
	}); err != nil {
		return nil, err
	}
	pending := count(open, (*hire).isPending)
	room = min(room, maxUnposted-count(open, func(h *hire) bool { return h.Place.Thread.Root == "" }))
	var full bool
	for _, h := range found {
		switch {
		case len(admitted) >= room, h.isPending() && pending >= maxPending:
			full = true
			continue
		case h.isPending() && len(admitted) >= burstRoom:
			continue
		case h.isPending():
			pending++
		}
		h.onCommit(func(tx *store.Tx) { store.CounterIn(tx, store.HireThreads).Add(nostr.ID(h.row.Subject), "") })
		admitted = append(admitted, h)
	}
	if full {
		return admitted, w.threads.announceBacklog(ctx)
	}
	return admitted, nil
}

func count(list []*hire, counts func(*hire) bool) (n int) {
	for _, h := range list {
		if counts(h) {
			n++
		}
	}
	return n
}

// findNew returns what a view has that is not followed and has not been, oldest first.
func (w *Watcher) findNew(tx *store.Tx, v *view, open []*hire) (found []*hire) {
	followed, agreements := map[string]bool{}, map[string]bool{}
	for _, h := range open {
		followed[h.row.Subject], followed[hireKey(h.Hire.ID)] = true, true // they differ after [view.identify]
		agreements[agreementOf(h.Hire)] = true
	}
	for _, offer := range v.oldestFirst() {
		agreements[agreementOf(offer)] = true
		if followed[hireKey(offer.ID)] {
			continue
		}
		// An id comes again after the daemon has lost its database.
		row, known := w.load(tx, hireKey(offer.ID))
		if !known || offer.Listed() && !offer.Created.Equal(decode(row).Hire.Created) {
			row.Ended, row.State, row.Created = false, nil, time.Now()
			found = append(found, &hire{state: state{Hire: offer}, row: row})
		}
	}
	for _, agreement := range slices.Sorted(maps.Keys(v.jobs)) {
		job := v.jobs[agreement]
		if age := time.Since(job.Ended); agreements[agreement] || v.complete() && (age < jobGrace || age > jobLife) {
			continue
		}
		if row, known := w.load(tx, jobKey(agreement)); !known {
			found = append(found, &hire{state: state{Hire: arc402.Hire{Agreement: agreement, Capability: job.Capability}}, row: row})
		}
	}
	return found
}
