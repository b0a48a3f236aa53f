// Package record keeps what became of each turn and each request for approval, and reads it back.
// It never sees the text of a request or an answer.
package record

import (
	"fmt"
	"math"
	"os/user"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf16"

	fastjson "github.com/segmentio/encoding/json"

	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/textutil"
)

// Entry is one turn or one approval. Its JSON is part of the state's format, and is what the history command prints.
type Entry struct {
	Kind    Kind      `json:"kind"`
	Time    time.Time `json:"time"` // when the turn began, or approval was asked for
	Seconds float64   `json:"seconds"`
	Source
	// The one that Kind names is set.
	*Turn
	*Approval
	TurnID       store.TurnKey        `json:"turn"`
	Conversation store.ConversationID `json:"conversation"`
}

// Kind tells turns from approvals.
type Kind string

// The kinds of entry.
const (
	TurnKind     Kind = "turn"
	ApprovalKind Kind = "approval"
)

// Source says who asked for a turn, and where. Names are as they were at the time, and "" if they were not known.
type Source struct {
	Front       Front    `json:"front"`
	Agent       string   `json:"agent,omitempty"` // the agent's name in Buzz
	Askers      []Person `json:"askers,omitempty"`
	Channel     string   `json:"channel,omitempty"`
	ChannelName string   `json:"channel_name,omitempty"`
	DM          bool     `json:"dm,omitempty"`
	Thread      string   `json:"thread,omitempty"`
	Trigger     Trigger  `json:"trigger,omitempty"`
}

// Front is the front end through which a turn was asked for.
type Front string

// The front ends.
const (
	Buzz         Front = "buzz"
	Editor       Front = "editor"
	RemoteEditor Front = "remote-editor" // over /acp
	Harness      Front = "harness"       // a prompt of buzz-acp that holds no message, such as a heartbeat
	Chat         Front = "chat"
	Job          Front = "job"
	Init         Front = "init" // the test answer
)

// Trigger is what a turn was started for.
type Trigger string

// The triggers.
const (
	Message      Trigger = "message"
	FollowUp     Trigger = "follow-up"
	Continuation Trigger = "continuation" // it goes on with work that was paused or cancelled
	Files        Trigger = "files"        // it asks for copies of the files that an answer names
	Hire         Trigger = "hire"         // an ARC-402 hire needed approval, and there is no turn
)

// Person is somebody who asked or decided.
type Person struct {
	ID   string `json:"id"` // a public key in Buzz, and otherwise "local:" and the account's name
	Name string `json:"name,omitempty"`
	Role Role   `json:"role,omitempty"`
}

// Role is the standing that a person had.
type Role string

// The roles.
const (
	Owner  Role = "owner"
	Member Role = "member"
	Guest  Role = "guest"
	Agent  Role = "agent" // another agent, a bot or a workflow
	Local  Role = "local" // the account that runs this program
)

// LocalUser returns the account that runs this program.
var LocalUser = sync.OnceValue(func() Person {
	name := "unknown"
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	return Person{ID: "local:" + name, Name: name, Role: Local}
})

// Turn is what an entry says about a turn.
type Turn struct {
	Outcome Outcome        `json:"outcome"`
	Model   string         `json:"model,omitempty"` // "" is the backend's default
	Tools   map[string]int `json:"tools,omitempty"` // how often each was called
	Input   int            `json:"input_tokens"`
	Output  int            `json:"output_tokens"`
	Cost    *float64       `json:"cost_usd"` // nil if no price is known
}

// Outcome is how a turn ended.
type Outcome string

// The outcomes.
const (
	Answered    Outcome = "answered"
	Silent      Outcome = "silent"      // the model chose to post nothing
	CutOff      Outcome = "cut-off"     // it reached a limit on length or on tool calls
	Declined    Outcome = "declined"    // the model would not answer
	Paused      Outcome = "paused"      // a correction came, and the next turn went on with the work
	Stopped     Outcome = "stopped"     // a person or the harness ended it
	Interrupted Outcome = "interrupted" // this program or the backend went away in the middle
	Unavailable Outcome = "unavailable" // the backend stayed down or busy
	Refused     Outcome = "refused"     // the asker had no right to it
	Failed      Outcome = "failed"
)

// Outcomes lists every outcome.
func Outcomes() []Outcome {
	return []Outcome{Answered, Silent, CutOff, Declined, Paused, Stopped, Interrupted, Unavailable, Refused, Failed}
}

// Approval is what an entry says about a command that needed approval.
type Approval struct {
	Command   string   `json:"command"`
	Reason    string   `json:"reason,omitempty"` // why it needed approval
	Decision  Decision `json:"decision"`
	How       string   `json:"how"`                  // a runtime.How, or [ByJudge]
	By        *Person  `json:"by,omitempty"`         // nil if no person decided
	WholeKind bool     `json:"whole_kind,omitempty"` // the yes also covers later commands of this kind in the turn
	Refusal   string   `json:"refusal,omitempty"`    // why we denied it ourselves
	Release   Release  `json:"release"`
}

// ByJudge is the way in which a command is decided that Hermes's own model passed, without asking anyone.
const ByJudge = "judge"

// Decision is the answer to a request for approval.
type Decision string

// The decisions.
const (
	Approved Decision = "approved"
	Denied   Decision = "denied"
)

// Release says whether the backend let a command run, which a late or lost answer can make differ from the [Decision].
type Release string

// What can become of a command.
const (
	Released Release = "released"
	Withheld Release = "withheld"
	Maybe    Release = "maybe"
)

// Decode reads the body of a record.
func Decode(body []byte) (Entry, error) {
	var e Entry
	if err := fastjson.Unmarshal(body, &e); err != nil {
		return e, fmt.Errorf("a record is damaged: %w", err)
	}
	if (e.Turn == nil) == (e.Approval == nil) {
		return e, fmt.Errorf("a record of kind %q is neither a turn nor an approval", e.Kind)
	}
	return e, nil
}

// Encode returns one line of JSON that is safe to show on a terminal, since all that is not visible is escaped.
func Encode[T any](v T) []byte {
	data, _ := textutil.JSON(v) // entries and totals hold nothing that fails to encode
	return []byte(Escape(string(data)))
}

// Escape writes each character that could control a terminal, reorder a line or hide in it as JSON would escape it.
func Escape(text string) string {
	if !strings.ContainsFunc(text, isInvisible) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '\n':
			out.WriteString(`\n`)
		case r == '\t':
			out.WriteString(`\t`)
		case isInvisible(r):
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&out, `\u%04x`, unit)
			}
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

// isInvisible is false for the two joiners, which emoji and several scripts need.
func isInvisible(r rune) bool { return !unicode.IsGraphic(r) && r != '\u200c' && r != '\u200d' }

// Span returns the Time and the Seconds of an entry that began at a time and ends now.
func Span(began time.Time) (time.Time, float64) {
	began = store.MillisOf(began).Time().UTC()
	return began, float64(max(time.Since(began).Milliseconds(), 0)) / 1000
}

func (e Entry) ended() time.Time {
	return e.Time.Add(time.Duration(math.Round(e.Seconds*1000)) * time.Millisecond)
}

func (e Entry) record(id string) store.Record {
	return store.Record{At: store.MillisOf(e.Time), ID: id, Body: Encode(e)}
}
