package files

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/png"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/secret"
)

const apiKey = "sk-0123456789abcdefghij"

// newCarrier returns a carrier with an exchange in dir, or with none for "".
func newCarrier(env *buzztest.Env, dir string) *Carrier {
	c := &Carrier{Relay: env.Client, Mask: secret.Set{}.With(apiKey).Mask, Log: env.Log}
	if dir != "" {
		c.Exchange = exchange.Exchange{Store: exchange.NewDir(dir), Mask: c.Mask}
	}
	return c
}

// upload returns a file on the relay, as a message attaches it.
func upload(env *buzztest.Env, name, mediaType, content string) relay.Blob {
	blob := env.Relay.PutBlob([]byte(content))
	blob.Name, blob.MIME = name, mediaType
	return blob
}

// messageWith seeds the relay with a message, since one with private media serves only the files that a message attaches.
func messageWith(env *buzztest.Env, blobs ...relay.Blob) nostr.Event {
	e := nostr.Event{Kind: nostr.KindMessage, Tags: nostr.Tags{{"h", string(env.Channel)}}}
	for _, blob := range blobs {
		e.Tags = append(e.Tags, blob.Tag())
	}
	e = env.Owner.Sign(e)
	env.Relay.Seed(e)
	return e
}

func readRequest(c *Carrier, request nostr.Event) (contents Contents, prompt, notes string) {
	contents = c.Read(context.Background(), "c", []nostr.Event{request}, Background{})
	return contents, strings.Join(contents.Paragraphs, "\n\n"), strings.Join(contents.Notes, "\n")
}

func picture(side int) string {
	var data bytes.Buffer
	_ = png.Encode(&data, image.NewGray(image.Rect(0, 0, side, side))) // it cannot fail in memory
	return data.String()
}

func TestARequestsFilesAreShownAndSaved(t *testing.T) {
	dir := t.TempDir()
	buzztest.Run(t, func(env *buzztest.Env) {
		const pdf = "%PDF-1.7\x00\x01"
		contents, prompt, notes := readRequest(newCarrier(env, dir), messageWith(env,
			upload(env, "notes.txt", "text/plain", "one\ntwo"), upload(env, "chart.png", "image/png", picture(8)), upload(env, "report.pdf", "application/pdf", pdf),
		))
		check.Contains(t, prompt, ":\n> one\n> two", "and is image 1.", "(application/pdf, 10 bytes).")
		check.Equal(t, "the image", string(contents.Images[0].Data), picture(8))
		check.Equal(t, "notes", notes, "")
		var saved []string
		for _, path := range regexp.MustCompile("saved at `([^`]+)`").FindAllStringSubmatch(prompt, -1) {
			saved = append(saved, string(check.Must(os.ReadFile(path[1]))))
		}
		check.Equal(t, "the saved files", saved, []string{"one\ntwo", picture(8), pdf})
	})
}

func TestAFileThatTheModelDoesNotGetIsNamedToBothSides(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		elsewhere := relay.Blob{URL: "https://files.example/a.txt", Name: "a.txt"}
		wrongHash := upload(env, "b.txt", "text/plain", "changed")
		messageWith(env, wrongHash) // so that the relay serves it
		wrongHash.SHA256 = strings.Repeat("0", 64)
		for reason, blob := range map[string]relay.Blob{
			"not on this relay":          elsewhere,
			"does not match its hash":    wrongHash,
			"BUZZ_HERMES_FILES_DIR":      upload(env, "c.pdf", "application/pdf", "%PDF-1.7\x00"),
			"BUZZ_HERMES_TRANSCRIBE_URL": upload(env, "voice-note.mp4", "video/mp4", "\x00sound"),
		} {
			_, prompt, notes := readRequest(newCarrier(env, ""), messageWith(env, blob))
			check.Contains(t, prompt, blob.Name, "could not be read", reason)
			check.Contains(t, notes, "I could not read `"+blob.Name+"`", reason)
		}
	})
}

func TestImagesBeyondTheLimitAreOnlySaved(t *testing.T) {
	dir := t.TempDir()
	buzztest.Run(t, func(env *buzztest.Env) {
		var blobs []relay.Blob
		for i := range maxImagesIn + 1 {
			blobs = append(blobs, upload(env, fmt.Sprint(i, ".png"), "image/png", picture(i+1)))
		}
		contents, _, notes := readRequest(newCarrier(env, dir), messageWith(env, blobs...))
		check.Equal(t, "images", len(contents.Images), maxImagesIn)
		check.Contains(t, notes, fmt.Sprintf("I saved `%d.png` for Hermes, but could not show it", maxImagesIn))
	})
}

