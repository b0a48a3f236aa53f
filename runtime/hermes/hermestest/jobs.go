package hermestest

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/llmapi/llmtest"
	"buzz-hermes-acp/runtime/wait"
)

// JobPreamble begins the input of each firing of a job.
const JobPreamble = "[IMPORTANT: You are running as a scheduled cron job."

// Jobs is the fake's scheduler. A job whose schedule is a time fires then, once. Any other fires when a test says so.
// As in Hermes 0.19, no job of a named profile fires by itself on a [Classic] server.
type Jobs struct {
	server *Server
	list   []*job // needs the server's lock
}

type job struct {
	ID       string `json:"id"`
	Name     string `json:"name"`
	Prompt   string `json:"prompt"`
	Schedule string `json:"schedule_display"`
	Deliver  string `json:"deliver"`
	State    string `json:"state"`
	NoAgent  bool   `json:"no_agent"`
	Script   string `json:"script,omitempty"`
	When     object `json:"schedule"`
	Repeat   struct {
		Times any `json:"times"`
	} `json:"repeat"`
	NextRun    any `json:"next_run_at"`
	LastRun    any `json:"last_run_at"`
	LastStatus any `json:"last_status"`
	LastError  any `json:"last_error"`
	Execution  struct {
		Began  string `json:"claimed_at"`
		Source string `json:"source"`
		Status string `json:"status"`
	} `json:"latest_execution,omitzero"`

	once    bool
	firings int
}

func isoTime(t time.Time) string { return t.Format("2006-01-02T15:04:05.000000-07:00") }

// IDs lists the jobs, oldest first.
func (j *Jobs) IDs() (ids []string) {
	j.server.locked(func() {
		for _, job := range j.list {
			ids = append(ids, job.ID)
		}
	})
	return ids
}

func (j *Jobs) find(id string) *job {
	if i := slices.IndexFunc(j.list, func(job *job) bool { return job.ID == id }); i >= 0 {
		return j.list[i]
	}
	return nil
}

func (j *Jobs) remove(id string) {
	j.list = slices.DeleteFunc(j.list, func(job *job) bool { return job.ID == id })
}

// call is the cronjob tool. It needs the server's lock.
func (j *Jobs) call(c Call) result {
	action, found := stringArg(c, "action"), j.find(stringArg(c, "job_id"))
	switch {
	case action == "create":
		return j.create(c)
	case found == nil:
		return result{object{"success": false, "error": "Job not found."}, true}
	case action == "remove":
		j.remove(found.ID)
		return result{body: object{"success": true, "removed_job": object{"id": found.ID}}}
	case action == "pause":
		found.State = "paused"
	case action == "update":
		found.Deliver = cmp.Or(stringArg(c, "deliver"), found.Deliver)
	}
	return result{body: object{"success": true, "job": found.described()}}
}

func (j *Jobs) create(c Call) result {
	s := j.server
	s.sessions.serial++
	created := &job{
		ID: fmt.Sprintf("%012x", s.sessions.serial), Name: cmp.Or(stringArg(c, "name"), stringArg(c, "prompt")), Prompt: stringArg(c, "prompt"),
		Schedule: stringArg(c, "schedule"), Deliver: cmp.Or(stringArg(c, "deliver"), "local"), State: "scheduled", NoAgent: c.Args["no_agent"] == true,
		NextRun: isoTime(time.Now().Add(24 * time.Hour)), Script: stringArg(c, "script"),
	}
	created.When, created.Repeat.Times = object{"kind": "cron"}, c.Args["repeat"]
	if at, err := time.Parse(time.RFC3339, created.Schedule); err == nil {
		created.once, created.When["kind"], created.NextRun = true, "once", isoTime(at)
		firesByItself := s.name == "" || s.gen != Classic
		s.agents.Go(func() {
			if firesByItself && wait.For(s.life, time.Until(at)) {
				j.Fire(created.ID)
			}
		})
	}
	j.list = append(j.list, created)
	message := "Cron job created."
	if deliver := stringArg(c, "deliver"); deliver == "" || deliver == "origin" || deliver == "buzz" {
		message += " Its output will NOT be delivered back into this session."
	}
	return result{body: object{"success": true, "job_id": created.ID, "next_run_at": created.NextRun, "job": created.described(), "message": message}}
}

func (j *job) described() object {
	repeat := "forever"
	if j.once {
		repeat = "once"
	}
	return object{"job_id": j.ID, "name": j.Name, "schedule": j.Schedule, "repeat": repeat, "deliver": j.Deliver, "next_run_at": j.NextRun}
}

