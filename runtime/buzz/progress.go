package buzz

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/channel"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/status"
	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/textutil"
)

// progress shows that turns are running, with typing and status messages.
type progress struct {
	mode   status.Mode
	poster *status.Poster
	parts  parts
	habit  *status.Habit
}

// show shows a turn until stop is called.
func (p progress) show(ctx context.Context, t *activeTurn, opts *runtime.TurnOptions) (stop func()) {
	place, showStatus := t.Place(), p.follow(t, opts)
	worthShowing := whenWorthShowing(t.Requests, opts)
	ctx, cancel := context.WithCancel(ctx)
	var showing sync.WaitGroup
	showing.Go(func() {
		defer panics.Contain(ctx)
		select {
		case <-worthShowing:
			showing.Go(panics.Contained(ctx, func() { showStatus(ctx) }))
			p.poster.ShowTyping(ctx, place)
		case <-ctx.Done():
		}
	})
	return func() {
		cancel()
		showing.Wait()
	}
}

// whenWorthShowing returns a channel that is closed once people should see a turn. That is at once,
// except for a check-in, which stays unseen for as long as the model only looks at its processes.
func whenWorthShowing(requests []message.Request, opts *runtime.TurnOptions) <-chan struct{} {
	worthShowing := make(chan struct{})
	reveal := sync.OnceFunc(func() { close(worthShowing) })
	if slices.ContainsFunc(requests, func(r message.Request) bool { return !r.CheckIn || r.Held != nil }) {
		reveal()
	}
	emit := opts.Emit
	opts.Emit = func(e runtime.Event) {
		if call, ok := e.(runtime.ToolCall); ok && call.Kind != runtime.ToolProcess {
			reveal()
		}
		emit(e)
	}
	return worthShowing
}

// follow makes a turn report to a status message, and returns the function that keeps that up to date
// until its context ends.
func (p progress) follow(t *activeTurn, opts *runtime.TurnOptions) (show func(context.Context)) {
	if p.mode != status.Full && p.mode != status.Brief {
		return func(context.Context) {}
	}
	activity := status.NewActivity(p.mode, status.Censor{Mask: p.parts.mask, Preview: func(text string) string {
		return preview(channel.MaskTokenStarts(p.parts.rt.MaskStarts(text)))
	}}, p.habit)
	emit, approve, ask := opts.Emit, opts.Approve, opts.Ask
	opts.WantPlans = activity.WantsPlans()
	opts.Emit = func(e runtime.Event) {
		activity.Observe(e)
		emit(e)
	}
	opts.Approve = func(ctx context.Context, a runtime.Approval) bool {
		defer activity.AwaitApproval()()
		return approve(ctx, a)
	}
	opts.Ask = func(ctx context.Context, q runtime.Question) {
		defer activity.AwaitAnswer()()
		ask(ctx, q)
	}
	turn := status.Progress{Conversation: t.Conversation, Requests: slices.Clone(t.Requests), Started: t.row.StartedAt.Time(), Activity: activity}
	return func(ctx context.Context) {
		defer activity.End()
		_, err := panics.Catch(func() (struct{}, error) {
			p.poster.ShowProgress(ctx, turn)
			return struct{}{}, nil
		})
		if err != nil {
			p.parts.log.Error("the turn goes on without its status message", "err", err)
		}
	}
}

var (
	// mediaReference matches from the keyword to the end of its line.
	mediaReference = textutil.Pattern("[*_`]*(?:MEDIA[*_`]*[:：]|(?i:media)[*_`]*[:：][*_`\"'< \t]*(?:[/~.]|\\w:|file:)).*")
	markerInLine   = textutil.Pattern(`(?i:\\?[\[【〔〖<][ *_]*(?:silent|no reply)[ *_]*\\?[\]】〕〗>]|no\\?_reply)|\b(?:SILENT|NO REPLY)\b`)
	// unfinishedWord matches a line's end that more text could make a marker, a directive or the keyword of a file.
	unfinishedWord = sync.OnceValue(func() *regexp.Regexp {
		silent, reply := `S(?:I(?:L(?:E(?:NT?)?)?)?)?`, `(?:R(?:E(?:PL?)?)?)?`
		return regexp.MustCompile(`(?:(?i:\\?[\[【〔〖<][ *_]*(?:` + silent + `[ *_\\]*)?|\bNO(?:\\|\\?_` + reply + `))` +
			`|\b(?:` + silent + `|NO?|NO ` + reply + `|MEDI?A?)|\[\[\w*\]?)$`)
	})
)

// preview returns what a status message may show of a message that the model is writing, or has written
// between tools. It leaves out references to files, and silence markers, whole or begun, wherever they
// stand. The answer follows anyway, so it takes out more than [withoutSilence] does.
func preview(text string) string {
	var lines []string
	for line := range strings.Lines(exchange.WithoutDirectives(text)) {
		line = strings.TrimRight(line, "\r\n")
		shown := withoutMatches(markerInLine(), mediaReference().ReplaceAllString(line, ""))
		if markerIn(line) == noMarker && (shown == line || strings.ContainsFunc(shown, unicode.IsLetter)) {
			lines = append(lines, shown)
		}
	}
	if last := len(lines) - 1; last >= 0 && !strings.HasSuffix(text, "\n") {
		lines[last] = withoutMatches(unfinishedWord(), lines[last])
		if beginsMarker(lines[last]) && !strings.HasPrefix(lines[last], "```") {
			lines = lines[:last]
		}
	}
	text = strings.TrimSpace(strings.Join(lines, "\n"))
	if beginsMarker(text) || markerIn(text) != noMarker || strings.HasPrefix(text, "```") && isOnlyFences(text) {
		return ""
	}
	return text
}

// withoutMatches removes what a pattern matches, also where that is written in full-width characters.
func withoutMatches(pattern *regexp.Regexp, line string) string {
	if plain := norm.NFKC.String(line); pattern.MatchString(plain) {
		return pattern.ReplaceAllString(plain, "")
	}
	return line
}

// beginsMarker reports whether more text could make text a silence marker and nothing else.
func beginsMarker(text string) bool {
	if len(text) > maxMarker {
		return false
	}
	words := strings.FieldsFunc(strings.ToUpper(norm.NFKC.String(text)), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsNumber(r) })
	start := strings.Join(words, " ")
	return strings.HasPrefix("SILENT", start) || strings.HasPrefix("NO REPLY", start)
}

// isOnlyFences reports whether text is a code block with nothing in it.
func isOnlyFences(text string) bool {
	_, body, _ := strings.Cut(text, "\n")
	return strings.Trim(body, "`\n ") == ""
}
