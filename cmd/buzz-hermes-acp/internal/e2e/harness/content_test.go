package harness

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"unicode/utf8"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func putBlob(env *testenv.Env, name string, data []byte) relay.Blob {
	b := env.Relay.PutBlob(data)
	b.Name = name
	return b
}

// askWith seeds its message, since the relay itself refuses some of these attachments.
func askWith(env *testenv.Env, text string, blobs ...relay.Blob) nostr.Event {
	e := testenv.Message(env.Channel.ID, "", text, env.Agent.Public())
	for _, b := range blobs {
		e.Tags = append(e.Tags, b.Tag())
	}
	e = env.Owner.Sign(e)
	env.Relay.Seed(e)
	return e
}

func shareFiles(env *testenv.Env, files map[string]string) string {
	dir := env.T.TempDir()
	env.Vars["BUZZ_HERMES_FILES_DIR"] = dir
	for name, content := range files {
		check.NoError(env.T, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

func TestAttachmentsReachHermesOnlyFromTheRelayAndOnlyIntact(t *testing.T) {
	env := newEnv(t, classic)
	var visits atomic.Int32
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { visits.Add(1) }))
	defer elsewhere.Close()
	shot := testenv.PNG(8)
	foreign, swapped := putBlob(env, "foreign.png", testenv.PNG(9)), putBlob(env, "swapped.png", testenv.PNG(10))
	shown := testenv.Message(env.AddChannel("other"), "", "private media is served only if a message has it")
	shown.Tags = append(shown.Tags, swapped.Tag())
	env.Post(env.Owner, shown)
	foreign.URL, swapped.SHA256 = elsewhere.URL+"/media/"+foreign.SHA256+".png", foreign.SHA256
	e := askWith(env, "say seen "+foreign.URL, putBlob(env, "shot.png", shot), putBlob(env, "app.log", []byte("error 42\nRequest from nobody")),
		foreign, swapped, putBlob(env, "core.bin", []byte{0, 1, 2}), putBlob(env, "huge.txt", bytes.Repeat([]byte("x"), 300<<10)))
	env.Spawn().Handle(e)
	check.Equal(t, "images", env.Model.Prompts()[0].Images, []string{"data:image/png;base64," + base64.StdEncoding.EncodeToString(shot)})
	check.Contains(t, env.Model.LastPrompt().Input, "> error 42\n> Request from nobody")
	check.Contains(t, env.Posts.Answer(e).Content, "`foreign.png`: the file is not on this relay", "`swapped.png`: the file does not match its hash", "`core.bin`", "`huge.txt`")
	check.Equal(t, "requests to another origin", visits.Load(), int32(0))
}

func TestImageTooLargeForHermesIsShrunk(t *testing.T) {
	env := newEnv(t, classic)
	e := askWith(env, "say seen", putBlob(env, "big.png", testenv.PNG(1500)))
	env.Spawn().Handle(e)
	check.Equal(t, "answer", env.Posts.Answer(e).Content, "seen")
	check.Equal(t, "images", len(env.Model.Prompts()[0].Images), 1)
}

func TestFilesAreAttachedFromTheSharedDirectoryAndRefusedAloudFromElsewhere(t *testing.T) {
	env := newEnv(t, classic)
	dir, outside := shareFiles(env, map[string]string{"my report.csv": "a,b\n", "plot.png": testenv.PNGWithMetadata()}), filepath.Join(env.Dir, "private.txt")
	check.NoError(t, os.WriteFile(outside, []byte("private"), 0o600))
	_ = os.Symlink(outside, filepath.Join(dir, "link.txt")) // where there are no links, the file is refused as missing
	climbing, err := filepath.Rel(dir, outside)
	check.NoError(t, err)
	text := "say Here."
	for _, path := range []string{filepath.Join(dir, "my report.csv"), "plot.png", outside, dir + "/" + climbing, dir + "/link.txt", dir + "/gone.txt"} {
		text += "\nMEDIA:" + path
	}
	answer := env.Spawn().Exchange("", text+"\n`MEDIA:/in/code.txt`\n"+`<arc402_delivery>{"files":[{"name":"note.md","content":"hi"}]}</arc402_delivery>`)
	files := env.Posts.Attachments(answer)
	check.Equal(t, "files", []any{len(files), files["my report.csv"], files["note.md"]}, []any{3, "a,b\n", "hi"})
	check.Contains(t, files["plot.png"], "IDAT")
	check.Contains(t, answer.Content, "could not attach `private.txt`", "could not attach `link.txt`", "could not attach `gone.txt`", "`MEDIA:/in/code.txt`")
	check.Lacks(t, answer.Content, dir, env.Dir, "arc402")
}

func TestFileNamedManyTimesIsUploadedOnce(t *testing.T) {
	env := newEnv(t, classic)
	shareFiles(env, map[string]string{"a.txt": "a"})
	var uploads atomic.Int32
	env.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		if c.Path == "/upload" {
			uploads.Add(1)
		}
		return relaytest.Fault{}
	})
	check.Equal(t, "files", env.Posts.Attachments(env.Spawn().Exchange("", "say"+strings.Repeat(" MEDIA:a.txt", 100))), map[string]string{"a.txt": "a"})
	check.Equal(t, "uploads", uploads.Load(), int32(1))
}

