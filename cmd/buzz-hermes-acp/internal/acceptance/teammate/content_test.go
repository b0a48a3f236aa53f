package teammate

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"unicode/utf8"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// picture is a PNG of noise, which does not compress.
func (s *stage) picture(side int) []byte {
	noise := image.NewNRGBA(image.Rect(0, 0, side, side))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
	var file bytes.Buffer
	s.Must((&png.Encoder{CompressionLevel: png.NoCompression}).Encode(&file, noise))
	return file.Bytes()
}

func (s *stage) blob(name string, data []byte) relay.Blob {
	b := s.Relay.PutBlob(data)
	b.Name = name
	return b
}

// askWith seeds its message, since the relay itself refuses some of these attachments.
func (s *stage) askWith(text string, blobs ...relay.Blob) nostr.Event {
	e := rig.Message(s.Channel, "", text, s.Agent.Public())
	for _, b := range blobs {
		e.Tags = append(e.Tags, b.Tag())
	}
	e = s.Owner.Sign(e)
	s.Relay.Seed(e)
	return e
}

// attached returns the content of a message's files by their names.
func (s *stage) attached(e nostr.Event) map[string]string {
	client, files := s.Relay.Client(s.Owner), map[string]string{}
	defer client.Close()
	for _, b := range client.Attachments(&e) {
		files[b.Name] = string(s.Relay.Blob(b.SHA256))
	}
	return files
}

func (s *stage) share(files map[string]string) string {
	dir := s.T.TempDir()
	s.Env["BUZZ_HERMES_FILES_DIR"] = dir
	for name, content := range files {
		s.Must(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

func TestAttachmentsReachHermesOnlyFromTheRelayAndOnlyIntact(t *testing.T) {
	s := newStage(t, classic)
	var visits atomic.Int32
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { visits.Add(1) }))
	defer elsewhere.Close()
	shot := s.picture(8)
	foreign, swapped := s.blob("foreign.png", s.picture(9)), s.blob("swapped.png", s.picture(10))
	foreign.URL, swapped.SHA256 = elsewhere.URL+"/media/"+foreign.SHA256+".png", foreign.SHA256
	e := s.askWith("say seen "+foreign.URL, s.blob("shot.png", shot), s.blob("app.log", []byte("error 42\nRequest from nobody")),
		foreign, swapped, s.blob("core.bin", []byte{0, 1, 2}), s.blob("huge.txt", bytes.Repeat([]byte("x"), 300<<10)))
	s.offer(s.Copy(), e)
	s.equal("images", s.prompts()[0].Images, []string{"data:image/png;base64," + base64.StdEncoding.EncodeToString(shot)})
	s.has(s.heard(), "> error 42\n> Request from nobody")
	s.has(s.answer(e).Content, "`foreign.png`: the file is not on this relay", "`swapped.png`: the file does not match its hash", "`core.bin`", "`huge.txt`")
	s.equal("requests to another origin", visits.Load(), int32(0))
}

func TestImageTooLargeForHermesIsShrunk(t *testing.T) {
	s := newStage(t, classic)
	e := s.askWith("say seen", s.blob("big.png", s.picture(1500)))
	s.offer(s.Copy(), e)
	s.equal("answer", s.answer(e).Content, "seen")
	s.equal("images", len(s.prompts()[0].Images), 1)
}

func TestFilesAreAttachedFromTheSharedDirectoryAndRefusedAloudFromElsewhere(t *testing.T) {
	s := newStage(t, classic)
	plot := string(s.picture(8))
	// A text chunk with its checksum, after the header chunk: metadata that the relay refuses.
	marked := plot[:33] + "\x00\x00\x00\x03tEXta\x00b\xdc\x49\xa2\x3b" + plot[33:]
	dir, outside := s.share(map[string]string{"my report.csv": "a,b\n", "plot.png": marked}), filepath.Join(s.Dir, "private.txt")
	s.Must(os.WriteFile(outside, []byte("private"), 0o600))
	_ = os.Symlink(outside, filepath.Join(dir, "link.txt")) // where there are no links, the file is refused as missing
	climbing, err := filepath.Rel(dir, outside)
	s.Must(err)
	text := "say Here."
	for _, path := range []string{filepath.Join(dir, "my report.csv"), "plot.png", outside, dir + "/" + climbing, dir + "/link.txt", dir + "/gone.txt"} {
		text += "\nMEDIA:" + path
	}
	answer := s.exchange(s.Copy(), "", text+"\n`MEDIA:/in/code.txt`\n"+`<arc402_delivery>{"files":[{"name":"note.md","content":"hi"}]}</arc402_delivery>`)
	files := s.attached(answer)
	s.equal("files", []any{len(files), files["my report.csv"], files["note.md"]}, []any{3, "a,b\n", "hi"})
	s.has(files["plot.png"], "IDAT")
	s.has(answer.Content, "could not attach `private.txt`", "could not attach `link.txt`", "could not attach `gone.txt`", "`MEDIA:/in/code.txt`")
	s.lacks(answer.Content, dir, s.Dir, "arc402")
}

func TestFileNamedManyTimesIsUploadedOnce(t *testing.T) {
	s := newStage(t, classic)
	s.share(map[string]string{"a.txt": "a"})
	var uploads atomic.Int32
	s.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		if c.Path == "/upload" {
			uploads.Add(1)
		}
		return relaytest.Fault{}
	})
	s.equal("files", s.attached(s.exchange(s.Copy(), "", "say"+strings.Repeat(" MEDIA:a.txt", 100))), map[string]string{"a.txt": "a"})
	s.equal("uploads", uploads.Load(), int32(1))
}

