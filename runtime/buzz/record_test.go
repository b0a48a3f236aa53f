package buzz

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/followup"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/record"
	"buzz-hermes-acp/runtime/runtimetest"
	"buzz-hermes-acp/runtime/store"
)

// wantRecord lets all work end, and compares each turn's trigger, outcome and askers.
func wantRecord(env *buzztest.Env, want ...string) (entries []record.Entry) {
	env.T.Helper()
	time.Sleep(2 * time.Hour)
	entries, got := readRecord(env)
	check.Equal(env.T, "the record", got, want)
	return entries
}

func readRecord(env *buzztest.Env) (entries []record.Entry, got []string) {
	for body, err := range record.Read([]*store.Store{env.Store}, time.Time{}) {
		check.NoError(env.T, err)
		e := check.Must(record.Decode(body))
		line := fmt.Sprint(e.Trigger, " ", e.Outcome)
		for _, p := range e.Askers {
			if p.ID == string(env.Owner.Public()) {
				p.Name = "owner"
			}
			line += " " + p.Name
		}
		check.Equal(env.T, "the channel", e.Channel, string(env.Channel))
		entries, got = append(entries, e), append(got, line)
	}
	return entries, got
}

// endsWith is a backend whose runs end as a test says.
type endsWith struct {
	runtimetest.Backend
	res runtime.Result
	err error
}

func (b *endsWith) Run(ctx context.Context, req runtime.Request, obs runtime.Observer) (runtime.Result, error) {
	_, _ = b.Backend.Run(ctx, req, obs)
	return b.res, b.err
}

func TestTheRecordSaysHowATurnEnded(t *testing.T) {
	for want, backend := range map[record.Outcome]*endsWith{
		record.Answered:    {res: runtime.Result{Answer: "yes"}},
		record.Silent:      {res: runtime.Result{Answer: "[SILENT]"}},
		record.CutOff:      {res: runtime.Result{Answer: "y", Stop: runtime.TokenLimit}},
		record.Declined:    {res: runtime.Result{Stop: runtime.Refused}},
		record.Failed:      {err: runtime.Failf(nil, "The model is broken.")},
		record.Interrupted: {err: runtime.Failf(runtime.ErrInterrupted, "Hermes restarted.")},
	} {
		buzztest.Run(t, func(env *buzztest.Env) {
			a := newAgent(env, env.Store, backend)
			submit(env, a, env.Ask(env.Owner, "", "thanks"))
			start(env, a)
			wantRecord(env, "message "+string(want)+" owner")
		})
	}
}

func TestTheRecordHasTheRoleOfEachAsker(t *testing.T) {
	inTeam(t, func(a *teamAgent) {
		a.start(true)
		for _, author := range []*nostr.SecretKey{a.Owner, a.ann, a.gus} {
			a.ask(author, "", "hello")
		}
		var roles []record.Role
		for _, e := range wantRecord(a.Env, "message answered owner", "message answered Ann", "message answered Gus") {
			roles = append(roles, e.Askers[0].Role)
		}
		check.Equal(a.T, "roles", roles, []record.Role{record.Owner, record.Member, record.Guest})
	})
}

func TestTheRecordHasEachTurnThatDidSomethingOnce(t *testing.T) {
	for name, test := range map[string]func(*buzztest.Env){
		"several askers, one of whom steers": func(env *buzztest.Env) {
			a, ann := newAgent(env, env.Store, &runtimetest.Backend{Duration: time.Minute, Steerable: true}), env.AddPerson("Ann")
			first := submit(env, a, env.Ask(ann, "", "deploy"))
			submit(env, a, env.Ask(ann, first.ID, "quickly"))
			submit(env, a, env.Ask(env.AddPerson("Bob"), first.ID, "and test"))
			start(env, a)
			time.Sleep(time.Second)
			submit(env, a, env.Ask(env.AddPerson("Cy"), first.ID, "on staging"))
			e := wantRecord(env, "message answered Ann Bob Cy")[0]
			check.Equal(env.T, "channel, seconds and tokens", fmt.Sprint(e.ChannelName, " ", e.Seconds, e.Input, e.Output), "ops 60 10 1")
		},
		"a correction": func(env *buzztest.Env) {
			startDeploying(env).send("on staging")
			check.Equal(env.T, "tools", wantRecord(env, "message paused owner", "continuation answered owner")[0].Tools, map[string]int{"terminal": 1})
		},
		"a stop": func(env *buzztest.Env) {
			startDeploying(env).send("/stop")
			wantRecord(env, "message stopped owner")
		},
		"takeovers": func(env *buzztest.Env) {
			backend := &runtimetest.Backend{Duration: time.Minute}
			submit(env, newAgent(env, env.Store, backend), env.Ask(env.AddPerson("Ann"), "", "deploy"))
			for range 3 {
				stop := start(env, newAgent(env, env.OtherProcess(), backend))
				time.Sleep(10 * time.Second)
				stop()
			}
			start(env, newAgent(env, env.Store, backend))
			e := wantRecord(env, "message answered Ann")[0]
			check.Equal(env.T, "channel and seconds", fmt.Sprint(e.ChannelName, " ", e.Seconds), "ops 60")
		},
		"a stop while no process holds the turn": func(env *buzztest.Env) {
			backend, ann := &runtimetest.Backend{Duration: time.Minute}, env.AddPerson("Ann")
			first, next := newAgent(env, env.Store, backend), newAgent(env, env.OtherProcess(), backend)
			request, stop := submit(env, first, env.Ask(ann, "", "deploy")), start(env, first)
			time.Sleep(time.Second)
			stop()
			submit(env, next, env.Ask(ann, request.ID, "/stop"))
			start(env, next)
			wantRecord(env, "message stopped Ann")
		},
		"a wait for Hermes": func(env *buzztest.Env) {
			backend := downBackend()
			a := newAgent(env, env.Store, backend)
			submit(env, a, env.Ask(env.AddPerson("Ann"), "", "too early"))
			start(env, a)
			wantRecord(env, "message unavailable Ann")
			submit(env, a, env.Ask(env.Owner, "", "in time"))
			time.Sleep(10 * time.Minute)
			backend.Down.Store(false)
			wantRecord(env, "message unavailable Ann", "message answered owner")
		},
		"copies of files": func(env *buzztest.Env) {
			a := newCharting(t).agent(env, env.Store)
			submit(env, a, env.Ask(env.Owner, "", "draw"))
			start(env, a)
			wantRecord(env, "message answered owner", "files answered owner")
		},
		"a follow-up, but no command and no report that needs no model": func(env *buzztest.Env) {
			a := newAgent(env, env.Store, &runtimetest.Backend{})
			root := submit(env, a, env.Ask(env.Owner, "", "/help")).ID
			deliver(env, a, root, followup.Report{Key: "1", Text: "It is built."})
			deliver(env, a, root, followup.Report{Key: "2", Ask: "It has ended."})
			start(env, a)
			wantRecord(env, "follow-up answered owner")
			check.Contains(env.T, strings.Join(env.Texts(nostr.KindMessage), "|"), "It is built.")
		},
	} {
		t.Run(name, func(t *testing.T) { buzztest.Run(t, test) })
	}
}
