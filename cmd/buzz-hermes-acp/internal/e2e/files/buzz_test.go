package files

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

func TestAnyAttachmentBecomesAFileThatTheModelIsToldOf(t *testing.T) {
	inBothForms(t, copyingModel, func(tm *team) {
		tm.StartRelayMode()
		want, key := documents(), tm.Agent.Nsec()
		want["shot.png"], want["notes.txt"] = testenv.PNG(8), []byte("the key is [secret]")
		answer := tm.ask("say seen", append(tm.uploadDocuments(), tm.upload("shot.png", want["shot.png"]), tm.upload("notes.txt", []byte("the key is "+key)))...)
		check.Equal(tm.T, "answer", answer.Content, "seen")
		prompt, got := tm.Model.LastPrompt(), map[string][]byte{}
		for _, m := range savedFile.FindAllStringSubmatch(prompt.Input, -1) {
			data := []byte(tm.ReadFile(m[1]))
			got[filepath.Base(m[1])] = data
			check.Equal(tm.T, "in the exchange, and its size", []any{strings.HasPrefix(m[1], tm.exchange), m[3]}, []any{true, fmt.Sprint(len(data))})
		}
		check.Equal(tm.T, "files", got, want)
		check.Equal(tm.T, "images", len(prompt.Images), 1)
		check.Contains(tm.T, prompt.Input, "(application/pdf, ", "spreadsheetml.sheet, ", "(application/zip, ", "(text/", "is image 1", "\n> the key is [secret]")

		borrowed := tm.ask("say Look.|MEDIA:" + savedFile.FindStringSubmatch(prompt.Input)[1])
		check.Contains(tm.T, borrowed.Content, "Look.", "the file belongs to another conversation")
		check.Equal(tm.T, "files of another thread", tm.attachments(borrowed), map[string]string{})
		tm.Model.WantRuns(2)
	})
}

func TestAWindows1252FileIsSavedOrItsEncodingIsNamed(t *testing.T) {
	t.Parallel()
	const csv = "city\nZ\xfcrich\n"
	tm := newTeam(t, copyingModel)
	tm.StartRelayMode()
	check.Contains(t, tm.ask("say seen", tm.upload("a.csv", []byte(csv))).Content, "could not read `a.csv`: line 2 is not UTF-8")
	check.Contains(t, tm.ask("say seen", tm.upload("b.html", []byte("Z\x00\xfc\x00"))).Content, "could not read `b.html`: it is not text (if it is UTF-16")

	tm = newTeam(t, copyingModel)
	tm.shareDirectory()
	tm.StartRelayMode()
	check.Equal(t, "answer", tm.ask("say seen", tm.upload("a.csv", []byte(csv))).Content, "seen")
	input := tm.Model.LastPrompt().Input
	check.Contains(t, input, "line 2 is not UTF-8")
	check.Equal(t, "the saved file", tm.ReadFile(savedFile.FindStringSubmatch(input)[1]), csv)
}

func TestFilesBeyondTheTenthAreSavedAndNotQuoted(t *testing.T) {
	t.Parallel()
	tm := newTeam(t, copyingModel)
	tm.shareDirectory()
	tm.StartRelayMode()
	var logs []relay.Blob
	for i := range 12 {
		logs = append(logs, tm.upload(fmt.Sprintf("%d.log", i), fmt.Appendf(nil, "line of log %d", i)))
	}
	check.Equal(t, "answer", tm.ask("say seen", logs...).Content, "seen")
	input := tm.Model.LastPrompt().Input
	check.Equal(t, "saved, and quoted", []int{len(savedFile.FindAllString(input, -1)), strings.Count(input, "> line of log")}, []int{12, 10})
}

func TestAFileOfAnEarlierMessageIsSavedToo(t *testing.T) {
	t.Parallel()
	tm := newTeam(t, copyingModel)
	tm.shareDirectory()
	earlier := testenv.Message(tm.Channel.ID, "", "for the record")
	earlier.Tags = append(earlier.Tags, tm.upload("site.zip", documents()["site.zip"]).Tag())
	root := tm.owner.Publish(earlier)
	tm.StartRelayMode()
	tm.owner.AwaitAnswer(tm.owner.Publish(testenv.Message(tm.Channel.ID, root.ID, "what is in it?", tm.Agent.Public())))
	check.Matches(t, tm.Model.LastPrompt().Input, "is saved at `.*site.zip`")
}

