package runtime

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime/followup"
	"buzz-hermes-acp/runtime/store"
)

const (
	// maxListed keeps a reply about follow-ups within one message.
	maxListed   = 100
	nothingOwed = "This conversation is not waiting for any job, process or delegated task."
)

// jobs lists what the conversation waits for, or cancels one of those.
func (c commands) jobs(ctx context.Context, in invocation) (string, error) {
	list, err := c.rt.FollowUps.List(ctx, in.Conversation)
	if err != nil {
		return "", err
	}
	verb, name, _ := strings.Cut(in.Arg, " ")
	verb = strings.ToLower(verb)
	switch {
	case slices.Contains([]string{"cancel", "stop", "remove", "delete"}, verb):
		return c.cancelFollowUp(ctx, list, strings.Trim(name, " `'\"“”."))
	case verb != "" && verb != "list":
		return "", Failf(ErrUnknownChoice, "Use `/jobs` for the list, and `/jobs cancel ID` to cancel one.")
	case len(list) == 0:
		return nothingOwed, nil
	}
	return "This conversation is waiting for:\n" + describeAll(list) + "\n\nCancel one with `/jobs cancel ID`.", nil
}

// cancelFollowUp cancels the one that has a name as its id or title. With only one to choose from, the name may be "".
func (c commands) cancelFollowUp(ctx context.Context, list []followup.FollowUp, name string) (string, error) {
	named := slices.DeleteFunc(slices.Clone(list), func(f followup.FollowUp) bool {
		return name != "" && !strings.EqualFold(f.Subject, name) && !strings.EqualFold(f.Title, name)
	})
	switch {
	case len(list) == 0:
		return "", Failf(ErrUnknownChoice, nothingOwed)
	case len(named) != 1:
		return "", Failf(ErrUnknownChoice, "Nothing was cancelled. Give one of these ids, as in `/jobs cancel ID`:\n%s", describeAll(list))
	}
	f := named[0]
	if err := c.rt.FollowUps.Cancel(ctx, f); err != nil {
		return "", Failf(err, "The %s is not cancelled. %s", f.Name(), Explain(err))
	}
	if f.Kind == store.Job {
		return fmt.Sprintf("Cancelled the %s.", f.Name()), nil
	}
	return describeDropped(named), nil
}

func describeAll(list []followup.FollowUp) string {
	var lines []string
	for _, f := range list[:min(len(list), maxListed)] {
		lines = append(lines, "- "+f.Describe())
	}
	if more := len(list) - maxListed; more > 0 {
		lines = append(lines, fmt.Sprintf("- and %d more", more))
	}
	return strings.Join(lines, "\n")
}

// describeDropped tells what follows from no longer waiting for processes or delegations, or is "".
func describeDropped(list []followup.FollowUp) string {
	if len(list) == 0 {
		return ""
	}
	what := "the " + list[0].Name()
	if len(list) > 1 {
		what += fmt.Sprintf(" and %d more", len(list)-1)
	}
	return fmt.Sprintf("I have stopped waiting for %s. That does not end the work on Hermes: ask me to, if you want it ended.", what)
}

// describeAwaited says how much a conversation waits for, or is "".
func describeAwaited(list []followup.FollowUp) string {
	switch len(list) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("This conversation is waiting for the %s; see `/jobs`.", list[0].Name())
	}
	return fmt.Sprintf("This conversation is waiting for %d jobs, processes or delegated tasks; see `/jobs`.", len(list))
}

// stop ends the turns and the waits that the scope covers. A scheduled job is not work in progress, and stays.
func (c commands) stop(ctx context.Context, in invocation) (string, error) {
	covers := in.Covers
	if covers == nil {
		covers = func(f followup.FollowUp) bool { return f.Conversation == in.Conversation }
	}
	c.rt.FollowUps.Refresh(ctx, in.Conversation)
	var dropped, kept []followup.FollowUp
	stopped, err := c.rt.Stop(ctx, store.StopCommand, func(tx *store.Tx) ([]ConversationID, bool) {
		dropped, kept = followup.Drop(tx, covers)
		return in.Withdraw(tx)
	})
	reply := "Stopped."
	if !stopped && len(dropped) == 0 {
		reply = nothingRuns
	}
	if len(kept) > 0 {
		reply += " Scheduled jobs go on; `/jobs`, where they were asked for, lists and cancels them."
	}
	return sentences(reply, describeDropped(dropped)), err
}
