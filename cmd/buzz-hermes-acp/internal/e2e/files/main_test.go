// Package files tests attachments both ways, through a shared directory and through serve. The relay is
// real if BUZZ_TEST_RELAY_URL is set, and the harness is real if BUZZ_ACP_BIN is.
package files

import (
	"archive/zip"
	"bytes"
	"os"
	"regexp"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const filesToken = "files-token-0123456789"

var (
	// savedFile finds the path, type and size that the model is told of a file.
	savedFile = regexp.MustCompile("is saved at `([^`]+)` \\((\\S+), (\\d+) bytes\\)")
	// wantedCopy finds the two paths of a file in a request for copies.
	wantedCopy = regexp.MustCompile("(?m)^- `([^`]+)` to `([^`]+)`")
	saying     = regexp.MustCompile(`say (.*)`)
)

// copyingModel answers "say TEXT" with the text, in which | is a line break, and does on this machine what
// a request for copies asks.
func copyingModel(p hermestest.Prompt) hermestest.Reply {
	copies := wantedCopy.FindAllStringSubmatch(p.Input, -1)
	for _, paths := range copies {
		if data, err := os.ReadFile(paths[1]); err == nil {
			_ = os.WriteFile(paths[2], data, 0o600) // the answer shows a failure
		}
	}
	if said := saying.FindAllStringSubmatch(p.Input, -1); said != nil && copies == nil {
		return hermestest.Say(strings.ReplaceAll(said[len(said)-1][1], "|", "\n"))
	}
	return hermestest.Say("done")
}

// team is an owner and an agent in one channel. It reaches the relay over the wire.
type team struct {
	*testenv.Env
	owner *testenv.OwnerClient
	// exchange is the directory on the Hermes host, and serve the command that offers it, if there is one.
	exchange string
	serve    *testenv.Server
	// harness is the process for which the test plays the harness, if there is one.
	harness *testenv.HarnessProcess
}

func newTeam(t *testing.T, script hermestest.Script) *team {
	tm := &team{Env: testenv.New(t, testenv.Options{Hermes: hermestest.Options{Script: script}})}
	tm.owner = tm.PreferRealRelay()
	tm.Channel.ID = tm.owner.AddChannel("ops")
	return tm
}

func (tm *team) shareDirectory() {
	tm.exchange = tm.T.TempDir()
	tm.Vars["BUZZ_HERMES_FILES_DIR"] = tm.exchange
}

// startServe runs serve with a home of its own, no key and no relay. The agent is told only its URL and token.
func (tm *team) startServe() {
	host := *tm.Env
	host.Dir, tm.exchange = tm.T.TempDir(), tm.T.TempDir()
	host.ClearSettings()
	host.Vars["BUZZ_HERMES_FILES_DIR"], host.Vars["BUZZ_HERMES_FILES_TOKEN"] = tm.exchange, filesToken
	tm.serve = host.Listen("serve")
	tm.Vars["BUZZ_HERMES_SERVE_URL"], tm.Vars["BUZZ_HERMES_FILES_TOKEN"] = "http://"+tm.serve.Address, filesToken
}

var forms = map[string]func(*team){"directory": (*team).shareDirectory, "serve": (*team).startServe}

func inBothForms(t *testing.T, script hermestest.Script, test func(*team)) {
	t.Parallel()
	for name, share := range forms {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tm := newTeam(t, script)
			share(tm)
			test(tm)
		})
	}
}

// startUnderHarness runs the agent, and returns once it hears its channel.
func (tm *team) startUnderHarness() { tm.harness = tm.PreferRealHarness() }

func (tm *team) upload(name string, data []byte) relay.Blob {
	tm.T.Helper()
	blob, err := tm.owner.Client.Media.Upload(tm.Context(), name, data)
	check.NoError(tm.T, err)
	return blob
}

// post has the owner mention the agent in a new thread.
func (tm *team) post(text string, files ...relay.Blob) nostr.Event {
	tm.T.Helper()
	e := testenv.Message(tm.Channel.ID, "", text, tm.Agent.Public())
	for _, file := range files {
		e.Tags = append(e.Tags, file.Tag())
	}
	return tm.owner.Publish(e)
}

func (tm *team) ask(text string, files ...relay.Blob) nostr.Event {
	tm.T.Helper()
	question := tm.post(text, files...)
	if tm.harness != nil {
		tm.harness.Handle(question)
	}
	return tm.owner.AwaitAnswer(question)
}

// attachments returns the contents of a message's files by their names.
func (tm *team) attachments(e nostr.Event) map[string]string {
	tm.T.Helper()
	files := map[string]string{}
	for _, blob := range tm.owner.Client.Media.Attachments(&e) {
		data, err := tm.owner.Client.Media.Download(tm.Context(), blob, exchange.MaxSize)
		check.NoError(tm.T, err)
		files[blob.Name] = string(data)
	}
	return files
}

// documents returns files of the kinds that cannot be quoted, by their names.
func documents() map[string][]byte {
	archive := func(name string) []byte {
		var file bytes.Buffer
		w := zip.NewWriter(&file)
		check.Must(check.Must(w.Create(name)).Write([]byte("<a/>")))
		_ = w.Close() // writing to a buffer cannot fail
		return file.Bytes()
	}
	return map[string][]byte{
		"q3 report.pdf": []byte("%PDF-1.7\n%\xe2\xe3\xcf\xd3\n1 0 obj\n<<>>\nendobj\n%%EOF\n"), "budget.xlsx": archive("xl/workbook.xml"),
		"site.zip": archive("index.xml"), "app.log": bytes.Repeat([]byte("2027-01-02 GET /health 200\n"), 80_000),
	}
}

func (tm *team) uploadDocuments() (blobs []relay.Blob) {
	for name, data := range documents() {
		blobs = append(blobs, tm.upload(name, data))
	}
	return blobs
}