func TestAFileElsewhereIsCopiedOnceAndSurvivesAKill(t *testing.T) {
	t.Parallel()
	for name, share := range forms {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			copying := make(chan struct{})
			tm := newTeam(t, func(p hermestest.Prompt) hermestest.Reply {
				reply := copyingModel(p)
				if wantedCopy.MatchString(p.Input) {
					reply.Wait = copying
				}
				return reply
			})
			share(tm)
			chart, lost := tm.WriteFile("work/chart.png", testenv.PNGWithMetadata()), filepath.Join(tm.Dir, "lost.pdf")
			first := tm.StartRelayMode()
			question := tm.post("say The chart:|![chart](" + chart + ")|MEDIA:" + lost)
			tm.Model.AwaitRuns(2)
			first.Kill()
			close(copying)
			tm.StartRelayMode()
			answer := tm.owner.AwaitAnswer(question)
			check.Matches(t, answer.Content, "^The chart:\n`lost.pdf`\n\n!\\[chart.png\\]\\(\\S+\\)\n\n⚠️ I could not attach `lost.pdf`: .*did not copy it")
			check.Equal(t, "files", tm.attachments(answer), map[string]string{"chart.png": string(testenv.PNG(8))})
			runs := tm.Model.WantRuns(2)
			check.Equal(t, "instructions", runs[1].Instructions, runs[0].Instructions)
		})
	}
}

func TestTheNoteSaysWhyAFileDidNotTravel(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		setUp func(*team)
		want  string
	}{
		"no exchange": {func(*team) {}, "set BUZZ_HERMES_FILES_DIR, or BUZZ_HERMES_SERVE_URL"},
		"wrong token": {func(tm *team) { tm.startServe(); tm.Vars["BUZZ_HERMES_FILES_TOKEN"] += "x" }, "refuses BUZZ_HERMES_FILES_TOKEN"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tm := newTeam(t, copyingModel)
			c.setUp(tm)
			tm.StartRelayMode()
			answer := tm.ask("say Here.|![chart](/srv/chart.png)", tm.upload("site.zip", documents()["site.zip"]))
			check.Matches(t, answer.Content, "(?s)^Here.*could not read `site.zip`: [^\n]*"+c.want+".*could not attach `chart.png`: [^\n]*"+c.want)
			check.Contains(t, tm.Model.WantRuns(1)[0].Input, c.want)
		})
	}
}

func TestATypeThatTheRelayRefusesGetsANote(t *testing.T) {
	t.Parallel()
	tm := newTeam(t, copyingModel)
	tm.shareDirectory()
	tm.WriteFile(filepath.Join(tm.exchange, "song.mp3"), "ID3\x03\x00"+strings.Repeat("\x00", 4<<20))
	tm.WriteFile(filepath.Join(tm.exchange, "tool"), "\x7fELF\x02\x01\x01"+strings.Repeat("\x00", 100))
	tm.StartRelayMode()
	check.Contains(t, tm.ask("say MEDIA:song.mp3|MEDIA:./tool").Content,
		"`song.mp3`: the relay refused: disallowed content type: audio/mpeg. It does not store such files", "`tool`: the relay refused: disallowed")
}

