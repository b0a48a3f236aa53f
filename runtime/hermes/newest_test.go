package hermes

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func newest(t *testing.T, script hermestest.Script) fixture {
	t.Parallel()
	return newFixture(t, hermestest.Options{Generation: hermestest.Durable, Script: script})
}

func TestAnswerIsNotMaskedAndIsShownOnce(t *testing.T) {
	const answer = "Put this in .env:\n\nTOKEN=your-token\nAPI_KEY=abcdef0123456789abcdef0123\n\nThen wait..."
	r, w := newest(t, rounds(say(answer))), &recorder{}
	r.begin(request("how?"), w)().wantAnswer(t, answer)
	check.Equal(t, "text", w.text(), answer)
	status, err := r.b.client.status(t.Context(), w.run)
	check.NoError(t, err)
	check.Contains(t, status.Output.text, "TOKEN=***")
}

func TestOnlyTheSameMessageFillsInAMask(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ output, streamed, want string }{
		{"A=*** B=***", "\n\nA=1 B=2", "A=1 B=2"},
		{"A=*** ok\n[[audio_as_voice]]\nMEDIA:/a.ogg", "A=1 ok", "A=1 ok\nMEDIA:/a.ogg"},
		{"Key: [REDACTED PRIVATE KEY]\nDone.", "Key: one\ntwo\nDone.", "Key: one\ntwo\nDone."},
		{"A=*** ok", "Something else", "A=*** ok"},
		{"A=*** ok", "A=1 and then", "A=*** ok"},
		{"Well... yes", "", "Well... yes"},
		{"Write `[[audio_as_voice]]`.", "", "Write `[[audio_as_voice]]`."},
	} {
		check.Equal(t, c.output, unmask(withoutDirectives(c.output), c.streamed), c.want)
	}
}

func TestAcceptedRequestIsNeverTakenForARejectedOne(t *testing.T) {
	r := newest(t, nil)
	for _, code := range []string{codeQueued, codeKeyInFlight} {
		r.injectFault("/runs", -1, fault{Status: http.StatusServiceUnavailable, Code: code})
		r.begin(patient("ping"), &recorder{})().wantUnavailable(t, "not reachable", true)
	}
	for _, code := range []string{"runtime_draining", "storage_unavailable"} {
		r.injectFault("/runs", -1, fault{Status: http.StatusServiceUnavailable, Code: code, RetryAfter: time.Second})
		r.begin(patient("ping"), &recorder{})().wantUnavailable(t, "not reachable", false)
	}
	r.injectFault("/runs", 1, fault{Status: http.StatusConflict, Code: codeSessionConflict})
	r.ask("ping").wantNotice(t, "/new")
}

func TestSessionIsDeletedOnceItsTurnHasEnded(t *testing.T) {
	r := newest(t, nil)
	r.ask("ping").wantAnswer(t, "pong")
	r.injectFault("/session", 2, fault{Status: http.StatusConflict, Code: codeActiveTurn})
	check.NoError(t, r.b.Forget(t.Context(), "session"))
	check.Equal(t, "attempts", len(r.requestsTo("/session")), 3)
}

func TestToolsBehindTheBridgeKeepTheirNamesAndDetails(t *testing.T) {
	r := newest(t, rounds(modelReply{Calls: []hermestest.Call{{Name: "mcp__lab__find", Args: map[string]any{"query": "herons"}}}}, say("done")))
	w := &recorder{}
	r.begin(detailed("look"), w)().wantAnswer(t, "done")
	check.Equal(t, "calls", len(w.calls()), 1)
	check.Equal(t, "call", w.calls()[0].Title+" "+string(w.calls()[0].Args), `mcp__lab__find: herons {"query":"herons"}`)
}

func TestAnswerBeforeALateSteerSurvivesATakeover(t *testing.T) {
	release := make(chan struct{})
	r := newest(t, rounds(modelReply{Text: []string{"First."}, Wait: release}, hermestest.Shell("echo"), say("Second.")))
	req, w := request("ask"), &recorder{}
	wait := r.begin(req, w)
	r.awaitModel()
	req.Resume = runtime.RunID(r.server.Runs()[0].ID)
	check.NoError(t, r.b.Steer(t.Context(), req.Resume, "and this"))
	close(release)
	wait().wantAnswer(t, "First.\n\nSecond.")
	check.Equal(t, "text", w.text(), "First.\n\nSecond.")
	r.begin(req, &recorder{})().wantAnswer(t, "First.\n\nSecond.")
}

func TestImagesBeyondTheLimitAreLeftOutAndNamed(t *testing.T) {
	r, req, w := newest(t, nil), request("compare"), &recorder{}
	req.Input.Images = slices.Repeat([]runtime.Image{{MIME: "image/png", Data: []byte("png")}}, maxImages+2)
	r.begin(req, w)().wantAnswer(t, "pong")
	p := r.server.Prompts()[0]
	check.Equal(t, "images", len(p.Images), maxImages)
	check.Contains(t, p.Input, "10 of the 12")
	check.Contains(t, fmt.Sprint(seen[runtime.Notice](w)), "10 of the 12")
}

func TestFailedTurnLeavesNoWordsOfHermesInTheTranscript(t *testing.T) {
	r := newest(t, rounds(modelReply{Status: http.StatusBadRequest}))
	r.ask("fail").wantNotice(t, "HTTP 400")
	past, err := r.b.Transcript(t.Context(), "session")
	check.NoError(t, err)
	check.Equal(t, "transcript", past, []runtime.Event{runtime.UserText("fail")})
}

func TestNewestEffortsAreOffered(t *testing.T) {
	catalog, err := newest(t, nil).b.Catalog(t.Context())
	check.NoError(t, err)
	check.Contains(t, strings.Join(catalog.Efforts, " "), "xhigh max ultra")
}
