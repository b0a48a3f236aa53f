package faults

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

// One turn in leaveWorkEvery leaves a job, a process or a delegated task behind.
const leaveWorkEvery = 5

var (
	startedWork  = regexp.MustCompile(`"job_id": ?"(\w+)"|"(proc_\w+)"|"(deleg_\w+)"`)
	workAskedFor = regexp.MustCompile("(?m)^Request from us.*\n> The .*?`((?:proc|deleg)_\\w+)`")
)

// followUps is the work that turns leave behind: scheduled jobs, background processes and delegated tasks.
type followUps struct {
	random *random
	turns  atomic.Int64

	mu      sync.Mutex
	started map[string]mention // the last request of the turn that began each piece of work
}

func newFollowUps(random *random) *followUps {
	return &followUps{random: random, started: map[string]mention{}}
}

// leaveWork returns, now and then, a call that starts work which outlives its turn. The kinds take turns,
// so that even a short run has all of them.
func (f *followUps) leaveWork() []hermestest.Call {
	switch (f.turns.Add(1) - 1) % (3 * leaveWorkEvery) {
	case 0:
		at := time.Now().Add(time.Duration(f.random.intN(4)) * time.Second).Format(time.RFC3339)
		return []hermestest.Call{{Name: "cronjob", Args: map[string]any{"action": "create", "schedule": at, "prompt": "remind"}}}
	case leaveWorkEvery:
		return []hermestest.Call{{Name: "terminal", Args: map[string]any{"command": "make", "background": true, "notify_on_complete": true}}}
	case 2 * leaveWorkEvery:
		return []hermestest.Call{{Name: "delegate_task", Args: map[string]any{"goal": "sleep 1"}}}
	}
	return nil
}

// lookAtProcesses returns the calls that a turn's check-ins ask for. An answer ends the wait for a
// process only after a look, and in a turn that a person shares, only after a poll.
func lookAtProcesses(input string, shared bool) (calls []hermestest.Call) {
	for _, match := range workAskedFor.FindAllStringSubmatch(input, -1) {
		switch id := match[1]; {
		case !strings.HasPrefix(id, "proc_"):
		case shared:
			calls = append(calls, hermestest.Call{Name: "process", Args: map[string]any{"action": "poll", "session_id": id}})
		default:
			calls = append(calls, hermestest.Shell("ps").Calls...)
		}
	}
	return calls
}

// report records the work that a turn's tools have started, and returns the words with which the
// turn reports on earlier work.
func (f *followUps) report(p hermestest.Prompt, asked []mention) (words []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, result := range p.ToolResults {
		if match := startedWork.FindStringSubmatch(result); match != nil && asked != nil {
			f.started[strings.Join(match[1:], "")] = asked[len(asked)-1]
		}
	}
	for _, match := range workAskedFor.FindAllStringSubmatch(p.Input, -1) {
		words = append(words, " done("+match[1]+")")
	}
	return words
}

// addTo checks that each piece of work has reported once, in its thread. One whose turn was cut
// off by a crash of Hermes may have a notice instead.
func (f *followUps) addTo(t *tally, posts []nostr.Event, spareNotices map[nostr.ID][]string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	t.work = len(f.started)
	for work, request := range f.started {
		root := request.root()
		reports := slices.DeleteFunc(slices.Clone(posts), func(e nostr.Event) bool {
			return !e.Tags.Has("follow-up", work) && (e.Tags.Value("notice") != "" || !strings.Contains(e.Content, "done("+work+")"))
		})
		switch {
		case len(reports) > 1:
			t.doubled = append(t.doubled, nostr.ID(work))
		case len(reports) == 0 && len(spareNotices[root]) > 0 && strings.HasPrefix(work, "deleg_"):
			t.workNoticed++
		case len(reports) == 0:
			t.lost = append(t.lost, nostr.ID(work))
		case reports[0].Thread().Root != root || reports[0].Tags.Value("notice") != "":
			t.misplaced = append(t.misplaced, nostr.ID(work))
		default:
			t.workReported++
		}
	}
}