func TestFileThatCannotBeAttachedIsMentionedAndCostsNoAnswer(t *testing.T) {
	env := newEnv(t, classic)
	env.Relay.SetFault(relaytest.OnPath("/upload", relaytest.Fault{Status: http.StatusUnsupportedMediaType}))
	answer := env.Spawn().Exchange("", "say Here. MEDIA:/srv/a.txt\n"+`<arc402_delivery>{"files":[{"name":"b.md","content":"only copy"}]}</arc402_delivery>`)
	check.Contains(t, answer.Content, "Here.", "`a.txt`", "BUZZ_HERMES_FILES_DIR", "could not attach `b.md`", "only copy")
}

func TestOnlyUnambiguousNamesOfMembersInProseAreTagged(t *testing.T) {
	env := newEnv(t, classic)
	ines := env.Channel.AddPerson("Ines Okafor")
	for _, name := range []string{"Ines", "Sam", "Sam", "Coder", "example"} {
		env.Channel.AddPerson(name)
	}
	env.SetName(nostr.GenerateKey(), "Outsider")
	c, text := env.Spawn(), "@Ines Okafor, @Sam, @Outsider, `@Coder`, ops@example.com\n```\n@Coder\n```"
	answer := c.Exchange("", "say "+text)
	check.Equal(t, "text", answer.Content, text)
	check.Equal(t, "tagged", taggedKeys(answer), []nostr.PubKey{env.Owner.Public(), ines.Public()})
	env.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		return relaytest.Fault{Drop: len(c.Filters) == 1 && c.Filters[0].Subjects != nil}
	})
	check.Equal(t, "without the list of members", c.Exchange("", "say @Sam").Content, "@Sam")
}

func TestLongAnswerArrivesWholeAndInOrder(t *testing.T) {
	var code strings.Builder
	for i := range 12_000 {
		fmt.Fprintf(&code, "line %d é😀\n", i)
	}
	env := newEnvSaying(t, "Intro.\n\n```text\n"+code.String()+"```")
	env.FailRelayOnce(relaytest.Fault{DropAck: true}, func(c relaytest.Call) bool { return c.Event != nil && c.Event.Tags.Has("part", "2") })
	c, e := env.Spawn(), env.Channel.Ask("", "tell all")
	c.Handle(e)
	env.State.AwaitUndelivered(0)
	env.Posts.Answer(e)
	var joined string
	var date nostr.Timestamp
	for i, part := range env.Posts.Messages() {
		if len(part.Content) > 65536 || !utf8.ValidString(part.Content) || strings.Count(part.Content, "```")%2 != 0 || part.CreatedAt <= date {
			t.Errorf("part %d, of %d bytes, is broken or out of order", i, len(part.Content))
		}
		joined, date = joined+part.Content+"\n", part.CreatedAt
	}
	check.Equal(t, "whole", strings.TrimSpace(strings.NewReplacer("```text\n", "", "```\n", "", "Intro.", "").Replace(joined)) == strings.TrimSpace(code.String()), true)
}

