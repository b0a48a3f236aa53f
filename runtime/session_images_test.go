package runtime_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/runtimetest"
	"buzz-hermes-acp/runtime/store"
)

func TestASessionIsShownItsLatestImagesAgain(t *testing.T) {
	// A letter in capitals is a prompt with that image, and a dot one with none. Each want has the image that a run got.
	for steps, want := range map[string]string{
		"A.......":    "AAAAAA--",
		"A.B.":        "AABB",
		"A.new.":      "AA-",
		"A.tomorrow.": "AA-",
		"A.fail.":     "AA-",
	} {
		synctest.Test(t, func(t *testing.T) {
			db, backend, ctx := store.New(t.TempDir()), &runtimetest.Backend{}, context.Background()
			defer db.Close()
			for _, step := range strings.NewReplacer("new", "n", "tomorrow", "t", "fail", "f").Replace(steps) {
				session, in := runtimetest.New(backend, db).Sessions.New(runtime.SessionOptions{ID: "one"}), runtime.Input{Text: "look"}
				switch step {
				case 't':
					time.Sleep(runtime.ImageLife)
					continue
				case 'n':
					in.Text = "/new"
				case 'A', 'B':
					in.Images = []runtime.Image{{MIME: "image/png", Data: []byte{byte(step)}}}
				}
				backend.Busy.Store(step == 'f')
				_, err := session.Prompt(ctx, in, runtime.Front{})
				check.Equal(t, "failed", err != nil, step == 'f')
			}
			got := ""
			for _, run := range backend.Runs() {
				shown := "-"
				for _, image := range run.Request.Input.Images {
					shown = string(image.Data)
				}
				got += shown
			}
			check.Equal(t, steps, got, want)
			for _, said := range check.Must(runtimetest.New(backend, db).Transcript(ctx, "one")) {
				check.Equal(t, "what the user is shown to have said", said, runtime.Event(runtime.UserText("look")))
			}
		})
	}
}
