package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/runtimetest"
	"buzz-hermes-acp/runtime/store"
)

// askingBackend runs a function in place of a turn's work.
type askingBackend struct {
	runtimetest.Backend
	work func(context.Context, runtime.Observer)
}

func (b *askingBackend) Run(ctx context.Context, _ runtime.Request, obs runtime.Observer) (runtime.Result, error) {
	err := errors.Join(obs.Submitting(runtime.Checkpoint{}), obs.Started("run"))
	b.work(ctx, obs)
	return runtime.Result{Answer: "done"}, err
}

// grantEnv has an approver, Ines, who answers every request with a yes to its whole kind.
type grantEnv struct {
	*testing.T
	db           *store.Store
	rt           *runtime.Runtime
	lease        *runtime.Lease
	asked, shown []string
	showFails    error
	saysNo       bool // to the whole kind
}

// process runs work in the open turn of a conversation, or else in a new one, as a process of its own would.
func (env *grantEnv) process(id runtime.ConversationID, work func(ask func(runtime.Approval) runtime.Answer)) {
	backend := &askingBackend{Backend: runtimetest.Backend{Steerable: true}, work: func(ctx context.Context, obs runtime.Observer) {
		work(func(a runtime.Approval) (got runtime.Answer) {
			a.Deliver = func(answer runtime.Answer) runtime.Outcome {
				got = answer
				return runtime.Outcome{Release: runtime.Released}
			}
			obs.Approve(ctx, a)
			return got
		})
	}}
	env.rt = runtimetest.New(backend, env.db)
	env.lease = check.Must(env.rt.TryAcquire(id))
	defer env.lease.Release()
	check.NoError(env, env.db.Write(func(tx *store.Tx) {
		if _, open := store.TurnsIn(tx).Get(id); !open {
			env.lease.Open(tx)
		}
	}))
	_, err := env.lease.Run(env.Context(), runtime.TurnOptions{
		Recoverable: true, Prepare: func(context.Context) (runtime.Input, error) { return runtime.Input{}, nil },
		Front: runtime.Front{
			Approve: func(_ context.Context, a runtime.Approval) bool {
				env.asked = append(env.asked, a.Command)
				a.Settle(runtime.Answer{Yes: !env.saysNo, WholeKind: true, By: "ines", How: runtime.ByReaction})
				return !env.saysNo
			},
			ShowCovered: func(a runtime.Approval, by string) error {
				env.shown = append(env.shown, a.Command+" by "+by)
				return env.showFails
			},
		},
	})
	check.NoError(env, err)
}

func newGrantEnv(t *testing.T) *grantEnv {
	env := &grantEnv{T: t, db: store.New(t.TempDir())}
	t.Cleanup(env.db.Close)
	return env
}

func removal(name string) runtime.Approval {
	return runtime.Approval{ID: name, Command: "rm " + name, Kind: "delete"}
}

func TestGrantCoversOnlyItsKind(t *testing.T) {
	env, long := newGrantEnv(t), strings.Repeat("x", 2000)
	env.process("c", func(ask func(runtime.Approval) runtime.Answer) {
		check.Equal(t, "the first", ask(removal("a")).WholeKind, true)
		check.Equal(t, "the second", ask(removal("b")), runtime.Answer{Yes: true, By: "ines", How: runtime.ByGrant})
		ask(runtime.Approval{Command: "push", Kind: "force push"})
		for i := range 2 {
			check.Equal(t, "a grant without a kind", ask(runtime.Approval{Command: fmt.Sprint("script", i)}).WholeKind, false)
		}
		ask(removal("two\nlines"))
		ask(removal(long))
		check.Equal(t, "a refused one", ask(runtime.Approval{Command: "rm hidden", Kind: "delete", Refusal: "a part is hidden"}).Yes, false)
	})
	check.Equal(t, "asked", env.asked, []string{"rm a", "push", "script0", "script1", "rm two\nlines", "rm " + long, "rm hidden"})
	check.Equal(t, "shown", env.shown, []string{"rm b by ines"})
}

func TestGrantSurvivesATakeoverAndEndsWithItsTurn(t *testing.T) {
	env := newGrantEnv(t)
	remove := func(id runtime.ConversationID, name string) {
		env.process(id, func(ask func(runtime.Approval) runtime.Answer) { ask(removal(name)) })
	}
	remove("c", "first")
	remove("c", "first") // the process died before Hermes had the yes
	remove("c", "after a takeover")
	check.NoError(t, env.db.Write(func(tx *store.Tx) { env.lease.Close(tx, false) }))
	remove("c", "in the next turn")
	remove("other", "in another conversation")
	check.Equal(t, "asked", env.asked, []string{"rm first", "rm first", "rm in the next turn", "rm in another conversation"})
	check.Equal(t, "shown", env.shown, []string{"rm after a takeover by ines"})
}

func TestNoGivesNoGrant(t *testing.T) {
	env := newGrantEnv(t)
	env.saysNo = true
	env.process("c", func(ask func(runtime.Approval) runtime.Answer) {
		ask(removal("a"))
		check.Equal(t, "the second", ask(removal("b")).Yes, false)
	})
}

func TestCorrectionEndsAGrant(t *testing.T) {
	env := newGrantEnv(t)
	env.process("c", func(ask func(runtime.Approval) runtime.Answer) {
		check.NoError(t, env.rt.Steer(t.Context(), "c", "begin with a"))
		ask(removal("a"))
		check.ErrorIs(t, env.rt.Steer(t.Context(), "c", "keep b"), runtime.ErrCannotSteer)
		check.NoError(t, env.db.Write(func(tx *store.Tx) { store.TurnsIn(tx).RequestPause("c", store.PauseForMessage) })) // as another process would
		ask(removal("b"))
	})
	check.Equal(t, "shown", env.shown, []string(nil))
}

func TestCommandThatCannotBeShownIsAskedAbout(t *testing.T) {
	env := newGrantEnv(t)
	env.showFails = errors.New("the disk is full")
	env.process("c", func(ask func(runtime.Approval) runtime.Answer) {
		ask(removal("a"))
		check.Equal(t, "how", ask(removal("b")).How, runtime.ByReaction)
	})
}
