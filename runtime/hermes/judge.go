package hermes

import (
	"context"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/retry"
)

// wordsJudged is what Hermes puts in the result of a flagged command that a model let through.
const wordsJudged = "auto-approved by smart approval"

// commandTools are the tools whose commands Hermes may flag.
var commandTools = []string{terminalTool, "execute_code"}

// judgeWatch learns from a run's events whether its transcript could show that Hermes's judge passed a command.
type judgeWatch struct {
	ranCommand bool // or delegated a task, which may have
	judged     bool // an event has said so, which counts if the transcript cannot be read
	missed     bool // events are missing
}

func (w *judgeWatch) toolCompleted(event toolEvent) {
	if slices.Contains(commandTools, event.Tool) || event.Tool == delegateTool {
		w.ranCommand = true
		w.judged = w.judged || (&recordedCall{result: event.Preview}).passedByJudge()
	}
}

// auditor looks through a finished turn's calls for what its events did not show.
type auditor struct {
	client  *client
	obs     runtime.Observer
	session runtime.SessionID
	input   runtime.Input
}

func newAuditor(e *execution) auditor {
	return auditor{client: e.client, obs: e.obs, session: e.session, input: e.req.Input}
}

// audit tells the user of each command of the turn that ran because a model, and no person, approved it,
// and of each that Hermes blocked in a sub-agent. It reports whether it has seen that the turn left no work behind.
func (a auditor) audit(ctx context.Context, w judgeWatch, end runStatus) (noLeftovers bool) {
	if sawAllEvents := end.Event != "" && !w.missed; sawAllEvents && !w.ranCommand {
		return true
	}
	reading, cancel := context.WithTimeout(ctx, lastReadTimeout)
	defer cancel()
	isInput := inputMatcher(a.input)
	latest, err := retry.Do(reading, retryIdempotent, func() (transcript, error) { return a.client.transcript(reading, a.session, isInput) })
	if err != nil {
		a.client.log.Debug("could not look for commands that Hermes's judge passed", "session", a.session, "err", err)
	}
	start := lastIndex(latest.rows, isInput)
	if start < 0 { // compression has rewritten it
		start = lastIndex(latest.rows, func(r row) bool { return r.Role == roleUser })
	}
	calls := indexCalls(latest.rows[start+1:])
	var names, judged, commands []string
	for _, c := range calls {
		names = append(names, c.name)
		if c.passedByJudge() {
			judged, commands = append(judged, c.shown()), append(commands, c.quoted())
		}
	}
	if slices.Contains(names, delegateTool) {
		a.reportBlocked(ctx, latest.rows[max(0, start)].At, latest.session)
	}
	if w.judged && commands == nil {
		judged, commands = []string{unknownCommand}, []string{"a command"}
	}
	if recorder, ok := a.obs.(runtime.Auditor); ok {
		recorder.Audit(names, judged)
	}
	for _, command := range commands {
		a.obs.Emit(runtime.Notice("Hermes flagged " + command + " as dangerous and ran it without asking anyone, because its smart approval judge passed it."))
	}
	return (err == nil || isMissingRoute(err)) && !slices.ContainsFunc(calls, (*recordedCall).mayLeaveWork)
}

// passedByJudge goes by what Hermes has added to a result, since a command's output can hold any words.
func (c *recordedCall) passedByJudge() bool {
	return strings.Contains(decodeToolResult(c.result).Approval, wordsJudged)
}
