package hermes

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/textutil"
)

// When a sub-agent has no run to ask through, Hermes blocks its dangerous commands and sends no event.
// Only the sub-agent's own session shows that.

const (
	// statusPendingApproval is the status in the result of such a command. Nobody can ever approve it.
	statusPendingApproval = "pending_approval"
	reasonSubagent        = "a sub-agent wanted to run it, and Hermes cannot ask about a sub-agent's commands"

	// maxBlockedShown is how many blocked commands are shown for one turn or task. The rest are counted.
	maxBlockedShown = 5
	// subagentsTimeout bounds reading the sub-agents' sessions, for which an answer waits.
	subagentsTimeout = 5 * time.Second
)

// blockedInSubagents returns the commands that Hermes has blocked since one of its times, in the sub-agents
// of some sessions and in theirs. It returns what it has found if Hermes does not tell all.
func (c *client) blockedInSubagents(ctx context.Context, since float64, parents ...runtime.SessionID) (commands []string) {
	ctx, cancel := context.WithTimeout(ctx, subagentsTimeout)
	defer cancel()
	reply, err := get[sessionsReply](ctx, c, "../api/sessions?source=subagent&include_children=true&limit=200")
	slices.SortStableFunc(reply.Sessions, func(a, b sessionRecord) int { return cmp.Compare(a.StartedAt, b.StartedAt) })
	for _, s := range reply.Sessions {
		if !slices.Contains(parents, s.Parent) {
			continue
		}
		parents = append(parents, s.ID)
		if s.LastActive < since {
			continue
		}
		past, readErr := c.transcript(ctx, s.ID, nil)
		err = cmp.Or(err, readErr)
		var index callIndex
		for _, r := range past.rows {
			call := index.add(r)
			blocked := call != nil && r.At >= since && decodeToolResult(call.result).Status == statusPendingApproval
			if blocked && !slices.Contains(commands, call.shown()) {
				commands = append(commands, call.shown())
			}
		}
	}
	if err != nil && !isMissingRoute(err) {
		c.log.Warn("cannot look for the commands that Hermes blocked in sub-agents", "err", err)
	}
	return commands
}

// reportBlocked tells the user of the commands that Hermes blocked in the sub-agents of a turn, which began at one of its times.
func (a auditor) reportBlocked(ctx context.Context, began float64, current runtime.SessionID) {
	commands := a.client.blockedInSubagents(ctx, began, a.session, cmp.Or(current, a.session))
	for _, command := range commands[:min(len(commands), maxBlockedShown)] {
		a.obs.Approve(ctx, runtime.Approval{Command: command, Reason: "Hermes flagged it as dangerous", Refusal: reasonSubagent})
	}
	if more := len(commands) - maxBlockedShown; more > 0 {
		a.obs.Emit(runtime.Notice(fmt.Sprintf("Hermes blocked %d more commands of sub-agents.", more)))
	}
}

// describeBlocked returns the warning for the report of a delegated task, or "" if there are no commands.
func describeBlocked(commands []string) string {
	if len(commands) == 0 {
		return ""
	}
	var shown []string
	for _, command := range commands[:min(len(commands), maxBlockedShown)] {
		shown = append(shown, quoteCommand(command))
	}
	if more := len(commands) - len(shown); more > 0 {
		shown = append(shown, fmt.Sprintf("and %d more", more))
	}
	return "Hermes blocked what needed approval in the background, where it cannot ask anyone: " + strings.Join(shown, ", ") + "."
}

// quoteCommand returns a command as Markdown, for use within a sentence.
func quoteCommand(command string) string {
	return markdown.Code(textutil.OneLine(markdown.Visible(command), maxQuotedCommand))
}