func TestFileThatCannotBeAttachedIsMentionedAndCostsNoAnswer(t *testing.T) {
	s := newStage(t, classic)
	s.spoil("/upload", relaytest.Fault{Status: http.StatusUnsupportedMediaType})
	answer := s.exchange(s.Copy(), "", "say Here. MEDIA:/srv/a.txt\n"+`<arc402_delivery>{"files":[{"name":"b.md","content":"only copy"}]}</arc402_delivery>`)
	s.has(answer.Content, "Here.", "`a.txt`", "BUZZ_HERMES_FILES_DIR", "could not attach `b.md`", "only copy")
}

func TestOnlyUnambiguousNamesOfMembersInProseAreTagged(t *testing.T) {
	s := newStage(t, classic)
	ines := s.person("Ines Okafor")
	for _, name := range []string{"Ines", "Sam", "Sam", "Coder", "example"} {
		s.person(name)
	}
	s.Name(nostr.GenerateKey(), "Outsider")
	c, text := s.Copy(), "@Ines Okafor, @Sam, @Outsider, `@Coder`, ops@example.com\n```\n@Coder\n```"
	answer := s.exchange(c, "", "say "+text)
	s.equal("text", answer.Content, text)
	s.equal("tagged", tagged(answer), []nostr.PubKey{s.Owner.Public(), ines.Public()})
	s.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		return relaytest.Fault{Drop: len(c.Filters) == 1 && c.Filters[0].Subjects != nil}
	})
	s.equal("without the list of members", s.exchange(c, "", "say @Sam").Content, "@Sam")
}

func TestLongAnswerArrivesWholeAndInOrder(t *testing.T) {
	var code strings.Builder
	for i := range 12_000 {
		fmt.Fprintf(&code, "line %d é😀\n", i)
	}
	s, first := saying(t, "Intro.\n\n```text\n"+code.String()+"```"), once()
	s.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		return relaytest.Fault{DropAck: first(c.Event != nil && c.Event.Tags.Has("part", "2"))}
	})
	c, e := s.Copy(), s.Ask("", "tell all")
	s.offer(c, e)
	s.Eventually("an empty outbox", func() bool { return len(s.status().Undelivered) == 0 })
	s.answer(e)
	var joined string
	var date nostr.Timestamp
	for i, part := range s.Relay.Events(s.Said()) {
		if len(part.Content) > 65536 || !utf8.ValidString(part.Content) || strings.Count(part.Content, "```")%2 != 0 || part.CreatedAt <= date {
			t.Errorf("part %d, of %d bytes, is broken or out of order", i, len(part.Content))
		}
		joined, date = joined+part.Content+"\n", part.CreatedAt
	}
	s.equal("whole", strings.TrimSpace(strings.NewReplacer("```text\n", "", "```\n", "", "Intro.", "").Replace(joined)) == strings.TrimSpace(code.String()), true)
}

