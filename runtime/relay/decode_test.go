package relay

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

func decodeAnswer(body string) ([]nostr.Event, error) {
	log := slog.New(slog.DiscardHandler)
	return decodeEvents(response{status: http.StatusOK, body: []byte(body)}, log)
}

func FuzzAnAnswerIsReadAsEncodingJSONReadsIt(f *testing.F) {
	const event = `{"id":"a","pubkey":"b","created_at":1,"kind":9,"tags":[["e","]"],[]],"content":"\"}]\\","sig":"c"}`
	for _, entries := range []string{
		"", " ", ",", event, " " + event + " ,\n" + event + " ", event + event, event + ",", "," + event, event + ",," + event, event + "] [", event + " x",
		"null", "1", `"a"`, "[]", "x", `{"kind":"9"}`, `{"kind":1.5}`, `{"created_at":99999999999999999999}`, `{"tags":[[1]]}`, `{"tags":[null,[null]]}`,
		`{"content":"\ud83d\ude00 \ud83d \u0000"}`, "{\"content\":\"\xff\"}", "{\"content\":\"\n\"}", `{"id":"a","id":"b","other":{"id":"c"}}`,
	} {
		f.Add("[" + entries + "]")
	}
	for cut := range len(event) + 1 {
		f.Add("[" + event[:cut])
	}
	f.Fuzz(func(t *testing.T, body string) {
		if eventLimits.Check([]byte(body)) != nil {
			t.Skip("such an event is left out")
		}
		var want []nostr.Event
		wantErr := json.Unmarshal([]byte(body), &want)
		got, err := decodeAnswer(body)
		check.Equal(t, "it is refused", err != nil, wantErr != nil)
		if err == nil && len(got)+len(want) > 0 {
			check.Equal(t, "events", got, want)
		}
	})
}

func TestAnEntryOfEndlessDepthCostsOnlyItself(t *testing.T) {
	const depth = 100_000
	events, err := decodeAnswer(`[{"tags":` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + `},{"id":"a"}]`)
	check.NoError(t, err)
	check.Equal(t, "events", events, []nostr.Event{{ID: "a"}})
}
