package status

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/textutil"
	"buzz-hermes-acp/runtime/wait"
)

// Mode says what a status message shows. With any value but [Full] and [Brief] there is none.
type Mode string

// The modes, as users type them.
const (
	Full  Mode = "full"
	Brief Mode = "brief" // only the time and the names of tools
	Off   Mode = "off"
)

const (
	// maxTools is how many of the latest tools are named.
	maxTools = 5
	// maxSteps is how many steps of a plan are shown, and maxStep how many characters of each.
	maxSteps, maxStep = 12, 120
)

// Activity collects what a turn does, for its status message. It keeps no argument or result of a tool
// and no reasoning. It is safe for concurrent use.
type Activity struct {
	mode    Mode
	changed chan struct{} // nudged when a snapshot may differ from the last
	plans   chan struct{} // closed once plans will be shown

	mu        sync.Mutex
	tools     []string        // the names of the latest
	running   []toolCall      // oldest first
	seen      map[string]bool // the ids of all calls so far
	approvals int             // how many wait
	asking    bool            // a question of the model's waits
	plan      string          // as it is shown
	hasPlan   bool            // this turn has reported one
	modelText modelText
}

type toolCall struct{ id, name string }

// Censor removes from the model's text what nobody may see.
type Censor struct {
	// Mask hides whole secrets, and leaves a text that can be added to.
	Mask func(string) string
	// Preview does all the rest, for a text that may stop anywhere.
	Preview func(string) string
}

func (c Censor) apply(text string) string { return c.Preview(c.Mask(text)) }

// NewActivity returns the activity of a turn that has done nothing yet.
func NewActivity(mode Mode, censor Censor, style *ReasoningStyle) *Activity {
	return &Activity{mode: mode, seen: map[string]bool{}, changed: make(chan struct{}, 1), plans: make(chan struct{}), modelText: modelText{censor: censor, style: style}}
}

// WantsPlans returns a channel for [runtime.Request.WantPlans].
func (a *Activity) WantsPlans() <-chan struct{} {
	if a.mode != Full {
		return nil
	}
	return a.plans
}

func (a *Activity) wantPlans() { close(a.plans) }

func (a *Activity) change(apply func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	apply()
	wait.Nudge(a.changed)
}

// Observe takes what it needs from one of the turn's events. It does not block.
func (a *Activity) Observe(event runtime.Event) {
	switch e := event.(type) {
	case runtime.ToolCall:
		a.change(func() { a.addCall(e) })
	case runtime.Text:
		if a.mode == Full {
			a.change(func() { a.modelText.write(string(e)) })
		}
	case runtime.Plan:
		a.change(func() { a.plan, a.hasPlan = planText(e, a.modelText.censor), true })
	}
}

func (a *Activity) addCall(call runtime.ToolCall) {
	i := slices.IndexFunc(a.running, func(c toolCall) bool { return c.id == call.ID })
	switch {
	case i >= 0 && call.Status >= runtime.Done:
		a.running = slices.Delete(a.running, i, i+1)
	case !a.seen[call.ID]: // a call is reported again when its details are known, which may be after later calls
		a.seen[call.ID] = true
		name := toolName(a.modelText.censor.Mask(call.Name))
		a.tools = append(slices.DeleteFunc(a.tools, func(other string) bool { return other == name }), name)
		a.tools = a.tools[max(0, len(a.tools)-maxTools):]
		if call.Status < runtime.Done {
			a.running = append(a.running, toolCall{call.ID, name})
			a.modelText.endMessage()
		}
	}
}

// toolName returns a name as code. A confused model may put a call's arguments into its name, so that
// ends with its first word.
func toolName(name string) string {
	foreign := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-.", r)
	}
	if end := strings.IndexFunc(name, foreign); end >= 0 {
		name = name[:end]
	}
	return markdown.Code(message.Name(name))
}

// AwaitApproval shows that a command waits for an approver, until done is called.
func (a *Activity) AwaitApproval() (done func()) {
	a.change(func() { a.approvals++ })
	return func() { a.change(func() { a.approvals-- }) }
}

// AwaitAnswer shows that the model's question waits for a person, until done is called.
func (a *Activity) AwaitAnswer() (done func()) {
	a.change(func() { a.asking = true })
	return func() { a.change(func() { a.asking = false }) }
}

// End says that the turn is over.
func (a *Activity) End() { a.change(a.modelText.endMessage) }

// inheritPlan shows an earlier turn's plan, until this turn reports one.
func (a *Activity) inheritPlan(plan string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.hasPlan {
		a.plan = plan
	}
}

// snapshot is all that a status message says but the time, as Markdown.
type snapshot struct{ tools, plan, step, words string }

func (a *Activity) snapshot() snapshot {
	a.mu.Lock()
	defer a.mu.Unlock()
	s := snapshot{tools: strings.Join(a.tools, ", ")}
	if a.mode != Full {
		return s
	}
	s.plan, s.words = a.plan, a.modelText.quote()
	var running []string
	for _, call := range a.running {
		if len(running) < maxTools && !slices.Contains(running, call.name) {
			running = append(running, call.name)
		}
	}
	switch {
	case a.approvals > 0:
		s.step = "Waiting for approval"
	case a.asking:
		s.step = "Waiting for an answer"
	case running != nil:
		s.step = "Running " + strings.Join(running, ", ")
	}
	return s
}

// text puts the model's words last and in a quote, so that nothing in them can change our lines or pass for one.
func (s snapshot) text(age time.Duration) string {
	heading := strings.TrimSuffix(fmt.Sprintf("⏳ Working for %s: %s", age.Round(time.Second), s.tools), ": ")
	return paragraphs(heading, s.plan, s.step, s.words)
}

// paragraphs joins the texts that are not empty.
func paragraphs(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n\n")
}

// planText lists a plan's steps. Of a long plan it shows those around the first that is not done.
func planText(plan runtime.Plan, censor Censor) string {
	current := slices.IndexFunc(plan, func(step runtime.PlanStep) bool { return step.Status != runtime.Done })
	if current < 0 {
		current = len(plan)
	}
	from := max(0, min(current-2, len(plan)-maxSteps))
	to := min(len(plan), from+maxSteps)
	var lines []string
	if from > 0 {
		lines = append(lines, fmt.Sprintf("- ✅ and %d before", from))
	}
	for _, step := range plan[from:to] {
		tick := "⬜"
		switch step.Status {
		case runtime.Running:
			tick = "▶️"
		case runtime.Done:
			tick = "✅"
		}
		content := modelText{censor: censor, style: new(ReasoningStyle)}
		content.write(step.Content)
		lines = append(lines, "- "+tick+" "+markdown.Inert(textutil.OneLine(content.finish(), maxStep)))
	}
	if to < len(plan) {
		lines = append(lines, fmt.Sprintf("- and %d more", len(plan)-to))
	}
	return strings.Join(lines, "\n")
}
