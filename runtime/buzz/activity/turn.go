package activity

import (
	"encoding/json"
	"strings"
	"sync"
	"time"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/google/uuid"

	"buzz-hermes-acp/acp/update"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// livenessEvery is well within the 25 s after which the view shows a silent turn as stale.
	livenessEvery = 10 * time.Second
	// maxText bounds each text in an entry. JSON may make it six times as long, and it must fit in a frame.
	maxText = 8 << 10
	// maxWords bounds the text that a turn collects between two frames.
	maxWords = maxChannelBacklog / 2
	// maxTriggers is the most message ids that a reader accepts in an entry.
	maxTriggers = 64
	// maxPlanSteps and maxPlanStep keep a plan within a frame.
	maxPlanSteps, maxPlanStep = 100, 400

	gapNotice = runtime.Notice("Some of the text is left out here, because it came faster than it could be sent.")
)

// Outcome is how a turn ended.
type Outcome string

// The outcomes of a turn.
const (
	Completed Outcome = "completed"
	Cancelled Outcome = "cancelled"
	Failed    Outcome = "failed"
	// Terminated is a turn that was given up here, and whose requests a later one answers.
	Terminated Outcome = "terminated"
	// Skipped is a turn that did nothing. It is not shown, or is [Terminated] if its start has been sent.
	Skipped Outcome = "skipped"
)

// Start describes a turn that is beginning.
type Start struct {
	Place      message.Place
	Requests   []message.Request
	Session    runtime.SessionID
	NewSession bool
}

// Turn shows one turn. Its methods are safe for concurrent use, never wait for the relay, and do nothing after [Turn.End].
type Turn struct {
	feed     *Feed
	about    subject
	promptID int64

	mu        sync.Mutex
	writer    update.Writer
	words     []byte // the model's latest text or thought, which is not in an entry yet
	thinking  bool   // words are a thought
	cutText   []byte // the unfinished word of the text that the thought interrupted
	skipping  bool   // the rest of the current message is left out
	lastAlive time.Time
	ended     bool
}

// Begin starts to show a turn. It returns nil if the owner is known not to get its frames.
func (f *Feed) Begin(s Start) *Turn {
	if f.queue.isClosed() || f.audience.of(s.Place.Channel) == hidden {
		return nil
	}
	// A reader never reopens a turn that has ended, so one that is taken over needs an id of its own.
	t := &Turn{feed: f, lastAlive: time.Now(), about: subject{
		AgentIndex: new(0), Channel: s.Place.Channel, Turn: new(uuid.NewString()), StartedAt: timestamp(time.Now()),
	}}
	t.writer = update.Writer{Encoding: update.V1{}, MaxText: maxText, Send: t.addUpdate}
	t.add(turnStarted, encode(triggerPayload{Source: "channel", Messages: messageIDs(s.Requests), ThreadRoot: s.Place.Thread.Root}))
	t.about.Session = &s.Session
	t.add(sessionResolved, encode(sessionPayload{s.Session, s.NewSession}))
	t.promptID = t.addInput(sdk.AgentMethodSessionPrompt, s.Requests)

	f.mu.Lock()
	defer f.mu.Unlock()
	f.turns[t] = struct{}{}
	wait.Nudge(f.wake)
	return t
}

func messageIDs(requests []message.Request) []nostr.ID {
	ids := []nostr.ID{}
	for _, r := range requests {
		if r.FollowUp == "" { // a follow-up's report is no message
			ids = append(ids, r.MessageID())
		}
	}
	return ids[max(0, len(ids)-maxTriggers):]
}

// change runs apply, unless the turn has ended.
func (t *Turn) change(apply func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.ended {
		apply()
	}
}

// Observe shows one of the turn's events.
func (t *Turn) Observe(event runtime.Event) {
	t.change(func() {
		switch e := event.(type) {
		case runtime.Text:
			t.collect(string(e), false)
		case runtime.Thought:
			t.collect(string(e), true)
		case runtime.ToolCall:
			// Details of an earlier call may come in the middle of a message, and so of a secret.
			if !t.writer.Knows(e.ID) {
				t.endMessage()
			}
			t.writer.Write(e)
		case runtime.Plan:
			t.writer.Write(t.shortened(e))
		case runtime.Notice:
			t.endMessage()
			t.writer.Write(runtime.Notice(t.excerpt(string(e), maxText)))
		}
	})
}

// Steer shows that a message has joined the turn.
func (t *Turn) Steer(r message.Request) {
	t.change(func() {
		requests := []message.Request{r}
		t.add(turnSteered, encode(triggerPayload{Messages: messageIDs(requests)}))
		t.addInput("_session/steering", requests)
	})
}

// End shows how the turn ended. Problem is the sentence that explains [Failed].
func (t *Turn) End(outcome Outcome, problem string) {
	t.change(func() {
		t.ended = true
		if outcome == Skipped && t.feed.queue.withdraw(t.about) {
			return
		}
		t.endMessage()
		switch outcome {
		case Completed:
			t.addResult(sdk.StopReasonEndTurn)
		case Cancelled:
			t.addResult(sdk.StopReasonCancelled)
		case Failed:
			t.add(turnError, encode(endPayload{outcome, t.excerpt(problem, maxText)}))
		default:
			outcome = Terminated
		}
		t.add(turnCompleted, encode(endPayload{Outcome: outcome}))
	})
	t.feed.mu.Lock()
	defer t.feed.mu.Unlock()
	delete(t.feed.turns, t)
	wait.Nudge(t.feed.wake)
}

