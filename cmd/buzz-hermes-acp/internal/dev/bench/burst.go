package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

const (
	burstSize  = 60
	burstRuns  = 3
	modelDelay = time.Second
	// busyPause is how soon the floor asks again when Hermes has all the runs that it allows.
	busyPause = 100 * time.Millisecond
)

// burst times mentions that arrive together, with our default settings, the relay's default quotas and a real Hermes.
func burst(b *testenv.Program) {
	hermes := testenv.StartRealHermes(b, hermestest.RealOptions{Script: func(p hermestest.Prompt) hermestest.Reply {
		time.Sleep(modelDelay)
		return pong(p)
	}})
	var floors, times []float64
	for run := range burstRuns {
		floors, times = append(floors, floorBurst(hermes, fmt.Sprint(run), "ping", burstSize)), append(times, ourBurst(b, hermes))
	}
	ours, bare := median(times), median(floors)
	row("60 mentions at once, with a model that takes 1 s", fmt.Sprintf("%.1f s", ours/1000), fmt.Sprintf("%.1f s", bare/1000),
		fmt.Sprintf("%+.0f%%", 100*(ours/bare-1)), "within 10%", yes(ours <= 1.1*bare))
}

// floorBurst times some first turns that bare clients ask for at once. Their sessions are named after run.
func floorBurst(hermes hermesAPI, run, input string, size int) float64 {
	return timed(func() {
		var clients sync.WaitGroup
		defer clients.Wait()
		for i := range size {
			clients.Go(func() { (&floor{hermes: hermes, session: fmt.Sprint("floor-", run, "-", i)}).firstTurn(input) })
		}
	})
}

func ourBurst(b *testenv.Program, hermes *hermestest.Real) float64 {
	env := newEnv(b, nil, relaytest.Options{RateLimits: true})
	env.UseRealHermes(hermes)
	defer env.StartRelayMode().Kill()
	mentions := make([]nostr.Event, burstSize)
	for i := range mentions {
		mentions[i] = env.Owner.Sign(testenv.Message(env.Channel.ID, "", fmt.Sprint("ping ", i), env.Agent.Public()))
	}
	ctx, cancel := context.WithTimeout(b.Context(), 2*time.Minute)
	defer cancel()
	ours := timed(func() {
		env.Relay.Seed(mentions...)
		check.Must(env.Posts.AwaitMessages(ctx, burstSize))
	})
	for _, m := range mentions {
		check.Equal(b, "the answer", env.Posts.Answer(m).Content, "pong")
	}
	return ours
}

// firstTurn is the least that a new conversation needs: it starts a run, and reads its events.
func (f *floor) firstTurn(input string) {
	request := fmt.Appendf(nil, `{"input":%q,"session_id":%q}`, input, f.session)
	reply := f.call(http.MethodPost, "/v1/runs", request)
	for bytes.Contains(reply, []byte("rate_limit")) {
		time.Sleep(busyPause)
		reply = f.call(http.MethodPost, "/v1/runs", request)
	}
	f.awaitRun(gjson.GetBytes(reply, "run_id").String())
}
