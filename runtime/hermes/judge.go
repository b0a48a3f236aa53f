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

// reportJudged tells the user of each command of the turn that ran because a model, and no person, approved it,
// and of each that Hermes blocked in a sub-agent.
func (e *execution) reportJudged(ctx context.Context, w judgeWatch, end runStatus) {
	if sawAllEvents := end.Event != "" && !w.missed; sawAllEvents && !w.ranCommand {
		e.noLeftovers = true
		return
	}
	reading, cancel := context.WithTimeout(ctx, lastReadTimeout)
	defer cancel()
	isInput := inputMatcher(e.req.Input)
	latest, err := retry.Do(reading, retryIdempotent, func() (transcript, error) { return e.client.transcript(reading, e.session, isInput) })
	if err != nil {
		e.client.log.Debug("could not look for commands that Hermes's judge passed", "session", e.session, "err", err)
	}
	start := lastIndex(latest.rows, isInput)
	if start < 0 { // compression has rewritten it
		start = lastIndex(latest.rows, func(r row) bool { return r.Role == roleUser })
	}
	calls := indexCalls(latest.rows[start+1:])
	e.noLeftovers = (err == nil || isMissingRoute(err)) && !slices.ContainsFunc(calls, (*recordedCall).mayLeaveWork)
	var names, judged, commands []string
	for _, c := range calls {
		names = append(names, c.name)
		if c.passedByJudge() {
			judged, commands = append(judged, c.shown()), append(commands, c.quoted())
		}
	}
	if slices.Contains(names, delegateTool) {
		e.reportBlocked(ctx, latest.rows[max(0, start)].At, latest.session)
	}
	if w.judged && commands == nil {
		judged, commands = []string{unknownCommand}, []string{"a command"}
	}
	if auditor, ok := e.obs.(runtime.Auditor); ok {
		auditor.Audit(names, judged)
	}
	for _, command := range commands {
		e.obs.Emit(runtime.Notice("Hermes flagged " + command + " as dangerous and ran it without asking anyone, because its smart approval judge passed it."))
	}
}

// passedByJudge goes by what Hermes has added to a result, since a command's output can hold any words.
func (c *recordedCall) passedByJudge() bool {
	return strings.Contains(decodeToolResult(c.result).Approval, wordsJudged)
}
