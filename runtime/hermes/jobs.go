package hermes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/followup"
	"buzz-hermes-acp/runtime/llmapi"
	"buzz-hermes-acp/runtime/markdown"
)

// Each firing of a job is a session, whose last message is the result. The list of jobs says when to
// look for one, and is the only witness of a firing that fails before it has a session.

const (
	// firingsEvery is how often sessions are listed although no job shows a run. One that Hermes's death cut off shows none.
	firingsEvery = 30 * time.Second
	// recordLag is how long after a session's end Hermes may record the run with its job, in seconds.
	recordLag = 20
	// maxQuiet is longer than Hermes lets a firing do nothing, in seconds.
	maxQuiet = 15 * 60
	// maxLookBack is how far a job that does not fire may fall behind the firings of others, in seconds.
	// A process that starts has to list all of those since.
	maxLookBack = 30 * 60
)

// deliversHere reports whether a job's results are ours to deliver. Hermes can send none to an API session.
func deliversHere(targets string, job followup.Job) bool {
	return targets == job.Target || slices.ContainsFunc(strings.Split(strings.ToLower(targets), ","), func(target string) bool {
		platform, _, _ := strings.Cut(strings.TrimSpace(target), ":")
		return slices.Contains([]string{"", "local", "origin", "all", "api_server"}, platform)
	})
}

// CheckJobs implements [followup.Backend].
func (w *FollowUps) CheckJobs(ctx context.Context, followed []followup.FollowUp) (updates []followup.Update, err error) {
	// The jobs are read first: Hermes ends a firing's session before it records the run or removes the job.
	reply, err := get[jobsReply](ctx, w.client, "../api/jobs?include_disabled=true")
	if err != nil && !isMissingRoute(err) && llmapi.Status(err) != http.StatusNotImplemented {
		return nil, w.endpoint.Explain(err)
	}
	checks := map[string]*jobCheck{}
	for _, f := range followed {
		checks[f.Subject] = &jobCheck{watch: w, job: f, gone: reply.Jobs != nil}
	}
	if reply.Jobs != nil {
		for _, listed := range *reply.Jobs {
			if c := checks[listed.ID]; c != nil {
				c.listed, c.gone = listed, false
			}
		}
	}
	if w.firings.age() > firingsEvery || slices.ContainsFunc(followed, func(f followup.FollowUp) bool { return checks[f.Subject].mayHaveFired() }) {
		if err := w.findFirings(ctx, followed, checks); err != nil {
			return nil, w.endpoint.Explain(err)
		}
	}
	var problems []error
	reads := readsPerCheck
	for _, f := range followed {
		c := checks[f.Subject]
		problems = append(problems, c.run(ctx, &reads))
		updates = append(updates, c.updates...)
	}
	return updates, w.endpoint.Explain(cmp.Or(problems...))
}

// findFirings gives each check, which is found by its job's id, the firings that have not been reported.
func (w *FollowUps) findFirings(ctx context.Context, followed []followup.FollowUp, checks map[string]*jobCheck) error {
	isNew := func(s sessionRecord) bool {
		c := checks[jobOf(s)]
		return c != nil && s.StartedAt > c.job.Seen
	}
	sessions, err := w.firings.list(ctx, w.client, followed, isNew)
	if err != nil || len(sessions) == 0 {
		return err
	}
	for _, c := range checks {
		c.listedUpTo = sessions[0].LastActive - listingOverlap
	}
	slices.SortFunc(sessions, func(a, b sessionRecord) int { return cmp.Compare(a.StartedAt, b.StartedAt) })
	for _, s := range sessions {
		if isNew(s) {
			checks[jobOf(s)].firings = append(checks[jobOf(s)].firings, s)
		}
	}
	return nil
}

// jobOf returns the job of which a session is a firing. Those are named cron_JOB_DATE_TIME.
func jobOf(s sessionRecord) string {
	id, _, _ := strings.Cut(strings.TrimPrefix(string(s.firstID()), "cron_"), "_")
	return id
}