// tick queues what the next frame should tell of a running turn.
func (t *Turn) tick() {
	t.change(func() {
		t.writeWords(finishedWords(t.words))
		if time.Since(t.lastAlive) >= livenessEvery {
			t.lastAlive = time.Now()
			t.add(turnLiveness, []byte("{}"))
		}
	})
}

// The methods below need t.mu.

func (t *Turn) collect(words string, thinking bool) {
	switch {
	case thinking && !t.thinking && t.skipping: // the rest of the text must stay left out
		return
	case thinking && !t.thinking: // a thought that is read from the transcript may come in the middle of a secret
		end := finishedWords(t.words)
		cut := t.words[end:]
		t.words = t.words[:end]
		t.endWords()
		t.cutText, t.thinking = cut, true
	case !thinking:
		t.endThought()
	}
	if t.skipping {
		return
	}
	room := maxWords - len(t.words)
	t.words = append(t.words, words[:min(len(words), room)]...)
	t.skipping = len(words) > room
}

// endMessage queues the rest of the current message, and a notice if some of it is missing.
func (t *Turn) endMessage() {
	t.endThought()
	t.endWords()
}

// endThought goes back to the text that a thought interrupted.
func (t *Turn) endThought() {
	if t.thinking {
		t.endWords()
		t.words, t.cutText, t.thinking = t.cutText, nil, false
	}
}

func (t *Turn) endWords() {
	t.writeWords(len(t.words))
	if t.skipping {
		t.writer.Write(gapNotice)
	}
	t.words, t.skipping = nil, false
}

// writeWords queues the first bytes of the collected words. Once some are left out, so is the rest of their
// message: text that resumed in the middle of a secret could not be masked.
func (t *Turn) writeWords(count int) {
	if count == 0 {
		return
	}
	if t.feed.queue.isFull(t.about.Channel) {
		t.words, t.skipping = nil, true
		return
	}
	text := t.feed.opts.MaskStarts(t.feed.opts.Mask(strings.ToValidUTF8(string(t.words[:count]), "")))
	t.words = append([]byte(nil), t.words[count:]...)
	if t.thinking {
		t.writer.Write(runtime.Thought(text))
	} else {
		t.writer.Write(runtime.Text(text))
	}
}

// finishedWords returns the length of text without the ASCII word at its end, which could be the start of a secret.
func finishedWords(text []byte) int {
	length := len(text)
	for length > 0 && text[length-1] > ' ' && text[length-1] <= '~' {
		length--
	}
	return length
}

func (t *Turn) shortened(plan runtime.Plan) (short runtime.Plan) {
	for _, step := range plan[:min(len(plan), maxPlanSteps)] {
		short = append(short, runtime.PlanStep{Content: t.excerpt(step.Content, maxPlanStep), Status: step.Status})
	}
	return short
}

// excerpt masks before it cuts, since half a secret would not be found.
func (t *Turn) excerpt(text string, limit int) string {
	return update.Truncate(t.feed.opts.Mask(text), limit)
}

// addInput shows the words of some requests as a JSON-RPC request, and returns its id. The background that
// the model is given with them is left out.
func (t *Turn) addInput(method string, requests []message.Request) (id int64) {
	var texts []string
	for _, r := range requests {
		texts = append(texts, r.Event.Content)
	}
	params := &rpcParams{Session: *t.about.Session}
	if text := t.excerpt(strings.Join(texts, "\n\n"), maxText); text != "" {
		params.Prompt = []update.Content{{Type: "text", Text: text}}
	}
	id = t.feed.requests.Add(1)
	t.add(agentInput, encodeRPC(rpcMessage{ID: id, Method: method, Params: params}))
	return id
}

func (t *Turn) addResult(reason sdk.StopReason) {
	t.add(agentOutput, encodeRPC(rpcMessage{ID: t.promptID, Result: &rpcResult{reason}}))
}

// addUpdate shows a tool call without its details if there is no room for them.
func (t *Turn) addUpdate(u update.Update) {
	notification := func(u update.Update) json.RawMessage {
		return encodeRPC(rpcMessage{Method: sdk.ClientMethodSessionUpdate, Params: &rpcParams{Session: *t.about.Session, Update: u}})
	}
	payload := notification(u)
	if call, ok := u.(update.ToolCall); ok {
		payload = []byte(t.feed.opts.Mask(string(payload)))
		if len(payload) > maxPayload || !json.Valid(payload) || t.feed.queue.isFull(t.about.Channel) {
			call.Title, call.RawInput, call.Content = t.excerpt(call.Title, maxText), nil, nil
			payload = notification(call)
		}
	}
	t.add(agentOutput, payload)
}

func (t *Turn) add(kind entryKind, payload []byte) { t.feed.queue.add(kind, t.about, payload) }

func encodeRPC(m rpcMessage) json.RawMessage {
	m.Version = "2.0"
	return encode(m)
}