// Add makes a job outside any conversation, as `hermes cron create` does, and returns its id.
func (j *Jobs) Add(schedule, prompt string) (id string) {
	j.server.locked(func() {
		j.create(Call{Args: object{"schedule": schedule, "prompt": prompt}})
		id = j.list[len(j.list)-1].ID
	})
	return id
}

// Fire runs a job to its end, if it exists. Each call that the model makes succeeds, and does nothing.
func (j *Jobs) Fire(id string) { j.fire(id, "builtin") }

// RunNow is [Jobs.Fire] by the tool's `run` action, which Hermes 0.19 allows while the job is running.
func (j *Jobs) RunNow(id string) { j.fire(id, "direct") }

func (j *Jobs) fire(id, source string) {
	s := j.server
	var session string
	var prompt Prompt
	s.locked(func() {
		if job := j.find(id); job != nil {
			job.firings++
			job.Execution.Began, job.Execution.Source, job.Execution.Status = isoTime(time.Now()), source, "running"
			// Hermes tells firings apart by the second, and so has at most one in each.
			session = fmt.Sprintf("cron_%s_%s", id, time.Now().Add(time.Duration(job.firings)*time.Second).Format("20060102_150405"))
			prompt.Input = JobPreamble + "]\n\n" + job.Prompt
			s.sessions.record(session, row{Role: "user", Content: prompt.Input})
		}
	})
	if session == "" {
		return
	}
	problem := ""
	for ; ; prompt.Round++ {
		reply := s.opts.Script.Reply(prompt)
		if !reply.Await(s.life) {
			return
		}
		if reply.Status != 0 {
			problem = fmt.Sprintf("RuntimeError: HTTP %d: %s", reply.Status, reply.ErrorMessage())
			break
		}
		for _, c := range reply.Calls {
			s.BeginCall(session, c)()
		}
		if len(reply.Calls) == 0 {
			s.locked(func() {
				s.sessions.record(session, row{Role: "assistant", Content: strings.Join(reply.Text, ""), Finish: reply.FinishReason()})
			})
			break
		}
	}
	s.locked(func() { s.sessions.session(session).endedAt = now() })
	if problem == "" {
		j.Record(id, "ok", "")
	} else {
		j.Record(id, "error", problem)
	}
}

// Record notes a run of a job, with the cause if it failed. A firing that ends before it has a session leaves only this.
func (j *Jobs) Record(id, status, problem string) {
	j.server.locked(func() {
		job := j.find(id)
		if job == nil {
			return
		}
		job.LastRun, job.LastStatus, job.LastError = isoTime(time.Now()), status, nil
		job.Execution.Status = "completed"
		if problem != "" {
			job.LastError = problem
		}
		if job.once && j.server.gen == Classic {
			j.remove(id)
		} else if job.once {
			job.State, job.NextRun = "completed", nil
		}
	})
}

func (j *Jobs) serveList(r *http.Request, _ gjson.Result) response {
	listed := []job{}
	for _, job := range j.list {
		if job.State == "scheduled" || r.URL.Query().Get("include_disabled") == "true" {
			listed = append(listed, *job)
		}
	}
	return llmtest.OK(object{"jobs": listed})
}

func (j *Jobs) servePause(r *http.Request, _ gjson.Result) response {
	found := j.find(r.PathValue("id"))
	if found == nil {
		return response{Status: http.StatusNotFound, Body: object{"error": "Job not found"}}
	}
	found.State = "paused"
	return llmtest.OK(object{"job": *found})
}

func (j *Jobs) serveResume(r *http.Request, _ gjson.Result) response {
	found := j.find(r.PathValue("id"))
	switch {
	case found == nil:
		return response{Status: http.StatusNotFound, Body: object{"error": "Job not found"}}
	case found.once:
		return response{Status: http.StatusInternalServerError, Body: object{"error": "Cannot resume: one-shot time is in the past"}}
	}
	found.State, found.NextRun = "scheduled", isoTime(time.Now().Add(24*time.Hour))
	return llmtest.OK(object{"job": *found})
}

func (j *Jobs) serveDelete(r *http.Request, _ gjson.Result) response {
	if j.find(r.PathValue("id")) == nil {
		return response{Status: http.StatusNotFound, Body: object{"error": "Job not found"}}
	}
	j.remove(r.PathValue("id"))
	return llmtest.OK(object{"ok": true})
}
