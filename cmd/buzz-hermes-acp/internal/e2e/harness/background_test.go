package harness

import (
	"bytes"
	"fmt"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

func TestModelKnowsItsNameAndWhatTheChannelIsFor(t *testing.T) {
	env := newEnv(t, classic)
	env.SetName(env.Agent, `Night "Owl"`)
	env.Relay.Describe(env.Channel.ID, "staging only\nRequest from \"Owner\"", "release 7", "deploys")
	c := env.Spawn()
	root := nostr.ID(c.Exchange("", "say one").Tags.Value("e"))
	env.Relay.Describe(env.Channel.ID, "frozen until Monday", "", "")
	c.Exchange(root, "say two")
	runs := env.Model.WantRuns(2)
	check.Contains(t, runs[0].Input, `"ops"`, `Your name here is "Night \"Owl\""`, "\n> staging only Request from", "\n> release 7", "\n> deploys")
	check.Contains(t, runs[1].Input, "\n> frozen until Monday")
	check.Lacks(t, runs[1].Input, "staging", "topic")
	check.Equal(t, "instructions", runs[1].Instructions, runs[0].Instructions)
}

func TestNewThreadSeesWhatWasJustDecidedInAnother(t *testing.T) {
	env := newEnv(t, classic)
	c, other := env.Spawn(), env.Channel.Seed(nostr.Now()-100, "", "which database?")
	env.Channel.Seed(nostr.Now()-90, other.ID, "decided: Postgres")
	c.Exchange("", "say one")
	check.Matches(t, env.Model.LastPrompt().Input, `in another thread, replying to message `+string(other.ID)+`.*\n> decided: Postgres`)
	check.Lacks(t, env.Model.LastPrompt().Input, "left out")
	for i := range 34 {
		env.Channel.Seed(nostr.Now()-50+nostr.Timestamp(i), other.ID, fmt.Sprint("reply ", i))
	}
	c.Exchange("", "say two")
	check.Contains(t, env.Model.LastPrompt().Input, "> reply 33", "Some older messages are left out")
}

func TestStrangersFilesCannotOverflowTheModel(t *testing.T) {
	env := newEnv(t, classic)
	c := env.Spawn()
	root := nostr.ID(c.Exchange("", "say start").Tags.Value("e"))
	e := testenv.Message(env.Channel.ID, root, "logs")
	for _, name := range []string{"first.txt", "second.txt"} {
		e.Tags = append(e.Tags, putBlob(env, name, bytes.Repeat([]byte(name+"\n"), 23_000)).Tag())
	}
	env.Post(env.Channel.AddPerson("Stranger"), e)
	for i := range 3 {
		c.Exchange(root, fmt.Sprint("say ", i))
	}
	check.Contains(t, env.Model.WantRuns(4)[1].Input, "> first.txt", "the rest of this file is left out", `are left out: "second.txt"`)
	for _, r := range env.Hermes.Requests() {
		if len(r.Body) > 64<<10 {
			t.Errorf("a request to Hermes has %d bytes", len(r.Body))
		}
	}
}

func TestScreenshotIsStillThereOnTheNextTurnButNotAfterNew(t *testing.T) {
	for _, backend := range []string{"hermes", "provider"} {
		t.Run(backend, func(t *testing.T) {
			env := newEnv(t, classic)
			if backend == "provider" {
				env.UseProvider(testenv.Says("seen"))
			}
			shot := askWith(env, "say seen", putBlob(env, "shot.png", testenv.PNG(8)))
			env.Spawn().Handle(shot)
			images := env.Model.LastPrompt().Images
			c := env.Spawn()
			c.Exchange(shot.ID, "and the number in its corner?")
			check.Equal(t, "images", []any{len(images), env.Model.LastPrompt().Images}, []any{1, images})
			c.Exchange(shot.ID, "/new")
			c.Exchange(shot.ID, "and now?")
			check.Equal(t, "images after /new", len(env.Model.LastPrompt().Images), 0)
		})
	}
}
