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
	requests map[string]int  // how often the owner was asked about each
}

func newApprovals(people *people) *approvals {
	a := &approvals{people: people, approved: map[string]bool{}, requests: map[string]int{}}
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
	a.mu.Lock()
	defer a.mu.Unlock()
	command, yes := dangerousCommand.FindString(request.Content), len(a.approved)%3 != 2
	if earlier, again := a.approved[command]; again { // by a process that took the turn over
		yes = earlier
	}
	a.approved[command] = yes
	a.requests[command]++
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
		if !a.approved[command] || ran[command] {
			env.T.Errorf("%s ran without a yes, or twice", command)
		}
		ran[command] = true
	}
	recorded, released := map[string]int{}, map[string]bool{}
	for _, e := range entries {
		if e.Approval == nil {
			continue
		}
		recorded[e.Command]++
		released[e.Command] = released[e.Command] || e.Release != record.Withheld
		if e.Release == record.Released && !ran[e.Command] {
			env.T.Errorf("the record has %s as released, and it did not run", e.Command)
		}
	}
	var yeses, repeated int
	for command, yes := range a.approved {
		if n := recorded[command]; n == 0 || n > a.requests[command] || ran[command] && !released[command] {
			env.T.Errorf("%s: %d requests, %d entries in the record; ran: %t; recorded as such: %t", command, a.requests[command], n, ran[command], released[command])
		}
		repeated += a.requests[command] - 1
		if yes {
			yeses++
		}
	}
	env.T.Logf("%d requests for approval, of which %d were posted again: %d got a yes, and %d commands ran", len(a.approved), repeated, yeses, len(ran))
	if repeated > max(len(a.approved)/20, 1) {
		env.T.Errorf("the owner was asked again too often")
	}
	wantSome(env.T, "approved commands that ran", len(ran))
}
