package hermes

import (
	"strings"
	"testing"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestTurnWithAnImageIsFoundInTheNewestTranscript(t *testing.T) {
	r := newest(t, rounds(remember("It is a heron."), say("Saved.")))
	req, w := request("what is this?"), &recorder{}
	req.Input.Images = []runtime.Image{{MIME: "image/png", Data: []byte("png")}}
	r.begin(req, w)().wantAnswer(t, "It is a heron.\n\nSaved.")
	req.Resume = w.run
	r.begin(req, &recorder{})().wantAnswer(t, "It is a heron.\n\nSaved.")
}

func TestNotificationsAreToldFromRequestsOfTheSameKind(t *testing.T) {
	t.Parallel()
	internal := func(text string) row {
		return row{Role: roleUser, Content: rowContent(text), DisplayKind: "internal_notification"}
	}
	reply := func(text string) row { return row{Role: roleAssistant, Content: rowContent(text), Finish: finishStop} }
	for text, fromHermes := range map[string]bool{
		"deploy it": false, "[draft] deploy it": false,
		"[IMPORTANT: Background process proc_1 completed]": true, "[ASYNC DELEGATION COMPLETE — d1]": true,
		"The build ended.\n\n[INTERNAL NOTIFICATION — not a person]": true,
	} {
		check.Equal(t, text, []bool{internal(text).hidden(), internal(text).isRequest()}, []bool{fromHermes, !fromHermes})
	}
	wake := internal("[IMPORTANT: Background process proc_1 completed]")
	check.Equal(t, "before a turn of Hermes's own", readStoredTurn([]row{reply("Ours."), wake, reply("NO_REPLY")}).final, "Ours.")
	check.Equal(t, "after a notice within the turn", readStoredTurn([]row{callRow("c", "terminal", "{}", 1), wake, reply("Ours.")}).final, "Ours.")
}

func TestCompressedSessionIsReplayedWithItsAncestorsAndNoSummary(t *testing.T) {
	r := newest(t, nil)
	r.ask("one").wantAnswer(t, "pong")
	r.server.Rotate("session")
	req, w := request("two"), &recorder{}
	r.begin(req, w)().wantAnswer(t, "pong")
	r.server.Rotate("session")
	req.Resume = w.run
	r.begin(req, &recorder{})().wantAnswer(t, "pong")
	past, err := r.b.Transcript(t.Context(), "session")
	check.NoError(t, err)
	check.Equal(t, "transcript", past, []runtime.Event{runtime.UserText("one"), runtime.Text("pong"), runtime.UserText("two"), runtime.Text("pong")})
}

func TestMaskInTheTranscriptDoesNotMakeACutOffAnswerAFailure(t *testing.T) {
	forGenerations(t, withRuns[:2], func(t *testing.T, g hermestest.Generation) {
		const text = "Set TOKEN=your-token and then"
		r := newFixture(t, hermestest.Options{Generation: g, Script: rounds(modelReply{Text: []string{text}, CutOff: true})})
		req, w := request("how?"), &recorder{}
		r.begin(req, w)()
		req.Resume = w.run
		o := r.begin(req, &recorder{})()
		check.NoError(t, o.err)
		check.Equal(t, "ending", []any{o.Stop, o.Answer}, []any{runtime.TokenLimit, text})
	})
}

func TestAnswersAroundALateSteerAreNotMaskedAndAreShownOnce(t *testing.T) {
	release := make(chan struct{})
	r := newest(t, rounds(modelReply{Text: []string{"Set TOKEN=first"}, Wait: release}, say("Or API_KEY=second instead.")))
	w := &recorder{}
	wait := r.begin(request("ask"), w)
	r.awaitModel()
	check.NoError(t, r.b.Steer(t.Context(), runtime.RunID(r.server.Runs()[0].ID), "and this"))
	close(release)
	wait().wantAnswer(t, "Set TOKEN=first\n\nOr API_KEY=second instead.")
	check.Equal(t, "text", w.text(), "Set TOKEN=first\n\nOr API_KEY=second instead.")
}

func TestAMaskIsFilledOnlyWithOneValue(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ masked, source, want string }{
		{"A=*** ok", "Before. A=1 ok After.", "A=1 ok"},
		{"A=***", "A=1\n\nNext", "A=1"},
		{"A=abc...xyz (b)", "A=abcdefuvwxyz (b)", "A=abcdefuvwxyz (b)"},
		{"Key: [REDACTED PRIVATE KEY] ok", "Key: one\ntwo ok", "Key: one\ntwo ok"},
		{"A=*** ok", "A=1 and more ok", "A=*** ok"},
		{"***", "anything", "***"},
		{"Well...", "Well...no", "Well..."},
	} {
		check.Equal(t, c.masked, fillMasks(c.masked, c.source), c.want)
	}
}

func TestSpeechIsNamedOnceAndWithoutItsDirective(t *testing.T) {
	const want = "Listen.\nMEDIA:" + hermestest.SpeechFile
	for name, text := range map[string]string{"added by Hermes": "Listen.", "copied by the model": "Listen.\n[[audio_as_voice]]\nMEDIA:" + hermestest.SpeechFile} {
		t.Run(name, func(t *testing.T) {
			r := newest(t, rounds(modelReply{Calls: []hermestest.Call{{Name: "text_to_speech"}}}, say(text)))
			req, w := request("say it"), &recorder{}
			r.begin(req, w)().wantAnswer(t, want)
			check.Equal(t, "times that the file is shown", strings.Count(w.text(), hermestest.SpeechFile), 1)
			req.Resume = w.run
			r.begin(req, &recorder{})().wantAnswer(t, want)
		})
	}
	stored := readStoredTurn([]row{{Role: roleAssistant, Content: "Listen.\n[[audio_as_voice]]\nMEDIA:/a.ogg", Finish: finishStop}})
	check.Equal(t, "in the transcript", stored.final, "Listen.\nMEDIA:/a.ogg")
}
