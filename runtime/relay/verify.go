package relay

import (
	"crypto/sha256"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/panics"
)

const (
	// provenSize remembers the context of a few hundred conversations, in about a megabyte when full.
	provenSize = 8192
	// checksPerWorker is the number of signatures that make another core worth waking.
	checksPerWorker = 4
)

// proof stands for an id and a signature. The id covers the author, so the pair is all that a
// signature check depends on.
type proof [sha256.Size]byte

func proofOf(e *nostr.Event) proof { return sha256.Sum256([]byte(string(e.ID) + ":" + e.Sig)) }

// verifier checks what the relay sends. It hashes every event, and checks each signature once.
type verifier struct {
	proven *lru.Cache[proof, struct{}]
	log    *slog.Logger
}

// provenInProcess is shared, since the agents of one process hear the same messages, and a signature is good or bad for all.
var provenInProcess = sync.OnceValue(func() *lru.Cache[proof, struct{}] {
	proven, _ := lru.New[proof, struct{}](provenSize) // fails only for a size below one
	return proven
})

func newVerifier(log *slog.Logger) verifier { return verifier{provenInProcess(), log} }

// trust records a signature that we made or checked.
func (v verifier) trust(e *nostr.Event) { v.proven.Add(proofOf(e), struct{}{}) }

func (v verifier) known(e *nostr.Event) bool {
	_, ok := v.proven.Get(proofOf(e))
	return ok && e.Hash() == e.ID
}

func (v verifier) valid(e *nostr.Event) bool {
	if v.known(e) {
		return true
	}
	if err := e.Verify(); err != nil {
		v.log.Warn("dropped a forged or damaged event", "id", displayable(string(e.ID)), "err", err)
		return false
	}
	v.trust(e)
	return true
}

// keepValid returns the genuine events that match some filter, each once, in the order given.
// Repeats go last of all, so that a forgery cannot shadow the event whose id it bears.
func (v verifier) keepValid(events []nostr.Event, filters []nostr.Filter) []nostr.Event {
	keep := make([]bool, len(events))
	unknown := make(chan int, len(events))
	for i := range events {
		if !matchesAny(filters, &events[i]) {
			continue
		}
		keep[i] = v.known(&events[i])
		if !keep[i] {
			unknown <- i
		}
	}
	close(unknown)
	var crash atomic.Pointer[error]
	check := func() {
		defer panics.Recover(func(err error) { crash.Store(&err) })
		for i := range unknown {
			keep[i] = v.valid(&events[i])
		}
	}
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0)-1, len(unknown)/checksPerWorker) {
		workers.Go(check)
	}
	check()
	workers.Wait()
	if err := crash.Load(); err != nil {
		panic(*err) // on the caller's goroutine, where it can be contained
	}

	kept := make([]nostr.Event, 0, len(events))
	seen := make(map[nostr.ID]bool, len(events))
	for i, e := range events {
		if keep[i] && !seen[e.ID] {
			seen[e.ID] = true
			kept = append(kept, e)
		}
	}
	return kept
}

// matchesAny takes the relay's word for the channel of a reaction or deletion that has no h tag:
// Buzz files those under the channel of their target.
func matchesAny(filters []nostr.Filter, e *nostr.Event) bool {
	inherits := (e.Kind == nostr.KindReaction || e.Kind == nostr.KindDelete) && e.Channel() == ""
	return slices.ContainsFunc(filters, func(f nostr.Filter) bool {
		if inherits {
			f.Channels = nil
		}
		return f.Matches(e)
	})
}
