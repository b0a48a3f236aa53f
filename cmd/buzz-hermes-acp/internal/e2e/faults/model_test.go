package faults

import (
	"regexp"
	"strings"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

var (
	newRequest         = regexp.MustCompile(`(?m)^Request from ".*, id ([0-9a-f]{64}):$`)
	interruptedRequest = regexp.MustCompile(`(?m)^Interrupted request, .* from ".*, id ([0-9a-f]{64}):$`)
)

// requestsIn returns the mentions under a kind of heading.
func requestsIn(text string, heading *regexp.Regexp) (ids []nostr.ID) {
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		ids = append(ids, nostr.ID(match[1]))
	}
	return ids
}

// model is the script of both Hermes profiles. It does each request's task, and answers with the ids
// of the requests that it has read, slowly enough to be killed in between.
type model struct {
	s *scenario

	mu       sync.Mutex
	readings map[nostr.ID]reading
}

// reading is what the model has seen of one mention.
type reading struct {
	runs               int  // the turns that had it as a new request
	correction         bool // it joined a running turn, or one that continued a paused turn
	asMember, asGuests bool // which of the two profiles read it
}

func newModel(s *scenario) *model { return &model{s: s, readings: map[nostr.ID]reading{}} }

func (m *model) reply(p hermestest.Prompt) hermestest.Reply {
	if strings.HasPrefix(p.Input, hermestest.JobPreamble) {
		return hermestest.Say("a reminder")
	}
	if m.s.files.makeCopies(p.Input) {
		return hermestest.Say("copied")
	}
	asked := m.read(p, false)
	if p.Round == 0 {
		if calls := m.calls(p, asked); calls != nil {
			return hermestest.Reply{Calls: calls}
		}
	}
	reply := m.answer(asked)
	reply.Text = append(reply.Text, m.s.followUps.report(p, asked)...)
	m.s.questions.noteAnswers(p.ToolResults)
	for _, request := range asked {
		if request.task == sendTask || request.task == copyTask {
			reply.Text = append(reply.Text, "\nMEDIA:"+m.s.files.write(request))
		}
	}
	return reply
}

func (m *model) replyForGuests(p hermestest.Prompt) hermestest.Reply {
	return m.answer(m.read(p, true))
}

func (m *model) answer(asked []mention) hermestest.Reply {
	reply := hermestest.Reply{Text: []string{"re:"}, Gap: m.s.random.upTo(60 * time.Millisecond)}
	for _, request := range asked {
		reply.Text = append(reply.Text, " ", string(request.ID))
	}
	return reply
}

// calls returns the calls of a turn's first round. A turn that continues another does its tasks again.
func (m *model) calls(p hermestest.Prompt, asked []mention) (calls []hermestest.Call) {
	for _, request := range asked {
		switch request.task {
		case commandTask:
			calls = append(calls, m.s.approvals.newCommand(), m.s.approvals.newCommand())
		case questionTask:
			calls = append(calls, m.s.questions.newQuestion())
		case readTask:
			m.s.files.read(request, p.Input)
		case slowTask:
			calls = append(calls, hermestest.Shell("sleep 3.5").Calls...)
		case correctTask:
			calls = append(calls, hermestest.Shell("sleep 2").Calls...)
		default:
		}
	}
	if asked != nil {
		calls = append(calls, m.s.followUps.leaveWork()...)
	}
	return append(calls, lookAtProcesses(p.Input, asked != nil)...)
}

// read records and returns the requests of a turn so far.
func (m *model) read(p hermestest.Prompt, forGuests bool) (asked []mention) {
	m.mu.Lock()
	defer m.mu.Unlock()
	note := func(ids []nostr.ID, isRun, isCorrection bool) {
		for _, id := range ids {
			r := m.readings[id]
			if isRun {
				r.runs++
			}
			r.correction, r.asMember, r.asGuests = r.correction || isCorrection, r.asMember || !forGuests, r.asGuests || forGuests
			m.readings[id], asked = r, append(asked, m.s.people.find(id))
		}
	}
	interrupted := requestsIn(p.Input, interruptedRequest)
	note(interrupted, false, false)
	note(requestsIn(p.Input, newRequest), p.Round == 0, interrupted != nil)
	note(requestsIn(strings.Join(p.Steers, "\n"), newRequest), false, true)
	return asked
}

func (m *model) readingOf(id nostr.ID) reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.readings[id]
}

func (m *model) hasRead(id nostr.ID) bool { return m.readingOf(id) != reading{} }

// countRead returns how many mentions the model has read.
func (m *model) countRead() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.readings)
}

func (m *model) countCorrections() (n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, r := range m.readings {
		if r.correction {
			n++
		}
	}
	return n
}

// awaitUpTo gives the agent some time for something that a fault may keep from happening.
func awaitUpTo(longest time.Duration, happened func() bool) bool {
	for deadline := time.Now().Add(longest); !happened(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}
