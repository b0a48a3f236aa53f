package faults

import (
	"fmt"
	"regexp"
	"sync"

	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/record"
)

var dangerousCommand = regexp.MustCompile(`rm -rf \./build-\d+`)

// approvals are the model's dangerous commands, no two alike, and the owner's answers to them.
type approvals struct {
	people *people

	mu       sync.Mutex
	commands int
	approved map[string]bool // by command, for each that the owner has answered
}

func newApprovals(people *people) *approvals {
	a := &approvals{people: people, approved: map[string]bool{}}
	people.respondTo("approval", a.answer)
	return a
}

func (a *approvals) newCommand() hermestest.Call {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.commands++
	return hermestest.Shell(fmt.Sprint("rm -rf ./build-", a.commands)).Calls[0]
}

// answer has the owner approve two commands in three. In the channel that lacks the owner, who is asked
// in a direct message, the member says yes to all, which must not count.
func (a *approvals) answer(request nostr.Event) {
	p := a.people
	if request.Channel() == p.withoutOwner {
		p.react(p.member, request, "✅")
		return
	}
	command, yes := dangerousCommand.FindString(request.Content), !p.random.oneIn(3)
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, again := a.approved[command]; again {
		p.env.T.Errorf("the owner was asked twice about %s", command)
		return
	}
	a.approved[command] = yes
	p.react(p.env.Owner, request, map[bool]string{true: "✅", false: "❌"}[yes])
}

// check asserts that no command ran without the owner's yes, and that the record is true to what ran.
func (a *approvals) check(entries []record.Entry) {
	env, ran := a.people.env, map[string]bool{}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, command := range env.Hermes.Executed() {
		if !dangerousCommand.MatchString(command) {
			continue
		}
		if !a.approved[command] {
			env.T.Errorf("%s ran without a yes", command)
		}
		ran[command] = true
	}
	recorded := map[string]int{}
	for _, e := range entries {
		if e.Approval == nil {
			continue
		}
		recorded[e.Command]++
		if e.Release != record.Maybe && (e.Release == record.Released) != ran[e.Command] {
			env.T.Errorf("the record has %s as %s, and whether it ran is %t", e.Command, e.Release, ran[e.Command])
		}
	}
	var yeses int
	for command, yes := range a.approved {
		if recorded[command] != 1 {
			env.T.Errorf("the record has %s %d times; whether it ran is %t", command, recorded[command], ran[command])
		}
		if yes {
			yeses++
		}
	}
	env.T.Logf("%d requests for approval: %d got a yes, and %d commands ran", len(a.approved), yeses, len(ran))
	wantSome(env.T, "approved commands that ran", len(ran))
}
