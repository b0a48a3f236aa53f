package hermes

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/followup"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/store"
)

// This file finds the work that a turn leaves behind: jobs, background processes and delegated tasks.

func isJobTool(name string) bool { return name == "cronjob" || name == "cronjob_manage" }

const (
	terminalTool = "terminal"
	delegateTool = "delegate_task"
	// wordsUndelivered are in the result for a new job that Hermes has nowhere to deliver.
	wordsUndelivered = "will NOT be delivered"
)

// leftoverArguments has the arguments of the tools that start such work, or look at it.
type leftoverArguments struct {
	Action   string      `json:"action"`
	Command  string      `json:"command"`
	Deliver  llmapi.Text `json:"deliver"`
	Process  llmapi.Text `json:"session_id"`
	Notify   bool        `json:"notify_on_complete"`
	Patterns []string    `json:"watch_patterns"`
}

// leftoverResult has the fields of those tools' results.
type leftoverResult struct {
	Status string `json:"status"`

	JobID   string `json:"job_id"` // only for a new job
	Message string `json:"message"`
	Job     struct {
		ID       string `json:"job_id"`
		Name     string `json:"name"`
		Schedule string `json:"schedule"`
		Repeat   string `json:"repeat"`
		Deliver  string `json:"deliver"`
		NextRun  string `json:"next_run_at"`
	} `json:"job"`

	Process           string `json:"session_id"`
	PID               int    `json:"pid"`
	Notify            bool   `json:"notify_on_complete"`
	NotifyUnsupported string `json:"notify_unsupported"`

	Delegation string   `json:"delegation_id"`
	Goals      []string `json:"goals"`
	// Units, if there are any, finish separately and each under its own id.
	Units []struct {
		ID    string `json:"delegation_id"`
		Tasks []int  `json:"task_indexes"`
	} `json:"units"`
}

// leftovers returns the work that a call has started and that is to report back.
func (c *recordedCall) leftovers() []followup.FollowUp {
	if !isJobTool(c.name) && c.name != terminalTool && c.name != delegateTool {
		return nil
	}
	args, result := decodeFirst[leftoverArguments](c.args), decodeFirst[leftoverResult](c.result)
	switch {
	case isJobTool(c.name) && result.JobID != "":
		return []followup.FollowUp{result.job()}
	case c.name == terminalTool && result.Process != "" && (args.Notify || len(args.Patterns) > 0 || result.Notify || result.NotifyUnsupported != ""):
		return []followup.FollowUp{{Kind: store.Process, Subject: result.Process, Title: args.Command, Process: followup.Process{PID: result.PID}}}
	case c.name == delegateTool && result.Status == "dispatched":
		return result.delegations()
	}
	return nil
}

// job is the job that a call has made or changed. It has ended if it delivers elsewhere.
func (r leftoverResult) job() followup.FollowUp {
	job := r.Job
	state := followup.Job{Schedule: job.Schedule, Once: job.Repeat == "once", NextRun: parseTime(job.NextRun)}
	if job.Deliver == "buzz" && strings.Contains(r.Message, wordsUndelivered) {
		state.Target = job.Deliver // the model means us, since Hermes's own Buzz plugin is not there
	}
	return followup.FollowUp{Kind: store.Job, Subject: cmp.Or(r.JobID, job.ID), Title: job.Name, Job: state, Ended: !deliversHere(job.Deliver, state)}
}

func (r leftoverResult) delegations() (list []followup.FollowUp) {
	for _, unit := range r.Units {
		f := followup.FollowUp{Kind: store.Delegation, Subject: unit.ID}
		if len(unit.Tasks) > 0 && unit.Tasks[0] >= 0 && unit.Tasks[0] < len(r.Goals) {
			f.Title = r.Goals[unit.Tasks[0]]
		}
		list = append(list, f)
	}
	if list == nil && r.Delegation != "" {
		list = append(list, followup.FollowUp{Kind: store.Delegation, Subject: r.Delegation, Title: strings.Join(r.Goals, "; ")})
	}
	return list
}

