package hermes

import (
	"slices"
	"strings"

	"buzz-hermes-acp/runtime"
)

// roundLimitPrompt begins the message in which Hermes asks the model to sum up, when its rounds are used up.
const roundLimitPrompt = "You've reached the maximum number of tool-calling iterations"

const (
	// kindInternal is the display kind of Hermes's notifications to the model. A server with durable
	// sessions gives it to every request that comes through its API as well.
	kindInternal = "internal_notification"
	// notificationFooter begins the line with which the newest Hermes ends a notification.
	notificationFooter = "[INTERNAL NOTIFICATION"
	// These begin the line before a steer, and are the line after it.
	steerOpening, steerClosing = "[OUT-OF-BAND USER MESSAGE", "[/OUT-OF-BAND USER MESSAGE]"
	// systemOpening begins most of what Hermes itself asks of the model.
	systemOpening = "[System:"
	// compactionOpening begins the summary of the rows that compression has removed.
	compactionOpening = "[CONTEXT COMPACTION"
)

// notificationPrefixes begin the notifications about processes and delegations, with or without that line.
var notificationPrefixes = []string{"[IMPORTANT: ", "[ASYNC DELEGATION"}

// These begin the user rows that Hermes adds to a turn.
var (
	// promptPrefixes begin those that tell the model to go on.
	promptPrefixes = []string{systemOpening, "You just executed tool calls but returned", "Your previous turn indicated a tool call"}
	// settingPrefixes begin those that look like prompts, but only record a change of model or personality.
	settingPrefixes = []string{"[System: The active model", "[System: The user has"}
	// injectedPrefixes begin all of them, steers included.
	injectedPrefixes = append([]string{steerOpening, compactionOpening, "[Your active task list", roundLimitPrompt}, promptPrefixes...)
)

func (r row) beginsWith(prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(r.text(), prefix) })
}

// asksToGoOn reports whether Hermes wrote the row because it did not accept the model's last message as the answer.
func (r row) asksToGoOn() bool {
	return r.Role == roleUser && r.beginsWith(promptPrefixes) && !r.beginsWith(settingPrefixes)
}

// isNotification reports whether Hermes wrote the row to tell the model of an event. Only its words can show that.
func (r row) isNotification() bool {
	return r.DisplayKind == kindInternal &&
		(r.Role != roleUser || r.beginsWith(notificationPrefixes) || strings.Contains(r.text(), notificationFooter))
}

// isRequest reports whether the row begins a turn.
func (r row) isRequest() bool {
	fromClient := r.DisplayKind == "" || r.DisplayKind == kindInternal && !r.isNotification()
	return r.Role == roleUser && fromClient && !r.beginsWith(injectedPrefixes)
}

// holds reports whether the row is how Hermes stores the input. It adds a note for each image.
func (r row) holds(in runtime.Input) bool {
	rest, ok := strings.CutPrefix(strings.TrimSpace(withoutNotes(r.text())), strings.TrimSpace(withoutNotes(in.Text)))
	return r.Role == roleUser && ok && (rest == "" || len(in.Images) > 0 && r.isRequest())
}

// lastRowID returns "" if there are no rows.
func lastRowID(rows []row) string {
	if len(rows) == 0 {
		return ""
	}
	return string(rows[len(rows)-1].ID)
}

// rowsSince returns what the transcript has after the request's input, up to any later request.
// It finds none if the row with that input is older than the submission: people repeat themselves.
func rowsSince(rows []row, req runtime.Request) (turn []row, found bool) {
	start, before := lastIndex(rows, func(r row) bool { return r.holds(req.Input) }), req.Checkpoint
	switch {
	case start < 0 || before.At.IsZero():
		return nil, false
	case before.Read && start <= lastIndex(rows, func(r row) bool { return string(r.ID) == before.LastRow }):
		return nil, false
	case !before.Read && rows[start].At < unixSeconds(before.At):
		return nil, false
	}
	return untilNextRequest(rows[start+1:]), true
}

// storedTurn is what the transcript shows of a turn's answer.
type storedTurn struct {
	earlier []string // the parts of the answer that come before final
	final   string   // the model's last message, or "" if the turn does not end in one
	stop    runtime.StopReason
	tools   []string // the name of each call
}

// readStoredTurn reads the rows that follow a turn's input.
func readStoredTurn(rows []row) storedTurn {
	var t storedTurn
	var answered, aside []string // the answers before a late steer, and the text that only housekeeping follows
	for _, r := range rows {
		if t.final != "" && r.Role == roleUser && r.isNotification() {
			break // what follows is a turn that Hermes began by itself
		}
		switch {
		case r.isRequest():
			if t.final != "" {
				answered, aside = slices.Concat(answered, aside, []string{t.final}), nil
			}
			t.final, t.stop = "", runtime.Completed
		case r.Role == roleUser && strings.HasPrefix(r.text(), roundLimitPrompt):
			t.final, t.stop = "", runtime.RoundLimit
		case r.asksToGoOn() && t.stop != runtime.TokenLimit: // a message that was cut off is continued instead
			t.final = ""
		case r.Role != roleAssistant || r.hidden():
		case len(r.Calls) > 0:
			aside = append(aside, r.text())
			for _, c := range indexCalls([]row{r}) {
				t.tools = append(t.tools, c.name)
				if !isHousekeeping(c.name) {
					aside = nil
				}
			}
			t.final, t.stop = "", runtime.Completed
		default:
			t.addMessage(r, aside)
		}
	}
	t.earlier = append(answered, aside...)
	return t
}

// addMessage takes an assistant row without calls. The model's own rows have a finish reason. Of those
// that Hermes adds, only two count: the model's summary at the round limit, and a repeat of an aside.
func (t *storedTurn) addMessage(r row, aside []string) {
	text := withoutDirectives(r.text())
	if t.stop == runtime.TokenLimit {
		text = t.final + text
	}
	switch {
	case r.Finish == finishLength:
		t.final, t.stop = text, runtime.TokenLimit
	case t.stop == runtime.RoundLimit:
		t.final = text
	case r.Finish == finishStop || slices.Contains(aside, text):
		t.final, t.stop = text, runtime.Completed
	default:
		t.final, t.stop = "", runtime.Completed
	}
}

// wrote reports whether a run's output is the model's last message. Hermes may add notes after it,
// and masks secrets in the transcript even where it leaves them in the output.
func (t storedTurn) wrote(output string) bool {
	return t.final != "" && strings.HasPrefix(withoutSpace(output), withoutSpace(fillMasks(t.final, output)))
}
