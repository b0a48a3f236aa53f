package frontends

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image/png"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

const brokenNote = "I could not deliver `broken.png`: its content is not valid base64."

// deliveringChart returns an environment whose model delivers a chart in base64, many times over, and one broken file.
func deliveringChart(t *testing.T, copies int) (env *testenv.Env, chart, encoded string) {
	chart = string(testenv.PNG(20))
	encoded = base64.StdEncoding.EncodeToString([]byte(chart))
	entries := []args{{"name": "broken.png", "encoding": "base64", "content": "iVBOR..."}}
	for range copies {
		entries = append(entries, args{"name": "chart.png", "encoding": "base64", "content": encoded})
	}
	answer := "Here.\n<arc402_delivery>" + encode(args{"files": entries}) + "</arc402_delivery>"
	return onHermes(t, func(prompt) reply { return hermestest.Say(strings.SplitAfter(answer, "A")...) }), chart, encoded
}

func TestAnEncodedFileIsAttachedDecodedAndNeverPasted(t *testing.T) {
	env, _, encoded := deliveringChart(t, 21)
	question := env.Channel.Ask("", "draw")
	env.Spawn().Handle(question)
	answer := env.Posts.Answer(question)
	_, err := png.Decode(bytes.NewReader([]byte(env.Posts.Attachments(answer)["chart.png"])))
	check.NoError(t, err)
	check.Contains(t, answer.Content, brokenNote, "I could not attach `chart-21.png`")
	check.Lacks(t, answer.Content, encoded[:20], "IHDR")
}

func TestAnEditorGetsAnEncodedFileAsABlob(t *testing.T) {
	env, _, encoded := deliveringChart(t, 1)
	client := env.StartEditor()
	session, err := client.NewSession(env.Context(), "")
	check.NoError(t, err)
	env.WantStopReason(client.StartPrompt(session, "draw"), "end_turn")
	var resources []string
	for _, update := range client.Updates() {
		if resource := gjson.GetBytes(update.Raw, "content.resource"); resource.Exists() {
			resources = append(resources, resource.Get("[uri,mimeType,blob,text]").Raw)
		}
	}
	check.Equal(t, "resources", fmt.Sprint(resources), `[["delivery:///chart.png","image/png","`+encoded+`"]]`)
	check.Contains(t, fmt.Sprintf("%s", client.Frames()), brokenNote)
	check.Lacks(t, client.Text(session), encoded[:20])
}

func TestChatAndJobSaveAnEncodedFileDecoded(t *testing.T) {
	env, chart, encoded := deliveringChart(t, 1)
	env.WriteFile("job/task.md", "draw")
	for dir, command := range map[string][]string{"out": {"chat", "--files-dir", "out", "draw"}, "job": {"job", "job"}} {
		out := env.MustRun("", command...)
		check.Equal(t, "the chart", env.ReadFile(dir+"/chart.png"), chart)
		check.Contains(t, out.Stderr, brokenNote)
		check.Lacks(t, out.Stdout+out.Stderr+strings.Join(env.ListDir(dir), " "), encoded[:20], " broken.png")
	}
	check.Contains(t, env.ReadFile("job/deliverable.md"), "Here.", brokenNote)
	check.Lacks(t, env.ReadFile("job/deliverable.md"), encoded[:20])
}
