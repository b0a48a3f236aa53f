package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

// hermesAPI is a fake Hermes or a real one.
type hermesAPI interface {
	URL() string
	Key() string
}

// floor is a bare HTTP client that makes the three calls of a turn with memory.
type floor struct {
	hermes  hermesAPI
	session string
}

func (f *floor) call(method, path string, body []byte) []byte {
	req := check.Must(http.NewRequest(method, f.hermes.URL()+path, bytes.NewReader(body)))
	req.Header.Set("Authorization", "Bearer "+f.hermes.Key())
	req.Header.Set("Content-Type", "application/json")
	resp := check.Must(http.DefaultClient.Do(req)) //nolint:bodyclose // closed on the next line
	defer resp.Body.Close()
	return check.Must(io.ReadAll(resp.Body))
}

func (f *floor) turn() {
	type message struct {
		Role    string `json:"role"`
		Content string `json:"content"`
	}
	var history struct{ Data []message }
	mustSucceed(json.Unmarshal(f.call(http.MethodGet, "/api/sessions/"+f.session+"/messages", nil), &history))
	var run struct {
		ID string `json:"run_id"`
	}
	request := check.Must(json.Marshal(struct {
		Input   string    `json:"input"`
		Session string    `json:"session_id"`
		History []message `json:"conversation_history"`
	}{"ping", f.session, history.Data}))
	mustSucceed(json.Unmarshal(f.call(http.MethodPost, "/v1/runs", request), &run))
	f.awaitRun(run.ID)
}

func (f *floor) awaitRun(id string) {
	if events := f.call(http.MethodGet, "/v1/runs/"+id+"/events", nil); !bytes.Contains(events, []byte("run.completed")) {
		panic("the floor's run did not complete: " + string(events))
	}
}

// addedTime uses the fake Hermes, which answers at once: the real one's own variation is larger
// than what is being measured.
func addedTime(b *testenv.Program) {
	const sessions, turns = 10, 20
	env := testenv.New(b, testenv.Options{})
	hermes := env.Hermes
	ed, pooled := openEditor(b, env.Command()), env.Spawn()
	var editorTimes, mentionTimes, floorTimes, calls []float64
	for s := range sessions {
		ed.session = check.Must(ed.NewSession(b.Context(), ""))
		bare, root := &floor{hermes: hermes, session: fmt.Sprint("floor-", s)}, nostr.ID("")
		for i := range turns {
			mention := env.Channel.Ask(root, fmt.Sprint("ping ", s, i))
			inEditor, onFloor := timed(func() { turn(b, ed, "ping") }), timed(bare.turn)
			busy, called := env.Relay.Busy(), env.Relay.Calls()
			inBuzz := timed(func() { check.Must(pooled.Offer(mention).StopReason(b.Context())) }) - millis(env.Relay.Busy()-busy)
			if i == 0 {
				root = mention.ID
				continue
			}
			editorTimes, mentionTimes, floorTimes = append(editorTimes, inEditor), append(mentionTimes, inBuzz), append(floorTimes, onFloor)
			calls = append(calls, float64(env.Relay.Calls()-called))
		}
	}
	if answers := len(env.Posts.Messages()); answers != sessions*turns {
		panic(fmt.Sprint(answers, " answers"))
	}
	added := func(figure string, times []float64, target float64) {
		ours, bare := median(times), median(floorTimes)
		row(figure, fmt.Sprintf("%.1f ms", ours), fmt.Sprintf("%.1f ms", bare), fmt.Sprintf("+%.1f ms", ours-bare), fmt.Sprintf("+%g ms", target), yes(ours-bare <= target))
	}
	added("Time we add to a warm turn in an editor", editorTimes, 3)
	added("Time we add from mention to accepted reply", mentionTimes, 10)
	row("Relay HTTP calls for a plain mention, warm", fmt.Sprint(median(calls)), "", "", "3", yes(median(calls) <= 3))
	for _, run := range hermes.Runs() {
		if ours, _, found := strings.Cut(run.Instructions, testenv.Persona); found {
			row("Standing instructions per request", fmt.Sprint(len(ours), " B"), "", "", "3 KB", yes(len(ours) <= 3072))
			return
		}
	}
	panic("no run had the persona")
}
