package main

import (
	"fmt"
	"strings"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

const (
	// The model says statusWords words, wordGap apart. The first earlyWords come before there is a status message.
	statusWords, earlyWords = 14, 7
	wordGap                 = 470 * time.Millisecond
	statusTurns             = 3
)

// liveStatus times the status message of a turn in relay mode, with the relay's quotas on. The floor is
// the time that the relay takes to store one message.
func liveStatus(b *testenv.Program) {
	var words []string
	for i := range statusWords {
		words = append(words, fmt.Sprintf("word%d. ", i))
	}
	began := make(chan time.Time, 1)
	env := newEnv(b, func(hermestest.Prompt) hermestest.Reply {
		began <- time.Now()
		// The last words are white space, so that the turn outlasts the edit that shows the others.
		return hermestest.Reply{Text: append(words[:statusWords:statusWords], " ", " ", " ", " "), Gap: wordGap}
	}, relaytest.Options{RateLimits: true})
	env.StartRelayMode()
	owner := env.ConnectOwner(env.Relay.URL())
	var first, lags, floors []float64
	for range statusTurns {
		floors = append(floors, timed(func() { owner.Publish(testenv.Message(env.Channel.ID, "", fmt.Sprint("floor ", len(floors)))) }))
		var question nostr.Event
		first = append(first, timed(func() {
			question = env.Channel.Ask("", "talk")
			shown := env.Posts.Filter()
			shown.Refs = []nostr.ID{question.ID}
			check.Must(env.Relay.Await(env.Context(), shown, 1))
		}))
		post, start := env.Posts.Statuses()[0], <-began
		for i, edit, text := earlyWords, 0, ""; i < statusWords; i++ {
			for !strings.Contains(text, strings.TrimSpace(words[i])) {
				edit++
				text = env.Posts.AwaitEdit(post, edit)
			}
			lags = append(lags, millis(time.Since(start)-time.Duration(i)*wordGap))
		}
		env.Posts.AwaitAnswer(question)
	}
	floor := fmt.Sprintf("%.1f ms to post a message", median(floors))
	row("First sign of what it is doing", fmt.Sprintf("%.2f s", median(first)/1000), floor, "", "3 s", yes(median(first) <= 3000))
	row("Hermes's words to the status message", fmt.Sprintf("%.2f s", median(lags)/1000), floor, "", "2 s", yes(median(lags) <= 2000))
}
