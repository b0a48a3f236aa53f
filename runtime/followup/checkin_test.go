package followup_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestCheckInsShowNoTyping(t *testing.T) {
	run(t, hermestest.Classic, func(w *world) {
		w.ask("", build(1e6))
		w.kill()
		var typing atomic.Int32
		w.Relay.SetFault(func(c relaytest.Call) (none relaytest.Fault) {
			if c.Event != nil && c.Event.Kind == nostr.KindTyping {
				typing.Add(1)
			}
			return none
		})
		_, err := w.Client.Connect(context.Background()) // typing goes only over a socket
		check.NoError(w.T, err)
		agent := buzz.New(buzz.Options{Runtime: w.runtime(w.Store), Store: w.Store, Key: w.Signer.Key, Relay: w.Client, Signals: true, Log: w.Log})
		defer w.Go(func(ctx context.Context) { agent.Run(ctx, 1) })()
		time.Sleep(time.Minute)
		check.Equal(w.T, "runs, and typing", []int{len(w.hermes.Runs()), int(typing.Load())}, []int{1 + 2, 0})
	})
}