// jobCheck is one check of one job.
type jobCheck struct {
	watch   *FollowUps
	job     followup.FollowUp // as the updates so far leave it
	listed  listedJob         // the zero value if it is gone, or the server lists no jobs
	gone    bool
	firings []sessionRecord // those not yet reported, oldest first
	updates []followup.Update
	// listedUpTo is the time before which it has no firing but those, or 0 if none were looked for.
	listedUpTo float64
}

func (c *jobCheck) mayHaveFired() bool {
	running := c.listed.Execution.Status == "running"
	return c.listed.ID == "" || c.listed.State == "completed" || c.listed.isDue() || running || c.listed.lastRun() != c.job.Job.LastRun
}

func (c *jobCheck) report(r followup.Report) {
	c.updates = append(c.updates, followup.Update{FollowUp: c.job, Report: r})
}

// run makes the job's updates. It reads a transcript only while reads is above zero, and counts that down.
func (c *jobCheck) run(ctx context.Context, reads *int) error {
	if !c.gone && !deliversHere(c.listed.Deliver, c.job.Job) {
		c.job.Ended = true
		c.report(followup.Report{})
		return nil
	}
	if len(c.firings) > 0 && c.listed.Execution.Source == "direct" && !c.job.Job.ByHand {
		c.job.Job.ByHand = true
		c.report(followup.Report{})
	}
	for i, s := range c.firings {
		latest := i == len(c.firings)-1
		if *reads == 0 || !c.isOver(s, latest) {
			return nil
		}
		*reads--
		stored, err := c.watch.client.transcript(ctx, s.ID, nil)
		if err != nil {
			return err
		}
		report, known := c.result(s, stored.rows, latest)
		if !known {
			return nil
		}
		c.job.Seen, c.job.Job.LastEnd = s.StartedAt, max(s.EndedAt, s.LastActive)
		if latest && s.EndedAt == 0 {
			c.job.Job.LastEnd = max(c.job.Job.LastEnd, c.listed.lastRun())
		}
		c.report(report)
	}
	c.followListing()
	return c.runIfNeglected(ctx)
}

// isOver reports whether a firing has ended, or never will.
func (c *jobCheck) isOver(s sessionRecord, latest bool) bool {
	quiet := unixSeconds(time.Now())-s.LastActive > maxQuiet
	execution := c.listed.Execution
	switch {
	case s.EndedAt != 0 || execution.Status == "unknown":
		return true
	case execution.Status == "running" && unixSeconds(parseTime(execution.Began)) <= s.StartedAt:
		return false
	case c.job.Job.ByHand: // a later firing or record may be that of one which runs beside it
		return quiet
	}
	return !latest || c.listed.lastRun() >= s.StartedAt || c.gone && quiet
}

// result says what a firing reports. It is not known if the firing failed and its cause is about to be recorded.
func (c *jobCheck) result(s sessionRecord, rows []row, latest bool) (r followup.Report, known bool) {
	key, turn := string(s.firstID()), readStoredTurn(rows)
	recorded := latest && c.listed.lastRun() >= s.StartedAt
	itsRecord := recorded && (s.EndedAt == 0 || c.listed.lastRun() < s.EndedAt+recordLag)
	switch {
	case itsRecord && c.listed.lastFailed():
		return c.failure(key, c.listed.LastError), true
	case isSilent(turn.final), turn.final != "" && slices.ContainsFunc(indexCalls(rows), (*recordedCall).posted):
		return followup.Report{}, true
	case turn.final != "" && !gaveUp().MatchString(turn.final):
		return followup.Report{Key: key, Text: turn.final}, true
	case s.EndedAt == 0:
		return c.failure(key, "Hermes stopped while it ran."), true
	case latest && !recorded && c.listed.ID != "" && unixSeconds(time.Now()) < s.EndedAt+recordLag:
		return followup.Report{}, false
	}
	return c.failure(key, turn.final), true
}

func (c *jobCheck) failure(key, cause string) followup.Report {
	text := fmt.Sprintf("The %s ended without a result. Hermes's log has the cause.", c.job.Name())
	if quoted := c.watch.endpoint.Quote(cause); quoted != "" {
		text = fmt.Sprintf("The %s failed: %s", c.job.Name(), markdown.Code(quoted))
	}
	return followup.Report{Key: key, Text: text, Notice: true}
}

