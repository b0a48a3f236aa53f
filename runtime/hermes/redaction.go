package hermes

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/secret"
	"buzz-hermes-acp/runtime/textutil"
)

// harmlessChar is what a mask may hide: characters that mean nothing to a shell and cannot lead to
// another directory.
const harmlessChar = `[\w+=.:-]`

var (
	// anyMask finds what Hermes puts in place of a secret: stars, the value's ends around three dots,
	// or a label. It masks by position, so that TOKEN=$(reboot) is shown as TOKEN=***.
	anyMask = textutil.Pattern(`\*{3,}|\S{6}\.\.\.\S{4}|: "(?s:.{6}\.\.\..{4})"|\[REDACTED|«redacted`)
	// simpleMask finds the masks that can be proved harmless.
	simpleMask = textutil.Pattern(`\*{3,}|(` + harmlessChar + `{6})\.\.\.(` + harmlessChar + `{4})`)
)

const (
	scriptOpening = "execute_code <<'PY'\n"
	hiddenKey     = "[REDACTED PRIVATE KEY]"
	// minPartlyShown is the length from which Hermes shows the ends of a secret.
	minPartlyShown = 18
)

var (
	keyBlock = textutil.Pattern(`(?s)` + secret.KeyHeader + `.*?(?:-----END[A-Z ]*PRIVATE KEY[A-Z ]*-----|\z)`)
	// secretValue finds, as the one group that matches, a plain value that is probably a secret: after
	// a name that says so, in a URL, or in the shape of a well-known kind of key.
	secretValue = textutil.Pattern(strings.Join([]string{
		`(?i:(?:key|token|secret|passw(?:or)?d|credential|auth)[\w.-]*["']?(?:=|: ?)["']?(?:(?:bearer|basic|token) )?|bearer )(` + harmlessChar + `+)`,
		`://[^\s:/@]+:(` + harmlessChar + `+)@`,
		`://([\w-]{8,})@`,
		`(` + secret.KnownToken + `)`,
	}, "|"))
)

// maskValues hides the secrets in a command that comes from the transcript, in the way that Hermes
// does for a request. It hides only harmless characters, so an approver still knows what will run.
func maskValues(command string) string {
	var shown strings.Builder
	from := 0
	for _, groups := range secretValue().FindAllStringSubmatchIndex(command, -1) {
		at := slices.DeleteFunc(groups[2:], func(i int) bool { return i < 0 })
		masked := "***"
		if value := command[at[0]:at[1]]; len(value) >= minPartlyShown {
			masked = value[:6] + "..." + value[len(value)-4:]
		}
		shown.WriteString(command[from:at[0]] + masked)
		from = at[1]
	}
	return shown.String() + command[from:]
}

func isScript(command string) bool { return strings.HasPrefix(command, scriptOpening) }

// isShownWhole reports whether an approver who reads shown knows what will run. If a part is masked,
// the transcript, in which Hermes masks nothing, must prove that the part is only a plain value.
// The unmasked command is never passed on, as it may hold a real secret.
func (c *client) isShownWhole(ctx context.Context, session runtime.SessionID, shown string) bool {
	if strings.TrimSpace(shown) == "" {
		return false
	}
	if !anyMask().MatchString(shown) {
		return true
	}
	round, _ := retry.Do(ctx, retryIdempotent, func() ([]row, error) { return c.latestRound(ctx, session) })
	// Nothing says which of the unanswered calls is asking, so the proof must hold for each.
	open := openCommands(round)
	return len(open) > 0 && !slices.ContainsFunc(open, func(command string) bool { return !hidesOnlyValues(shown, command) })
}

// latestRound returns the transcript from the last message of the user or the model.
func (c *client) latestRound(ctx context.Context, session runtime.SessionID) ([]row, error) {
	startsRound := func(r row) bool { return r.Role == roleAssistant || r.Role == roleUser }
	latest, err := c.transcript(ctx, session, startsRound)
	return latest.rows[max(0, lastIndex(latest.rows, startsRound)):], err
}

// openCommands returns the command of each call that has no result.
func openCommands(round []row) (open []string) {
	for _, c := range indexCalls(round) {
		if !c.answered {
			open = append(open, c.command())
		}
	}
	return open
}

// command is the call as an approval request would give it before masking, or "" if unknown.
func (c *recordedCall) command() string {
	args := decodeFirst[toolArguments](c.args)
	switch c.name {
	case terminalTool:
		return args.Command
	case "execute_code":
		return scriptOpening + args.Code + "\nPY"
	}
	return ""
}

// hidesOnlyValues reports whether shown is actual, with masks in place of nothing but harmless characters.
func hidesOnlyValues(shown, actual string) bool {
	var pattern strings.Builder
	from := 0
	for _, at := range simpleMask().FindAllStringSubmatchIndex(shown, -1) {
		start, end := at[0], at[1]
		if at[2] >= 0 { // the ends are shown, and only the dots hide anything
			start, end = at[3], at[4]
		}
		pattern.WriteString(regexp.QuoteMeta(shown[from:start]) + "(?:" + harmlessChar + "+|" + regexp.QuoteMeta(shown[start:end]) + ")")
		from = end
	}
	fits, err := regexp.MatchString(`\A`+pattern.String()+regexp.QuoteMeta(shown[from:])+`\z`, actual)
	return err == nil && fits
}