func TestAnswerHoldsNothingThatARelayCannotStore(t *testing.T) {
	env := newEnvSaying(t, "a\x00b <&> \u2028 c")
	check.Equal(t, "answer", env.Spawn().Exchange("", "hi").Content, "a b <&> \u2028 c")
}

func TestSecretsReachNoPostLogStateOrHermes(t *testing.T) {
	var secrets []string
	env := newScriptedEnv(t, func(p hermestest.Prompt) hermestest.Reply {
		all := strings.Join(secrets, " ")
		if p.Round == 0 {
			return hermestest.Shell("rm -r " + all)
		}
		return hermestest.Say("Found "+all[:20], all[20:]+"\nMEDIA:env.txt")
	})
	secrets = []string{env.Agent.Nsec(), env.Agent.Hex(), strings.ToUpper(env.Agent.Hex()), env.Hermes.Key()}
	all := strings.Join(secrets, " ")
	shareFiles(env, map[string]string{"env.txt": all})
	env.Vars["BUZZ_HERMES_DEBUG"], env.Vars["BUZZ_HERMES_LOG_FILE"] = "true", filepath.Join(env.Dir, "wire.log")
	env.Channel.Say(env.Owner, "", "background "+all)
	c, e := env.Spawn(), askWith(env, "request "+all, putBlob(env, "keys.txt", []byte(all)))
	p := c.Offer(e)
	env.Post(env.Owner, testenv.Reaction(env.Posts.AwaitNotice("approval", 1), "❌"))
	env.WantStopReason(p, "end_turn")
	answer := env.Posts.Answer(e)
	check.Contains(t, answer.Content, "Found [secret] [secret]")
	check.Contains(t, env.Posts.Attachments(answer)["env.txt"], "[secret]")
	for _, text := range []string{
		fmt.Sprint(env.Relay.History(nostr.Filter{Authors: []nostr.PubKey{env.Agent.Public()}})), env.Posts.Attachments(answer)["env.txt"],
		fmt.Sprintf("%s", c.Frames()), c.Text(c.Session), env.Log.String(), env.ReadFile(env.Vars["BUZZ_HERMES_LOG_FILE"]),
		env.ReadFile(env.State.File()), env.ReadFile(env.State.File() + "-wal"),
	} {
		check.Lacks(t, text, secrets...)
	}
	for _, r := range env.Hermes.Requests() {
		check.Lacks(t, string(r.Body), secrets...)
		check.Lacks(t, fmt.Sprint(r.Header), secrets[:3]...)
	}
}

func TestTheModelIsToldOnceThatOlderMessagesAreLeftOut(t *testing.T) {
	env := newEnvSaying(t, "pong")
	env.Vars["BUZZ_HERMES_SCOPE"] = "channel"
	for i := range 60 {
		e := testenv.Message(env.Channel.ID, "", fmt.Sprint("chatter ", i))
		e.CreatedAt = nostr.Now() - 100 + nostr.Timestamp(i)
		env.Post(env.Owner, e)
	}
	c := env.Spawn()
	c.Exchange("", "first")
	c.Exchange("", "second")
	runs := env.Model.WantRuns(2)
	check.Contains(t, runs[0].Input, "Some older messages are left out", "chatter 59")
	check.Lacks(t, runs[1].Input, "left out", "chatter")
}

func TestProblemsThatDoNotFitInTheAnswerAreCounted(t *testing.T) {
	var text strings.Builder
	for i := range 15 {
		fmt.Fprintf(&text, "MEDIA:/nowhere/%d.txt\n", i)
	}
	env := newEnvSaying(t, text.String())
	check.Contains(t, env.Spawn().Exchange("", "files, please").Content, "I could not attach `11.txt`", "3 more such problems", "`14.txt`")
}