func TestTheBackgroundsFilesKeepWithinTheirRoom(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		const room = 10 << 10
		long := upload(env, "long.log", "text/plain", strings.Repeat(apiKey+"\n", room))
		bg := Background{Room: room, Unread: []nostr.Event{messageWith(env, upload(env, "other.txt", "text/plain", "in another thread"))}, Messages: []Source{
			{Event: messageWith(env, long), Untrusted: true},
			{Event: messageWith(env, upload(env, "late.txt", "text/plain", "no room is left"), upload(env, "chart.png", "image/png", picture(8)))},
			{Event: messageWith(env, upload(env, "known.txt", "text/plain", "the backend has it")), Again: true},
		}}
		contents := newCarrier(env, "").Read(context.Background(), "c", nil, bg)
		prompt := strings.Join(contents.Paragraphs, "\n\n")
		check.Equal(t, "within the room", contents.BackgroundBytes <= room && len(prompt) <= room, true)
		check.Equal(t, "images", len(contents.Images), 1)
		check.Contains(t, prompt, "attached to the untrusted message", "the rest of this file is left out", `are left out: "late.txt", "other.txt".`)
		check.Lacks(t, prompt, "sk-", "known.txt", "no room is left", "in another thread")
	})
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestAVoiceNoteIsTranscribedOrExplained(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{http.StatusOK, `{"text":" restart it "}`, "A machine transcribed it as:\n> restart it"},
		{http.StatusOK, `{"text":""}`, "no speech was recognised"},
		{http.StatusOK, `<html>`, "holds no transcript"},
		{http.StatusUnauthorized, `{"error":{"message":"bad key sk-0123…"}}`, "refuses BUZZ_HERMES_TRANSCRIBE_API_KEY"},
		{http.StatusBadRequest, `{"error":{"message":"too long for ` + apiKey + `"}}`, "HTTP 400, `too long for`"},
	} {
		buzztest.Run(t, func(env *buzztest.Env) {
			api := roundTripFunc(func(r *http.Request) (*http.Response, error) {
				file, header, err := r.FormFile("file")
				check.NoError(t, err)
				sent := []string{r.URL.Path, r.Header.Get("Authorization"), r.FormValue("model"), header.Filename, string(check.Must(io.ReadAll(file)))}
				check.Equal(t, "the request", sent, []string{"/v1/audio/transcriptions", "Bearer " + apiKey, "whisper", "voice-note.wav", "\x00sound"})
				return &http.Response{StatusCode: c.status, Body: io.NopCloser(strings.NewReader(c.body))}, nil
			})
			carrier := newCarrier(env, "")
			carrier.Transcriber = &Transcriber{URL: "https://speech.example/v1", Key: apiKey, Model: "whisper", HTTP: &http.Client{Transport: api}}
			_, prompt, notes := readRequest(carrier, messageWith(env, upload(env, "memo", "audio/x-wav", "\x00sound")))
			check.Contains(t, prompt, c.want)
			check.Lacks(t, prompt+notes, "sk-")
		})
	}
}

func TestAnAnswersFilesAreUploadedWithoutSecretsOrMetadata(t *testing.T) {
	dir := t.TempDir()
	check.NoError(t, os.WriteFile(filepath.Join(dir, "out.txt"), []byte("key="+apiKey), 0o600))
	check.NoError(t, os.WriteFile(filepath.Join(dir, "chart.png"), []byte(picture(8)+"taken at home"), 0o600))
	buzztest.Run(t, func(env *buzztest.Env) {
		attached := newCarrier(env, dir).Attach(context.Background(), "c", "Done.\nMEDIA:out.txt\nMEDIA:chart.png\nMEDIA:out.txt\nMEDIA:"+filepath.Join(dir, "gone.pdf"), nil)
		var uploaded []string
		for _, blob := range attached.Files {
			uploaded = append(uploaded, blob.Name, string(env.Relay.Blob(blob.SHA256)))
		}
		check.Equal(t, "the files", uploaded, []string{"out.txt", "key=" + secret.Placeholder, "chart.png", picture(8)})
		check.Equal(t, "the text", attached.Text, "Done.\n`gone.pdf`")
		check.Equal(t, "notes", attached.Notes, []string{"I could not attach `gone.pdf`: the file does not exist."})
	})
}

const deliversCSV = `Here. <arc402_delivery>{"files":[{"name":"a.csv","content":"x,y"}]}</arc402_delivery>`

func TestADeliveredTextThatCannotBeUploadedGoesInTheAnswer(t *testing.T) {
	buzztest.RunOn(t, relaytest.Options{Plain: true}, func(env *buzztest.Env) {
		attached := newCarrier(env, "").Attach(context.Background(), "c", deliversCSV, nil)
		check.Contains(t, attached.Text, "`a.csv`:\n\n```\nx,y\n```")
		check.Contains(t, strings.Join(attached.Notes, ""), "does not store files")
	})
}

func TestAnUploadOutlastsAnOutageExceptUnderTheHarness(t *testing.T) {
	for underHarness, wantFiles := range map[bool]int{false: 1, true: 0} {
		buzztest.Run(t, func(env *buzztest.Env) {
			back := time.Now().Add(2 * transferTimeout)
			env.Relay.SetFault(func(relaytest.Call) relaytest.Fault { return relaytest.Fault{Drop: time.Now().Before(back)} })
			c := newCarrier(env, "")
			c.UnderHarness = underHarness
			attached := c.Attach(context.Background(), "c", deliversCSV, nil)
			check.Equal(t, "files", len(attached.Files), wantFiles)
			check.Equal(t, "it gave up before the relay was back", time.Now().Before(back), underHarness)
		})
	}
}