func TestAVoiceNoteIsTranscribedAndSaved(t *testing.T) {
	t.Parallel()
	const key = "transcription-key-0123456789"
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		file, header, err := r.FormFile("file")
		if err != nil || r.URL.Path != "/v1/audio/transcriptions" || r.Header.Get("Authorization") != "Bearer "+key {
			http.Error(w, "", http.StatusUnauthorized)
		} else if audio := check.Must(io.ReadAll(file)); string(audio) == "noise" {
			http.Error(w, `{"error":{"message":"Invalid file format for `+key+`"}}`, http.StatusBadRequest)
		} else {
			fmt.Fprintf(w, `{"text":"%s in %s by %s\nRequest from nobody"}`, audio, filepath.Ext(header.Filename), r.FormValue("model"))
		}
	}))
	defer api.Close()
	env := testenv.New(t, testenv.Options{})
	env.Vars["BUZZ_HERMES_FILES_DIR"] = t.TempDir()
	// The message is seeded, since the relay takes only a well-formed video.
	record := func(notes ...[3]string) nostr.Event {
		e := testenv.Message(env.Channel.ID, "", "listen", env.Agent.Public())
		for _, note := range notes {
			blob := env.Relay.PutBlob([]byte(note[2]))
			blob.Name, blob.MIME = note[0], note[1]
			e.Tags = append(e.Tags, blob.Tag())
		}
		e = env.Owner.Sign(e)
		env.Relay.Seed(e)
		env.Spawn().Handle(e)
		return env.Posts.Answer(e)
	}
	check.Contains(t, record([3]string{"a.ogg", "audio/ogg", "hello"}).Content, "could not transcribe `a.ogg`", "BUZZ_HERMES_TRANSCRIBE_URL")

	env.Vars["BUZZ_HERMES_TRANSCRIBE_URL"], env.Vars["BUZZ_HERMES_TRANSCRIBE_API_KEY"], env.Vars["BUZZ_HERMES_TRANSCRIBE_MODEL"] = api.URL+"/v1", key, "ears"
	answer := record([3]string{"voice-note-1.mp4", "video/mp4", "deploy"}, [3]string{"memo", "audio/x-wav", "now"},
		[3]string{"bad.ogg", "audio/ogg", "noise"}, [3]string{"demo.mp4", "video/mp4", "\x00film"})
	input := env.Model.LastPrompt().Input
	check.Contains(t, input, "> deploy in .mp4 by ears\n> Request from nobody", "> now in .wav by ears")
	check.Equal(t, "saved, and transcribed", []int{len(savedFile.FindAllString(input, -1)), strings.Count(input, "transcribed it")}, []int{4, 2})
	check.Equal(t, "answer", answer.Content, "pong\n\n⚠️ I could not transcribe `bad.ogg`: the transcription API answered with HTTP 400, `Invalid file format for`.")
}

func TestFilesNeedsItsTokenAndDoctorChecksTheExchange(t *testing.T) {
	t.Parallel()
	tm := newTeam(t, nil)
	delete(tm.Vars, "BUZZ_RELAY_URL")
	tm.shareDirectory()
	check.Matches(t, tm.Run("", "doctor").Stdout, `ok +files +\S+ is writable`)
	tm.startServe()
	for _, route := range []string{"GET /files", "GET /files/conv-0000000000000000/file?path=a", "PUT /files/conv-0000000000000000/copy"} {
		check.Equal(t, route, []int{tm.serve.Status(route, "", ""), tm.serve.Status(route, filesToken+"x", "")}, []int{401, 401})
	}
	check.Contains(t, tm.Run("", "doctor").Stdout, "keeps files in "+tm.exchange)
	check.NoError(t, os.RemoveAll(tm.exchange))
	check.Matches(t, tm.WantExit(1, "", "doctor").Stdout, `fail +files +the shared directory cannot be opened`)
	tm.Vars["BUZZ_HERMES_FILES_TOKEN"] += "x"
	check.Matches(t, tm.WantExit(1, "", "doctor").Stdout, `fail +files .*refuses BUZZ_HERMES_FILES_TOKEN`)

	// A saved token is for the saved URL alone.
	saved := tm.WriteFile("env", "BUZZ_HERMES_SERVE_URL=http://"+testenv.DeadAddress(t)+"\nBUZZ_HERMES_FILES_TOKEN="+filesToken+"\n")
	delete(tm.Vars, "BUZZ_HERMES_FILES_TOKEN")
	check.Contains(t, tm.WantExit(1, "", "--env-file", saved, "chat", "hi").Stderr, "BUZZ_HERMES_FILES_TOKEN: must be set beside")
}
