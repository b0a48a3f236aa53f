package hermes

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/followup"
	"buzz-hermes-acp/runtime/markdown"
)

// Hermes 0.19 accepts and lists the jobs of every profile, and runs only those of its main profile. We run
// each of the others as a turn in the conversation that scheduled it. The turn is stored first, and the
// next check moves the job on in Hermes, so a kill between the two neither loses nor repeats a run.

const (
	// tickGrace is longer than the minute after which Hermes's scheduler finds a job that is due, in seconds.
	tickGrace = 70
	// maxJobPrompt bounds the part of a job's prompt that its turn is given.
	maxJobPrompt = 32 << 10
)

// mayNeglectJobs reports whether the URL names a profile of a Hermes that may not run such a
// profile's jobs. Every Hermes that can steer a run does run them.
func (conn *connection) mayNeglectJobs(ctx context.Context) (bool, error) {
	if !conn.hasNamedProfile() {
		return false, nil
	}
	caps, err := conn.capabilities(ctx)
	return err == nil && !caps.steering, err
}

// isDue reports whether the job's time has come, and Hermes has not begun to run it.
func (j listedJob) isDue() bool {
	next := parseTime(j.NextRun)
	return j.State == "scheduled" && !next.IsZero() && time.Now().After(next) && j.Execution.Status != "running"
}

// runIfNeglected takes the next step with a job that is due, if Hermes will not run it.
func (c *jobCheck) runIfNeglected(ctx context.Context) error {
	if c.job.Ended || !c.listed.isDue() {
		return nil
	}
	if neglects, err := c.watch.mayNeglectJobs(ctx); !neglects {
		return err
	}
	state, due, now := &c.job.Job.Overdue, unixSeconds(parseTime(c.listed.NextRun)), unixSeconds(time.Now())
	if state.Due != due {
		*state = followup.Overdue{Due: due, Noticed: now, Runs: state.Runs}
		c.report(followup.Report{})
	}
	neverTicked := state.Runs > 0 && c.listed.LastRun == ""
	switch {
	case state.Taken:
		return c.reschedule(ctx)
	case !neverTicked && now < state.Noticed+tickGrace:
	case c.listed.NoAgent || c.listed.Script != "":
		c.job.Ended = true
		c.report(followup.Report{Key: "neglected", Notice: true, Text: fmt.Sprintf(
			"The %s will not run: this Hermes runs only its main profile's jobs, and I cannot run a job's script in its place. "+
				"Ask me to schedule it without a script, or upgrade Hermes.", c.job.Name())})
	default:
		state.Taken, state.Runs = true, state.Runs+1
		c.job.Job.LastEnd = now // so that its removal is not reported as a loss
		c.report(c.turnForJob())
	}
	return nil
}

// turnForJob asks the model to do what the job says.
func (c *jobCheck) turnForJob() followup.Report {
	prompt, _ := markdown.QuoteWithin(c.listed.Prompt, maxJobPrompt)
	var skills string
	if len(c.listed.Skills) > 0 {
		skills = " It uses the skills " + markdown.Code(strings.Join(c.listed.Skills, ", ")) + "."
	}
	return followup.Report{
		Key: "due " + c.listed.NextRun, Notice: true, Text: fmt.Sprintf("The %s is due, and Hermes has not run it. It says:\n\n%s", c.job.Name(), prompt),
		Ask: fmt.Sprintf("The %s is due, and this turn is its run. Do what it says and answer with the result, or with exactly %s if it "+
			"wants no report. Do not schedule it again, or run it with the cron tool.%s It says:\n%s", c.job.Name(), followup.SilenceMarker, skills, prompt),
	}
}

// reschedule removes a job that has had its last run, and gives any other its next time.
func (c *jobCheck) reschedule(ctx context.Context) error {
	repeat := c.listed.Repeat
	if c.listed.When.Kind == "once" || repeat.Times > 0 && repeat.Completed+c.job.Job.Overdue.Runs >= repeat.Times {
		return c.watch.DeleteJob(ctx, c.listed.ID)
	}
	// Hermes works out the next time of a job that is resumed, whether or not it was paused.
	return c.watch.changeJob(ctx, http.MethodPost, url.PathEscape(c.listed.ID)+"/resume")
}
