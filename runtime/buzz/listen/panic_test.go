package listen

import (
	"context"
	"testing"

	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/runtimetest"
)

func TestAPanicInOneOfTheListenersGoroutinesGoesToTheHandler(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		agent := buzz.New(buzz.Options{
			Runtime: runtimetest.New(&runtimetest.Backend{}, env.Store), Store: env.Store, Key: env.Signer.Key, Relay: env.Client, Log: env.Log,
		})
		l := New(Options{
			Agent: agent, Admission: agent.Admission, Directory: agent.Directory, Relay: env.Client, Key: env.Signer.Key, Store: env.Store, Log: env.Log,
			OnChannels: func(context.Context, []directory.Channel) { panic("a bug") },
		})
		ctx, end := context.WithCancelCause(context.Background())
		defer end(nil)
		check.NoError(env.T, l.Run(panics.WithHandler(ctx, end)))
		check.Contains(env.T, context.Cause(ctx).Error(), "panic: a bug")
	})
}
