package hops

import (
	"context"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/store"
)

func TestTheLimitHoldsUntilAPersonWritesOrAScheduledHopExpires(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		l := &Limiter{Directory: directory.New(directory.Options{Relay: env.Client, Self: env.Self(), Log: env.Log}), Max: 2}
		allowed := func(scheduled bool) (n int) {
			for range 4 {
				hop := l.Prepare(context.Background(), env.Channel, scheduled)
				env.Write(func(tx *store.Tx) {
					if l.Take(tx, hop) {
						n++
					}
				})
			}
			return n
		}
		check.Equal(env.T, "at first", allowed(false), 2)
		env.Write(func(tx *store.Tx) {
			check.Contains(env.T, l.Announce(tx, env.Channel), "limit of 2")
			check.Equal(env.T, "a second announcement", l.Announce(tx, env.Channel), "")
		})
		time.Sleep(time.Hour)
		env.Say(env.Signer.Key, "", "an agent's remark")
		check.Equal(env.T, "an hour later", allowed(false), 0)
		env.Say(env.Owner, "", "a person's remark")
		check.Equal(env.T, "after a person", allowed(true), 2)
		time.Sleep(6 * time.Minute)
		check.Equal(env.T, "after scheduled hops have expired", allowed(true), 2)
	})
}