// summaryResult is what later turns are told of a call that left work behind, or "". It keeps the ids,
// and leaves out Hermes's warning that nothing will be reported.
func (c *recordedCall) summaryResult() string {
	var sentences []string
	for _, f := range c.leftovers() {
		if !f.Ended {
			sentences = append(sentences, "Started the "+f.Name()+", which reports to this conversation.")
		}
	}
	if c.name == terminalTool && sentences == nil {
		if id := decodeFirst[leftoverResult](c.result).Process; id != "" {
			return "Started the background process " + id + "."
		}
	}
	return strings.Join(sentences, " ")
}

// ReadTurn implements [followup.Backend]. A server without transcripts shows nothing.
func (w *FollowUps) ReadTurn(ctx context.Context, turn followup.FollowUp) (followup.Findings, error) {
	isInput := func(r row) bool { return r.Role == roleUser && turn.Turn.IsInput(r.text()) }
	latest, err := w.client.transcript(ctx, turn.Session, isInput)
	if isMissingRoute(err) && w.client.isUp(ctx) {
		return followup.Findings{}, nil
	} else if err != nil {
		return followup.Findings{}, w.endpoint.Explain(err)
	}
	start := lastIndex(latest.rows, isInput)
	identified := start >= 0
	if !identified { // compression has rewritten it
		start = max(lastIndex(latest.rows, row.isRequest), 0)
	}
	rows := latest.rows[start:]
	if len(rows) == 0 {
		return followup.Findings{}, nil
	}
	// A steer that came late looks like the next turn's request, so work is looked for to the end.
	found := findLeftovers(rows[0].At-1, rows[1:])
	if own := readStoredTurn(untilNextRequest(rows[1:])); identified {
		found.Answered, found.UsedTools = own.final != "" && !isSilent(own.final), len(own.tools) > 0
	}
	return found, nil
}

// untilNextRequest cuts rows where a later turn begins.
func untilNextRequest(rows []row) []row {
	if next := slices.IndexFunc(rows, row.isRequest); next >= 0 {
		return rows[:next]
	}
	return rows
}

func isProcessTool(name string) bool { return llmapi.ToolKind(name) == runtime.ToolProcess }

// findLeftovers reads the calls in rows that were stored after a time on Hermes's clock.
func findLeftovers(began float64, rows []row) followup.Findings {
	found := followup.Findings{Began: began, Running: map[string]bool{}}
	for _, c := range indexCalls(rows) {
		for _, f := range c.leftovers() {
			f.Seen = began
			found.Started = append(found.Started, f)
		}
		if !isJobTool(c.name) && !isProcessTool(c.name) {
			continue
		}
		args, result := decodeFirst[leftoverArguments](c.args), decodeFirst[leftoverResult](c.result)
		switch {
		case result.Job.ID != "" && result.JobID == "":
			job := result.job()
			found.Changed = append(found.Changed, followup.ChangedJob{Job: job, SentHere: args.Action == "update" && args.Deliver != "" && !job.Ended})
		case isProcessTool(c.name):
			id := cmp.Or(result.Process, string(args.Process))
			switch result.Status {
			case "running", "timeout", "interrupted":
				found.Running[id] = true
			case "exited", "killed", "already_exited", "not_found":
				found.Running[id] = false
			}
		}
	}
	return found
}

// noteLeftovers tells the runtime, as a turn ends, if its transcript has to be read for follow-ups.
func (e *execution) noteLeftovers() {
	usedTool := slices.ContainsFunc(e.tools.names(), func(name string) bool {
		return isJobTool(name) || isProcessTool(name) || name == delegateTool
	})
	sent := e.run != "" || e.mayBeRunning || e.req.Resubmit || e.submitErr != nil
	if e.req.NoteLeftovers != nil && sent && (usedTool || !e.noLeftovers || len(e.req.Origin.About) > 0) {
		e.req.NoteLeftovers()
	}
}

// mayLeaveWork reports whether a call could matter to a follow-up.
func (c *recordedCall) mayLeaveWork() bool {
	return isJobTool(c.name) || isProcessTool(c.name) || c.leftovers() != nil
}
