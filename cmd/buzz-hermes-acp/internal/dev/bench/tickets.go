package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// task is what a mention asks of the model.
type task string

const (
	answerTask task = "answer"
	remindTask task = "remind" // schedule a job for now
	workTask   task = "work"   // run a command that takes workTime
	thinkTask  task = "think"  // take thinkTime over the first try
	jobTask    task = "job"    // the prompt of the job that remindTask schedules
)

const workTime, thinkTime = 8 * time.Second, 5 * time.Second

// ticket names one request, so that its answer is known wherever it is posted, and whatever it is merged with.
type ticket string

var ticketPattern = regexp.MustCompile(`ticket-[a-z]+-\d+`)

func (t ticket) asks(what task) bool { return strings.HasPrefix(string(t), "ticket-"+string(what)) }

// receipt is the word with which the model answers the ticket.
func (t ticket) receipt() string { return "done" + strings.TrimPrefix(string(t), "ticket") + "." }

// job is the ticket in the prompt of a reminder's job.
func (t ticket) job() ticket {
	return ticket(strings.Replace(string(t), string(remindTask), string(jobTask), 1))
}

// ticketModel takes modelDelay for a round, and answers every request that it is shown and has not answered.
type ticketModel struct {
	issued atomic.Int64

	mu     sync.Mutex
	rounds map[ticket][]round
}

// round is one request to the model.
type round struct {
	began     time.Time
	kilobytes float64
}

func (m *ticketModel) issue(what task) ticket {
	return ticket(fmt.Sprintf("ticket-%s-%d", what, m.issued.Add(1)))
}

func (m *ticketModel) roundsOf(t ticket) []round {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.rounds[t])
}

func (m *ticketModel) script(p hermestest.Prompt) hermestest.Reply {
	open := openTickets(p)
	if len(open) == 0 {
		return hermestest.Say("Nothing is open.")
	}
	var receipts []string
	m.mu.Lock()
	for _, t := range open {
		m.rounds[t], receipts = append(m.rounds[t], round{time.Now(), kilobytes(p)}), append(receipts, t.receipt())
	}
	m.mu.Unlock()
	reply, delay := hermestest.Say(strings.Join(receipts, " ")), modelDelay
	switch last := open[len(open)-1]; {
	case p.Round > 0:
	case last.asks(remindTask):
		job := map[string]any{"action": "create", "name": "reminder", "schedule": time.Now().Format(time.RFC3339), "prompt": last.job()}
		reply = hermestest.Reply{Calls: []hermestest.Call{{Name: "cronjob", Args: job}}}
	case last.asks(workTask):
		reply = hermestest.Shell(fmt.Sprint("sleep ", workTime.Seconds()))
	case last.asks(thinkTask) && len(m.roundsOf(last)) == 1:
		delay = thinkTime
	}
	ready := make(chan struct{})
	time.AfterFunc(delay, func() { close(ready) })
	reply.Wait = ready
	return reply
}

// openTickets returns the requests that a careful model would answer. Our prompt marks the request apart from
// the channel's other messages. The plugin's has requests in the history too, and in a turn that they interrupt.
func openTickets(p hermestest.Prompt) (open []ticket) {
	var asked, answered string
	if start := strings.LastIndex(p.Input, "equest from"); start >= 0 {
		asked = p.Input[start:]
	} else {
		for _, m := range p.History {
			switch m.Role {
			case "user":
				asked += m.Content + "\n"
			case "assistant":
				answered += m.Content + "\n"
			}
		}
		asked += p.Input + "\n" + strings.Join(p.Steers, "\n")
	}
	for _, found := range ticketPattern.FindAllString(asked, -1) {
		if t := ticket(found); !strings.Contains(answered, t.receipt()) && !slices.Contains(open, t) {
			open = append(open, t)
		}
	}
	return open
}