// followListing takes in what the list of jobs says, once every firing that has a session is reported.
func (c *jobCheck) followListing() {
	before, state, listed := c.job.Job, &c.job.Job, c.listed
	var r followup.Report
	switch {
	case c.gone:
		c.job.Ended = true
		if state.Once && !state.Scripted && !state.NextRun.IsZero() && time.Now().After(state.NextRun) && state.LastEnd == 0 {
			r = followup.Report{Key: "gone", Notice: true, Text: fmt.Sprintf(
				"The %s was due, and is gone from Hermes without a result. It failed before it began, was missed while Hermes was down, or was removed.", c.job.Name())}
		}
	case listed.ID == "":
	default:
		state.Schedule, state.Paused, state.NextRun = listed.Schedule, listed.State == "paused", parseTime(listed.NextRun)
		state.LastRun, c.job.Ended = listed.lastRun(), listed.State == "completed"
		// A new run had no session, unless it is the record of the firing that was reported last.
		recordIsDue := before.LastRun < c.job.Seen && state.LastRun <= state.LastEnd+recordLag
		switch {
		case state.LastRun != before.LastRun && !recordIsDue && listed.lastFailed():
			r = c.failure(listed.LastRun, listed.LastError)
		case state.LastRun != before.LastRun && c.watch.namedProfile && state.LastEnd == 0 && !listed.NoAgent && listed.Script == "":
			r = followup.Report{Key: listed.LastRun, Notice: true, Text: fmt.Sprintf(
				"The %s has run, but Hermes stored its result outside my profile, where I cannot read it. "+
					"Its owner can put `cron: {session_db_timeout_seconds: 0}` in my profile's config.yaml.", c.job.Name())}
		case listed.NoAgent && !state.Scripted:
			state.Scripted = true
			r = followup.Report{Key: "script", Notice: true, Text: fmt.Sprintf(
				"The %s is a script with no model, whose output Hermes does not show me, so I can report only its failures. "+
					"To get its output here, ask me to run it with the model.", c.job.Name())}
		}
	}
	if state.NextRun.Equal(before.NextRun) {
		state.NextRun = before.NextRun // so that the two compare as equal
	}
	state.ByHand = false
	behind := c.listedUpTo-c.job.Seen > maxLookBack
	if behind {
		c.job.Seen = c.listedUpTo
	}
	if c.job.Ended || behind || *state != before {
		c.report(r)
	}
}

// isSilent applies Hermes's rule for a job's result: a marker is all of it, or its first or last line.
func isSilent(result string) bool {
	lines := strings.Split(strings.ToUpper(strings.TrimSpace(result)), "\n")
	return strings.HasPrefix(lines[0], runtime.SilenceMarker) || runtime.IsSilenceMarker(lines[0]) || runtime.IsSilenceMarker(lines[len(lines)-1])
}

// posted reports whether a call sent a message: with one of our tools, with Hermes's own, or from the shell.
func (c *recordedCall) posted() bool {
	args := decodeFirst[leftoverArguments](c.args)
	byShell := c.name == terminalTool && (strings.Contains(args.Command, "buzz-hermes-acp send") || strings.Contains(args.Command, "buzz messages send"))
	byHermes := c.name == "send_message" && cmp.Or(args.Action, "send") == "send"
	output, status := c.outcome()
	return (byShell || byHermes || strings.HasSuffix(c.name, "post_message")) && status == runtime.Done && !strings.Contains(output, "not posted")
}

// DeleteJob implements [followup.Backend].
func (w *FollowUps) DeleteJob(ctx context.Context, id string) error {
	return w.changeJob(ctx, http.MethodDelete, url.PathEscape(id))
}

// PauseJob implements [followup.Backend].
func (w *FollowUps) PauseJob(ctx context.Context, id string) error {
	return w.changeJob(ctx, http.MethodPost, url.PathEscape(id)+"/pause")
}

func (w *FollowUps) changeJob(ctx context.Context, method, path string) error {
	err := w.client.send(ctx, method, "../api/jobs/"+path, nil)
	if statusErr, ok := errors.AsType[*llmapi.StatusError](err); ok && statusErr.Status == http.StatusNotFound && strings.Contains(statusErr.Message, "Job not found") {
		return nil
	}
	return w.endpoint.Explain(err)
}
