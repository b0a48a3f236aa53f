package main

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// pathID matches the id of a run or a session in a path of Hermes's API.
var pathID = regexp.MustCompile(`(runs|sessions)/[^/]+`)

// callsOfAMention lists all that a warm relay command asks of Hermes and the relay for one plain mention.
func callsOfAMention(b *testenv.Program) {
	const tidyingTime = 2 * time.Second // for the calls that follow an answer
	env := testenv.New(b, testenv.Options{})
	var mu sync.Mutex
	var toRelay []string
	env.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		mu.Lock()
		defer mu.Unlock()
		if c.Event != nil {
			c.Path += fmt.Sprint(" of kind ", c.Event.Kind)
		}
		toRelay = append(toRelay, c.Path)
		return relaytest.Fault{}
	})
	env.StartRelayMode()
	ask := func(root nostr.ID, text string) (id nostr.ID, hermesCalls, relayCalls []string) {
		before := len(env.Hermes.Requests())
		question := env.Channel.Ask(root, text)
		env.Posts.AwaitAnswer(question)
		time.Sleep(tidyingTime)
		for _, r := range env.Hermes.Requests()[before:] {
			hermesCalls = append(hermesCalls, r.Method+" "+pathID.ReplaceAllString(r.Path, "$1/ID"))
		}
		mu.Lock()
		defer mu.Unlock()
		relayCalls, toRelay = toRelay, nil
		return question.ID, hermesCalls, relayCalls
	}
	report := func(figure string, calls []string) {
		row(figure, fmt.Sprintf("%d: %s", len(calls), strings.Join(calls, ", ")), "", "", "", "")
	}
	ask("", "warm up")
	root, hermesCalls, relayCalls := ask("", "ping")
	report("Calls to Hermes for a mention that starts a thread", hermesCalls)
	report("Its calls and frames to the relay", relayCalls)
	_, hermesCalls, relayCalls = ask(root, "ping again")
	report("Calls to Hermes for a mention in that thread", hermesCalls)
	report("Its calls and frames to the relay", relayCalls)
}
