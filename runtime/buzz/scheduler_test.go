package buzz

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/runtimetest"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

// fakeWork stands in for turns: each takes a second, and settles one thread's requests.
type fakeWork struct {
	env   *buzztest.Env
	began time.Time
	fail  func(runtime.ConversationID) error // may be nil

	mu      sync.Mutex
	starts  []string // conversation@seconds
	running []runtime.ConversationID
	peak    int
}

func newFakeWork(env *buzztest.Env) *fakeWork { return &fakeWork{env: env, began: time.Now()} }

func (w *fakeWork) start(db *store.Store, limit int) (s *scheduler, stop func()) {
	s = newScheduler(db, runtimetest.New(&runtimetest.Backend{}, db), newOutage(w.env.Log), w.turn, w.env.Log)
	return s, w.env.Go(func(ctx context.Context) { s.run(ctx, limit) })
}

func (w *fakeWork) turn(ctx context.Context, lease *runtime.Lease, emit func(runtime.Event)) (runtime.Usage, error) {
	id := lease.Conversation()
	// The scheduler may have listed the work just before another worker finished it. A real worker then does nothing either.
	var unfinished []store.Unfinished
	if err := w.env.Store.Read(func(tx *store.Tx) { unfinished = store.BacklogIn(tx).Conversations() }); err != nil {
		return runtime.Usage{}, err
	}
	if !slices.ContainsFunc(unfinished, func(u store.Unfinished) bool { return u.Conversation == id }) {
		return runtime.Usage{}, nil
	}
	w.track(func() {
		check.Equal(w.env.T, "a second worker on "+string(id), slices.Contains(w.running, id), false)
		w.starts, w.running = append(w.starts, fmt.Sprint(id, "@", time.Since(w.began).Seconds())), append(w.running, id)
		w.peak = max(w.peak, len(w.running))
	})
	defer w.track(func() {
		w.running = slices.DeleteFunc(w.running, func(other runtime.ConversationID) bool { return other == id })
	})
	if w.fail != nil {
		if err := w.fail(id); err != nil {
			return runtime.Usage{}, err
		}
	}
	if !wait.For(ctx, time.Second) {
		return runtime.Usage{}, nil
	}
	emit(runtime.Text(id))
	return runtime.Usage{Input: 1}, w.env.Store.Write(func(tx *store.Tx) {
		takeRequests(tx, lease.Open(tx))
		releaseRequests(tx, id, allTo(store.Settled))
		lease.Close(tx, false)
	})
}

func (w *fakeWork) track(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

// queue claims a request in each conversation, whose channel is its first letter.
func (w *fakeWork) queue(ids ...runtime.ConversationID) {
	w.env.Write(func(tx *store.Tx) {
		for _, id := range ids {
			r := request(fmt.Sprint(id, time.Now().UnixNano()))
			r.Place.Channel = nostr.ChannelID(id[:1])
			queueRequest(tx, id, r)
		}
	})
}

func (w *fakeWork) startsAfter(d time.Duration) []string {
	time.Sleep(d)
	synctest.Wait()
	return w.starts
}

func TestABusyChannelStarvesNoOther(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		w := newFakeWork(env)
		w.queue("a1", "a2", "a3", "b1", "c1")
		w.start(env.Store, 1)
		check.Equal(env.T, "starts", w.startsAfter(time.Minute), []string{"a1@0", "b1@1", "c1@2", "a2@3", "a3@4"})
	})
}

func TestFailedWorkFreesItsWorkerAndGetsARetryTime(t *testing.T) {
	for name, fail := range map[string]func() error{
		"an error": func() error { return errors.New("the disk is full") },
		"a panic":  func() error { panic("a bug") },
	} {
		buzztest.Run(t, func(env *buzztest.Env) {
			w := newFakeWork(env)
			w.fail = func(id runtime.ConversationID) error {
				if id == "a1" && time.Since(w.began) < 5*time.Second {
					return fail()
				}
				return nil
			}
			w.queue("a1", "a2")
			w.start(env.Store, 1)
			check.Equal(env.T, name, w.startsAfter(time.Hour), []string{"a1@0", "a2@0", "a1@1", "a1@3", "a1@7"})
		})
	}
}

func TestWorkIsTakenOverSoonAfterItsHolderDies(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		w := newFakeWork(env)
		w.queue("a1")
		held, err := env.Store.TryLockTurns("a1")
		check.NoError(env.T, err)
		w.start(env.Store, 1)
		time.Sleep(9 * time.Second)
		held.Release()
		check.Equal(env.T, "starts", w.startsAfter(time.Minute), []string{"a1@10"})
	})
}

func TestASubscriberGetsItsConversationsOneAtATimeAndNeedsNoFreeWorker(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		w := newFakeWork(env)
		s, _ := w.start(env.Store, 0)
		var events []runtime.Event
		sub := s.subscribe([]runtime.ConversationID{"a1", "a2"}, func(e runtime.Event) { events = append(events, e) })
		defer sub.close()
		w.queue("a2", "a1", "b1")
		check.NoError(env.T, errors.Join(sub.await(context.Background(), "a1"), sub.await(context.Background(), "a2")))
		check.Equal(env.T, "events", events, []runtime.Event{runtime.Text("a1"), runtime.Text("a2")})
		check.Equal(env.T, "usage", sub.totalUsage().Input, 2)
		check.Equal(env.T, "starts", w.startsAfter(time.Hour), []string{"a1@0", "a2@1"})
	})
}

func TestASubscriberIsToldOfAFailure(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		w, failure := newFakeWork(env), errors.New("the disk is full")
		w.fail = func(runtime.ConversationID) error { return failure }
		s, _ := w.start(env.Store, 1)
		sub := s.subscribe([]runtime.ConversationID{"a1"}, func(runtime.Event) {})
		defer sub.close()
		w.queue("a1")
		check.ErrorIs(env.T, sub.await(context.Background(), "a1"), failure)
	})
}

func TestTwoSchedulersFinishAllWorkWithinTheirLimits(t *testing.T) {
	buzztest.Check(t, func(t *rapid.T, env *buzztest.Env) {
		w, limit := newFakeWork(env), rapid.IntRange(1, 3).Draw(t, "limit")
		steady, _ := w.start(env.Store, limit)
		other := env.OtherProcess()
		restarting, stop := w.start(other, limit)
		for range rapid.IntRange(1, 15).Draw(t, "requests") {
			w.queue(runtime.ConversationID(rapid.StringMatching("[ab][123]").Draw(t, "conversation")))
			rapid.SampledFrom([]*scheduler{steady, restarting}).Draw(t, "who hears it").wake()
			time.Sleep(time.Duration(rapid.IntRange(1, 900).Draw(t, "pause")) * time.Millisecond)
			if rapid.IntRange(0, 3).Draw(t, "restart") == 0 {
				stop()
				restarting, stop = w.start(other, limit)
			}
		}
		w.startsAfter(2 * time.Minute)
		env.Write(func(tx *store.Tx) { check.Equal(t, "unfinished", store.BacklogIn(tx).Conversations(), nil) })
		check.Equal(t, "within the limits", w.peak <= 2*limit, true)
	})
}
