package hires

import (
	"cmp"
	"slices"
	"time"

	"buzz-hermes-acp/runtime/arc402"
	"buzz-hermes-acp/runtime/buzz/approval"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/followup"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/textutil"
)

const (
	// startWait is how long an accepted hire may be without a job before its thread is told.
	startWait = 15 * time.Second
	// commitWait is how long the daemon gets to send a root hash to the chain.
	commitWait = 2 * time.Minute
	// unlistedLife ends the wait for a hire that only events tell of, since they never say that one was rejected.
	unlistedLife = 7 * 24 * time.Hour
)

// state is what is stored of a hire. Its JSON is part of the state's format.
type state struct {
	// Hire has no id if only its job is known.
	Hire arc402.Hire `json:"hire"`
	Job  arc402.Job  `json:"job,omitzero"`
	// Gone says that the daemon has lost the hire, and JobLost that it has lost the job in the middle.
	Gone    bool `json:"gone,omitempty"`
	JobLost bool `json:"job_lost,omitempty"`
	// Finished is when the work was first seen to be done, and NoFiles says that the daemon has no files of it.
	Finished time.Time `json:"finished,omitzero"`
	NoFiles  bool      `json:"no_files,omitempty"`

	// Place is the hire's thread, once the relay has its first post. Until then First is that post.
	Place message.Place `json:"place,omitzero"`
	First *nostr.Event  `json:"first,omitempty"`
	// LastDate is that of the latest post.
	LastDate nostr.Timestamp `json:"last_date,omitempty"`
	Told     []step          `json:"told,omitempty"`

	// Request is set while the approvers are asked. An Answer is stored before it is sent to the daemon.
	Request *approval.Standing `json:"request,omitempty"`
	Asked   time.Time          `json:"asked,omitzero"`
	Answer  *approval.Answer   `json:"answer,omitempty"`
	// Refusal is why the daemon did not take the answer, which is then not sent again.
	Refusal string `json:"refusal,omitempty"`
}

// hire is a hire during one check.
type hire struct {
	state
	row     followup.FollowUp
	effects []func(*store.Tx)
	// answerIsNew says that the answer has yet to be stored.
	answerIsNew bool
}

func decode(row followup.FollowUp) *hire {
	return &hire{state: message.Decode[state](row.State), row: row}
}

// A key stands for an id, which the hirer chose, in the state and in tags.
func hireKey(id string) string       { return textutil.Digest("hire " + id)[:32] }
func jobKey(agreement string) string { return textutil.Digest("job " + agreement)[:32] }

// onCommit adds something to the transaction that stores the hire.
func (h *hire) onCommit(effect func(*store.Tx)) { h.effects = append(h.effects, effect) }

func (h *hire) commit(tx *store.Tx) {
	for _, effect := range h.effects {
		effect(tx)
	}
}

// agreementOf returns the name under which the daemon's worker would know a hire.
func agreementOf(h arc402.Hire) string {
	if h.Listed() {
		return h.Agreement
	}
	return cmp.Or(h.Agreement, h.ID)
}

// observe takes over what a view shows of the hire and its job.
func (h *hire) observe(v *view) {
	job, hasJob := v.jobs[agreementOf(h.Hire)]
	switch latest, found := v.hires[h.Hire.ID]; {
	case h.Gone, h.Hire.ID == "":
	case !v.complete(): // an event says less than what is known
	case !found && !h.Hire.Listed() && hasJob: // its event named the agreement, whose job tells the rest
	case !found, h.Hire.Listed() && !latest.Created.Equal(h.Hire.Created): // no answer may go to another hire with its id
		h.Gone = true
	default:
		h.Hire = latest
		job, hasJob = v.jobs[latest.Agreement]
	}
	switch {
	case hasJob && h.mayOwn(job):
		h.Job = updateJob(h.Job, job)
	case v.complete() && h.isWorking():
		h.Job.Status, h.JobLost = "", true
	}
	if h.Finished.IsZero() && h.isFinished() {
		h.Finished = time.Now()
	}
}

