package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

const (
	correctionTrials = 8
	correctionText   = "no wait, use staging"
	deploySteps      = 8
)

// deployTrial is one request of eight steps, which is corrected during the first.
type deployTrial struct {
	dir        string
	oneMessage bool           // the steps are the calls of one message, and not a round each
	read       chan time.Time // gets the time at which the model reads the correction
}

func (t *deployTrial) step(n int) hermestest.Call {
	return hermestest.Shell(fmt.Sprintf("cd %s; touch began%d; until [ -e go ]; do sleep 0.01; done; touch ended%[2]d", t.dir, n)).Calls[0]
}

// reply is that of a model that takes no time, which leaves the least room for the stop.
func (t *deployTrial) reply(p hermestest.Prompt) (reply hermestest.Reply) {
	switch {
	case strings.Contains(p.Input, "> "+correctionText+" "+t.dir):
		t.read <- time.Now()
	case t.oneMessage && p.Round == 0:
		for n := range deploySteps {
			reply.Calls = append(reply.Calls, t.step(n+1))
		}
		return reply
	case !t.oneMessage && p.Round < deploySteps:
		return hermestest.Reply{Calls: []hermestest.Call{t.step(p.Round + 1)}}
	}
	return hermestest.Say("done")
}

// modified returns when a step's file was made, or the zero time.
func (t *deployTrial) modified(name string) time.Time {
	info, err := os.Stat(filepath.Join(t.dir, name))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// corrections counts how often a correction reaches the model on a real Hermes before the next tool starts.
func corrections(b *testenv.Program) {
	var current atomic.Pointer[deployTrial]
	hermes := testenv.StartRealHermes(b, hermestest.RealOptions{Script: func(p hermestest.Prompt) hermestest.Reply { return current.Load().reply(p) }})
	env := testenv.New(b, testenv.Options{})
	env.UseRealHermes(hermes)
	process := env.Spawn()
	for _, shape := range []struct {
		name       string
		oneMessage bool
	}{{"eight rounds of an instant model", false}, {"eight calls in one message", true}} {
		var delays []float64
		inTime := 0
		for range correctionTrials {
			t := &deployTrial{dir: check.Must(os.MkdirTemp(hermes.WorkDir(), "")), oneMessage: shape.oneMessage, read: make(chan time.Time, 1)}
			current.Store(t)
			request := env.Channel.Ask("", "deploy "+t.dir) // the same words in the same second would be one event
			prompt := process.Offer(request)
			check.Eventually(b, "the first step", func() bool { return !t.modified("began1").IsZero() })
			mustSucceed(process.SteerWith(env.Channel.Ask(request.ID, correctionText+" "+t.dir)))
			mustSucceed(os.WriteFile(filepath.Join(t.dir, "go"), nil, 0o600))
			env.WantStopReason(prompt, "end_turn")
			ended := t.modified("ended1")
			if ended.IsZero() {
				panic("the first step was killed")
			}
			delays = append(delays, millis((<-t.read).Sub(ended)))
			if t.modified("began2").IsZero() && !strings.Contains(env.Posts.Answer(request).Content, "cut short") {
				inTime++
			}
		}
		row("A correction reaches the model on 0.19: "+shape.name,
			fmt.Sprintf("before the next tool in %d of %d; %.0f ms after the running one", inTime, correctionTrials, median(delays)),
			"", "", "before the next tool starts", yes(inTime == correctionTrials))
	}
}
