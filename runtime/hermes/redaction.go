package hermes

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// inert is what a mask may hide: characters that mean nothing to a shell and cannot lead to
// another directory.
const inert = `[\w+=.:-]`

var (
	// mask finds what Hermes puts in place of a secret: stars, the value's ends around three dots,
	// or a label. It masks by position, so that TOKEN=$(reboot) is shown as TOKEN=***.
	mask = regexp.MustCompile(`\*{3,}|\S{6}\.\.\.\S{4}|: "(?s:.{6}\.\.\..{4})"|\[REDACTED|«redacted`)
	// simpleMask finds those that can be proved harmless.
	simpleMask = regexp.MustCompile(`\*{3,}|(` + inert + `{6})\.\.\.(` + inert + `{4})`)
)

// showsAll reports whether an approver who reads shown knows what will run. If it has a mask, the
// transcript, whose arguments Hermes leaves whole, must prove that it hides nothing but a plain
// value. The true command is never passed on, as it may hold a real secret.
func (t *turn) showsAll(ctx context.Context, shown string) bool {
	if strings.TrimSpace(shown) == "" {
		return false
	}
	if !mask.MatchString(shown) {
		return true
	}
	round, _ := persist(ctx, repeatable, func() ([]row, error) { return t.latestRound(ctx) })
	// Nothing says which of the unanswered calls is asking, so the proof must hold for each.
	open := openCommands(round)
	return len(open) > 0 && !slices.ContainsFunc(open, func(command string) bool { return !hidesOnlyValues(shown, command) })
}

// latestRound returns the transcript from the last thing that was said.
func (t *turn) latestRound(ctx context.Context) ([]row, error) {
	now, err := t.read(ctx, t.session, isSpeech)
	return now.rows[max(0, lastIndex(now.rows, isSpeech)):], err
}

// openCommands returns the command of each call that has no result.
func openCommands(round []row) (open []string) {
	var calls ledger
	for _, r := range round {
		calls.enter(r)
	}
	for _, r := range calls.records {
		if !r.answered {
			open = append(open, r.command())
		}
	}
	return open
}

func isSpeech(r row) bool { return r.role == "assistant" || r.role == "user" }

// command is the call as an approval request would give it before masking, or "" if unknown.
func (r *record) command() string {
	switch r.name {
	case "terminal":
		return gjson.Get(r.args, "command").Str
	case "execute_code":
		return "execute_code <<'PY'\n" + gjson.Get(r.args, "code").Str + "\nPY"
	}
	return ""
}

func hidesOnlyValues(shown, actual string) bool {
	var pattern strings.Builder
	from := 0
	for _, at := range simpleMask.FindAllStringSubmatchIndex(shown, -1) {
		start, end := at[0], at[1]
		if at[2] >= 0 { // only the dots stand for something
			start, end = at[3], at[4]
		}
		pattern.WriteString(regexp.QuoteMeta(shown[from:start]) + "(?:" + inert + "+|" + regexp.QuoteMeta(shown[start:end]) + ")")
		from = end
	}
	fits, err := regexp.MatchString(`\A`+pattern.String()+regexp.QuoteMeta(shown[from:])+`\z`, actual)
	return err == nil && fits
}