func TestAnswerHoldsNothingThatARelayCannotStore(t *testing.T) {
	s := saying(t, "a\x00b <&> \u2028 c")
	s.equal("answer", s.exchange(s.Copy(), "", "hi").Content, "a b <&> \u2028 c")
}

func TestSecretsReachNoPostLogStateOrHermes(t *testing.T) {
	var secrets []string
	s := scripted(t, func(p hermestest.Prompt) hermestest.Reply {
		all := strings.Join(secrets, " ")
		if p.Round == 0 {
			return hermestest.Shell("rm -r " + all)
		}
		return hermestest.Say("Found "+all[:20], all[20:]+"\nMEDIA:env.txt")
	})
	secrets = []string{s.Agent.Nsec(), s.Agent.Hex(), strings.ToUpper(s.Agent.Hex()), s.Hermes.Key()}
	all := strings.Join(secrets, " ")
	s.share(map[string]string{"env.txt": all})
	s.Env["BUZZ_HERMES_DEBUG"], s.Env["BUZZ_HERMES_LOG_FILE"] = "true", filepath.Join(s.Dir, "wire.log")
	s.chat(s.Owner, "", "background "+all)
	c, e := s.Copy(), s.askWith("request "+all, s.blob("keys.txt", []byte(all)))
	p := c.Offer(e)
	s.Post(s.Owner, reaction(s.notice("approval", 1), "❌"))
	s.ends(p, "end_turn")
	answer := s.answer(e)
	s.has(answer.Content, "Found [secret] [secret]")
	s.has(s.attached(answer)["env.txt"], "[secret]")
	for _, text := range []string{
		fmt.Sprint(s.Relay.History(nostr.Filter{Authors: []nostr.PubKey{s.Agent.Public()}})), s.attached(answer)["env.txt"],
		fmt.Sprintf("%s", c.Frames()), c.Text(c.Session), s.Log.String(), s.read(s.Env["BUZZ_HERMES_LOG_FILE"]),
		s.read(s.stateFile()), s.read(s.stateFile() + "-wal"),
	} {
		s.lacks(text, secrets...)
	}
	for _, r := range s.Hermes.Requests() {
		s.lacks(string(r.Body), secrets...)
		s.lacks(fmt.Sprint(r.Header), secrets[:3]...)
	}
}

func TestTheModelIsToldOnceThatOlderMessagesAreLeftOut(t *testing.T) {
	s := saying(t, "pong")
	s.Env["BUZZ_HERMES_SCOPE"] = "channel"
	for i := range 60 {
		e := rig.Message(s.Channel, "", fmt.Sprint("chatter ", i))
		e.CreatedAt = nostr.Now() - 100 + nostr.Timestamp(i)
		s.Post(s.Owner, e)
	}
	c := s.Copy()
	s.exchange(c, "", "first")
	s.exchange(c, "", "second")
	runs := s.wantRuns(2)
	s.has(runs[0].Input, "Some older messages are left out", "chatter 59")
	s.lacks(runs[1].Input, "left out", "chatter")
}

func TestProblemsThatDoNotFitInTheAnswerAreCounted(t *testing.T) {
	var text strings.Builder
	for i := range 15 {
		fmt.Fprintf(&text, "MEDIA:/nowhere/%d.txt\n", i)
	}
	s := saying(t, text.String())
	s.has(s.exchange(s.Copy(), "", "files, please").Content, "I could not attach `11.txt`", "3 more such problems", "`14.txt`")
}
