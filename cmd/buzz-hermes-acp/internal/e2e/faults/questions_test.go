package faults

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

var (
	questionText = regexp.MustCompile(`Which cluster for step \d+\?`)
	clusters     = []string{"staging", "production"}
	numberEmojis = []string{"1️⃣", "2️⃣"}
)

// questions are the model's questions, no two alike, and their answers.
type questions struct {
	people *people

	mu            sync.Mutex
	asked         int
	chosen, heard map[string]string // by question: what the asker chose, and what the model was told
}

func newQuestions(people *people) *questions {
	q := &questions{people: people, chosen: map[string]string{}, heard: map[string]string{}}
	people.respondTo("question", q.answer)
	return q
}

func (q *questions) newQuestion() hermestest.Call {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.asked++
	return hermestest.Clarify(fmt.Sprintf("Which cluster for step %d?", q.asked), false, clusters...).Calls[0]
}

// answer has the guest take one choice, which must not count, and then the asker the other.
func (q *questions) answer(post nostr.Event) {
	p := q.people
	question, choice := questionText.FindString(post.Content), p.random.intN(2)
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.chosen[question] != "" {
		p.env.T.Errorf("%q was posted twice", question)
		return
	}
	q.chosen[question] = clusters[choice]
	p.react(p.guest, post, numberEmojis[1-choice])
	p.react(p.keyOf(p.find(post.Thread().Root).PubKey), post, numberEmojis[choice])
}

func (q *questions) noteAnswers(toolResults []string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, result := range toolResults {
		if question := gjson.Get(result, "question"); question.Exists() {
			q.heard[question.Str] = gjson.Get(result, "user_response").Str
		}
	}
}

// check asserts that the model heard the asker's choice, or else that there was no answer.
func (q *questions) check() {
	t := q.people.env.T
	q.mu.Lock()
	defer q.mu.Unlock()
	var answered int
	for question, heard := range q.heard {
		switch {
		case heard == "" || strings.HasPrefix(heard, "Nobody "):
		case heard == q.chosen[question]:
			answered++
		default:
			t.Errorf("to %q the asker said %q, and the model heard %q", question, q.chosen[question], heard)
		}
	}
	t.Logf("%d questions: %d posted, and the model heard %d answers", q.asked, len(q.chosen), answered)
	wantSome(t, "answered questions", answered)
}
