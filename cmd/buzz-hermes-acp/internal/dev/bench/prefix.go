package main

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

const (
	prefixTurns = 6
	// prefixTarget is the percentage of a request that should repeat the start of the one before.
	prefixTarget = 95
)

// cachedOrder returns a request's content in the order in which providers cache it.
func cachedOrder(body string) string {
	return gjson.Get(body, "tools").Raw + strings.TrimSuffix(gjson.Get(body, "messages").Raw, "]")
}

// repeatedShare returns the percentage of a request that repeats the start of the one before.
func repeatedShare(before, request string) float64 {
	n := 0
	for n < min(len(before), len(request)) && before[n] == request[n] {
		n++
	}
	return 100 * float64(n) / float64(len(request))
}

// repeatedStart measures what a provider's prompt cache could keep, from a thread's second turn on.
func repeatedStart(b *testenv.Program) {
	requests := make(chan string, 1000)
	var calls atomic.Int64 // in each turn
	var hermes *hermestest.Real
	hermes = testenv.StartRealHermes(b, hermestest.RealOptions{Script: func(p hermestest.Prompt) hermestest.Reply {
		requests <- cachedOrder(hermes.Model().LastRequest())
		if int64(p.Round) < calls.Load() {
			return hermestest.Shell(fmt.Sprintf("seq %d %d", 1000*(p.Round+1), 1000*(p.Round+1)+199))
		}
		return hermestest.Say(strings.Repeat("All is well. ", 20))
	}})
	env := testenv.New(b, testenv.Options{})
	env.UseRealHermes(hermes)
	process := env.Spawn()
	for _, shape := range []struct {
		name  string
		calls int64
	}{{"no tools", 0}, {"a call of 1 KB in each turn", 1}, {"six calls of 1 KB in each turn", 6}} {
		calls.Store(shape.calls)
		var root nostr.ID
		var shares []float64
		var before string
		for turn := range prefixTurns {
			question := env.Channel.Ask(root, fmt.Sprint("How is server ", turn, " doing?"))
			process.Handle(question)
			for len(requests) > 0 {
				request := <-requests
				if turn > 0 {
					shares = append(shares, repeatedShare(before, request))
				}
				before = request
			}
			if turn == 0 {
				root = question.ID
			}
		}
		least := slices.Min(shares)
		row("Share of a request that repeats the start of the one before: "+shape.name,
			fmt.Sprintf("%.1f%%; least %.1f%%", median(shares), least), "", "", fmt.Sprint(prefixTarget, "%"), yes(least >= prefixTarget))
	}
}