// mayOwn reports whether a job of the hire's agreement can be its own. A hirer can name any agreement.
func (h *hire) mayOwn(job arc402.Job) bool {
	_, failed := h.Hire.WorkerError()
	neverAccepted := h.Hire.Listed() && (h.Hire.Status == arc402.Pending || h.Hire.Status == arc402.Rejected && !failed)
	endedBefore := !job.Ended.IsZero() && job.Ended.Before(h.Hire.Created)
	return !h.Gone && !neverAccepted && !endedBefore
}

func (h *hire) isPending() bool {
	return !h.Gone && h.Hire.Listed() && h.Hire.Status == arc402.Pending
}

func (h *hire) isWorking() bool {
	return h.Job.Status == arc402.Queued || h.Job.Status == arc402.Running
}

// isFinished believes a running job more than its hire's status, since anybody can have a hire marked as delivered.
func (h *hire) isFinished() bool {
	delivered := h.Hire.Status == arc402.Delivered || h.Hire.Status == arc402.Complete
	return h.Job.Status == arc402.Completed || delivered && !h.isWorking() && h.Job.Status != arc402.Failed
}

// failure returns why the hire's job failed.
func (h *hire) failure() (reason string, failed bool) {
	if h.Job.Status == arc402.Failed {
		return h.Job.Error, true
	}
	return h.Hire.WorkerError()
}

// forgetTask keeps the task, which may be long, only until it has been posted.
func (h *hire) forgetTask() {
	if h.hasTold(details) {
		h.Hire.Task = ""
	}
}

// step is something that a thread is told once. The values are part of the state's format.
type step string

const (
	details     step = "details"
	noApprover  step = "no-approver"
	answerWaits step = "answer-waits"
	accepted    step = "accepted"
	notStarted  step = "not-started"
	started     step = "started"
	interrupted step = "interrupted"
	delivered   step = "delivered"
	uncommitted step = "uncommitted"
	failed      step = "failed"
	rejected    step = "rejected"
	gone        step = "gone"
)

func (h *hire) hasTold(s step) bool { return slices.Contains(h.Told, s) }

// steps returns all that is true of the hire now, in the order in which it happened.
func (h *hire) steps(v *view) (steps []step) {
	add := func(s step, happened bool) {
		if happened {
			steps = append(steps, s)
		}
	}
	_, hasFailed := h.failure()
	isAccepted := !h.Gone && h.Hire.Status == arc402.Accepted
	overdue := h.isFinished() && time.Since(h.Finished) > commitWait
	add(accepted, isAccepted && !h.hasTold(started))
	add(notStarted, isAccepted && v.complete() && h.Job.Status == "" && !h.JobLost && time.Since(h.Hire.Updated) > startWait)
	add(started, h.Job.Status != "" && h.Job.Status != arc402.Queued)
	add(interrupted, h.JobLost && h.Job.Status == "" && (isAccepted || h.Hire.ID == ""))
	add(delivered, h.isFinished() && (h.Job.Root != "" || h.NoFiles || overdue))
	add(uncommitted, overdue && v.complete() && h.awaitsCommit())
	add(failed, hasFailed)
	add(rejected, !hasFailed && h.Hire.Status == arc402.Rejected)
	add(gone, h.Gone)
	return steps
}

// awaitsCommit reports whether the daemon's worker has finished, and its root hash has yet to be sent to the chain.
func (h *hire) awaitsCommit() bool {
	return h.Hire.Status == arc402.Delivered && h.Job.Root != ""
}

// isOver reports whether nothing more will be told.
func (h *hire) isOver() bool {
	switch {
	case h.Request != nil:
		return false
	case !h.Gone && h.Hire.Listed() && h.Hire.Status == arc402.Accepted: // once forgotten, it would be found in the daemon's list as new
		return false
	case h.hasTold(failed), h.hasTold(rejected), h.hasTold(gone), h.hasTold(uncommitted):
		return true
	case h.hasTold(delivered):
		return !h.awaitsCommit()
	}
	return !h.Hire.Listed() && (h.hasTold(interrupted) || time.Since(h.row.Created) > unlistedLife)
}
