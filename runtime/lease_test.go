package runtime_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/runtimetest"
	"buzz-hermes-acp/runtime/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const conversation = "c"

// leaseEnv holds the lease of one conversation, on a backend whose runs take a minute.
type leaseEnv struct {
	*testing.T
	backend *runtimetest.Backend
	db      *store.Store
	rt      *runtime.Runtime
	lease   *runtime.Lease
}

func withLease(t *testing.T, test func(*leaseEnv)) {
	synctest.Test(t, func(t *testing.T) {
		env := &leaseEnv{T: t, backend: &runtimetest.Backend{Duration: time.Minute}, db: store.New(t.TempDir())}
		defer env.db.Close()
		env.rt = runtimetest.New(env.backend, env.db)
		var err error
		env.lease, err = env.rt.TryAcquire(conversation)
		check.NoError(t, err)
		defer env.lease.Release()
		test(env)
	})
}

func (env *leaseEnv) write(fn func(*store.Tx)) { check.NoError(env, env.db.Write(fn)) }

func (env *leaseEnv) open() { env.write(func(tx *store.Tx) { env.lease.Open(tx) }) }

// run runs the open turn for a caller that goes away after the given time.
func (env *leaseEnv) run(timeout time.Duration, recoverable bool) runtime.Result {
	ctx, cancel := context.WithTimeout(env.Context(), timeout)
	defer cancel()
	res, err := env.lease.Run(ctx, runtime.TurnOptions{
		Recoverable: recoverable, Prepare: func(context.Context) (runtime.Input, error) { return runtime.Input{Text: "hi"}, nil },
	})
	check.NoError(env, err)
	return res
}

func (env *leaseEnv) stopped() (each []bool) {
	for _, run := range env.backend.Runs() {
		each = append(each, run.Stopped)
	}
	return each
}

func TestARunIsStoppedUnlessAnotherProcessCanCollectIt(t *testing.T) {
	for name, c := range map[string]struct {
		stop                     store.StopReason
		timeout                  time.Duration
		recoverable, wantStopped bool
	}{
		"the caller of a recoverable turn leaves": {store.NoStop, time.Second, true, false},
		"the caller of any other turn leaves":     {store.NoStop, time.Second, false, true},
		"another process asks for a stop":         {store.StopCommand, time.Hour, true, true},
		"a stop is asked for, and then it leaves": {store.StopShutdown, 200 * time.Millisecond, true, true},
	} {
		t.Run(name, func(t *testing.T) {
			withLease(t, func(env *leaseEnv) {
				env.open()
				time.AfterFunc(100*time.Millisecond, func() { env.write(func(tx *store.Tx) { store.TurnsIn(tx).RequestStop(conversation, c.stop) }) })
				res := env.run(c.timeout, c.recoverable)
				check.Equal(env, "result", res, runtime.Result{Stop: runtime.Cancelled, Lingering: !c.wantStopped})
				check.Equal(env, "stopped", env.stopped(), []bool{c.wantStopped})
			})
		})
	}
}

func TestATakeoverWaitsForTheSameRun(t *testing.T) {
	withLease(t, func(env *leaseEnv) {
		env.open()
		env.run(time.Second, true)
		check.Equal(env, "answer", env.run(time.Hour, true).Answer, "answer 1")
		check.Equal(env, "runs", len(env.backend.Runs()), 1)
	})
}

// checkpointing is a backend that notes the checkpoint with which each turn comes, and saves another as it leaves.
type checkpointing struct {
	*runtimetest.Backend
	given []runtime.Checkpoint
}

func (b *checkpointing) Run(ctx context.Context, req runtime.Request, obs runtime.Observer) (runtime.Result, error) {
	b.given = append(b.given, req.Checkpoint)
	res, err := b.Backend.Run(ctx, req, obs)
	return res, errors.Join(err, req.SaveCheckpoint(runtime.Checkpoint{MayFinish: true}))
}

func TestATakeoverIsGivenTheCheckpointThatWasSavedLast(t *testing.T) {
	withLease(t, func(env *leaseEnv) {
		backend := &checkpointing{Backend: env.backend}
		env.open()
		for _, timeout := range []time.Duration{time.Second, time.Hour} {
			env.lease.Release()
			env.lease = check.Must(runtimetest.New(backend, env.db).TryAcquire(conversation))
			env.run(timeout, true)
		}
		env.lease.Release()
		check.Equal(env, "checkpoints", backend.given, []runtime.Checkpoint{{}, {MayFinish: true}})
		check.Equal(env, "runs", len(env.backend.Runs()), 1)
	})
}

func TestAStoppedRunThatIsTakenOverGetsTheFullTimeToStop(t *testing.T) {
	withLease(t, func(env *leaseEnv) {
		env.backend.StopDelay = 2500 * time.Millisecond
		env.open()
		env.run(time.Second, true)
		env.write(func(tx *store.Tx) { store.TurnsIn(tx).RequestStop(conversation, store.StopCommand) })
		check.Equal(env, "result", env.run(time.Hour, true), runtime.Result{Stop: runtime.Cancelled})
		check.Equal(env, "stopped", env.stopped(), []bool{true})
	})
}

func TestASecondLingeringRunDoesNotHideTheFirst(t *testing.T) {
	withLease(t, func(env *leaseEnv) {
		env.backend.StopDelay = time.Hour
		for range 2 {
			env.open()
			res := env.run(10*time.Second, false)
			env.write(func(tx *store.Tx) { env.lease.Close(tx, res.Lingering) })
		}
		env.backend.StopDelay = 0
		env.open()
		env.run(time.Hour, false)
		check.Equal(env, "stopped", env.stopped(), []bool{true, true, false})
		env.write(func(tx *store.Tx) {
			check.Equal(env, "lingering", store.LingeringRunsIn(tx).OfConversation(conversation), nil)
		})
	})
}

func TestAStopDuringPreparationSubmitsNothing(t *testing.T) {
	withLease(t, func(env *leaseEnv) {
		env.open()
		res, err := env.lease.Run(env.Context(), runtime.TurnOptions{Recoverable: true, Prepare: func(context.Context) (runtime.Input, error) {
			env.write(func(tx *store.Tx) { store.TurnsIn(tx).RequestStop(conversation, store.StopCommand) }) // as another process would
			return runtime.Input{}, nil
		}})
		check.NoError(env, err)
		check.Equal(env, "stop", res.Stop, runtime.Cancelled)
		check.Equal(env, "runs", len(env.backend.Runs()), 0)
	})
}
