package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

// basicCases must hold on the fake and on a real Hermes alike, so they look only at the relay and the model.
var basicCases = map[string]func(*testenv.Env){
	"text": func(env *testenv.Env) {
		check.Equal(env.T, "answer", env.Spawn().Exchange("", "say pong").Content, "pong")
	},
	"shell tool": func(env *testenv.Env) {
		check.Matches(env.T, env.Spawn().Exchange("", "run echo from-the-shell").Content, `^done: .*"output": ?"from-the-shell"`)
		check.Equal(env.T, "messages", len(env.Posts.Texts()), 1)
	},
	"memory holds the first turn exactly once": func(env *testenv.Env) {
		c, root := env.Spawn(), env.Channel.Ask("", "say noted")
		c.Handle(root)
		c.Exchange(root.ID, "second")
		c.Kill()
		env.Spawn().Exchange(root.ID, "third")
		prompts := env.Model.Prompts()
		for _, p := range prompts[len(prompts)-2:] {
			whole := fmt.Sprint(p.History, p.Input)
			check.Equal(env.T, "times the question is there", strings.Count(whole, "say noted"), 1)
			check.Equal(env.T, "times the answer is there", strings.Count(whole, "{assistant noted}"), 1)
		}
	},
	"cancel": func(env *testenv.Env) {
		c, e, before := env.Spawn(), env.Channel.Ask("", "hold"), len(env.Model.Prompts())
		p := c.Offer(e)
		check.Eventually(env.T, "the model", func() bool { return len(env.Model.Prompts()) > before })
		c.CancelPrompt(p)
		c.Exchange(e.ID, "say next")
		check.Equal(env.T, "said", env.Posts.Texts(), []string{"next"})
	},
	"provider error": func(env *testenv.Env) {
		env.Spawn().Handle(env.Channel.Ask("", "fail"))
		check.Contains(env.T, env.Posts.AwaitNotice("failure", 1).Content, "scripted provider failure")
		check.Equal(env.T, "messages", len(env.Posts.Texts()), 1)
	},
	"approval granted": func(env *testenv.Env) { decide(env, "✅", `"output": ?"removed"`) },
	"approval denied":  func(env *testenv.Env) { decide(env, "❌", `BLOCKED`) },
	"image in": func(env *testenv.Env) {
		env.Spawn().Handle(askWith(env, "say seen", putBlob(env, "shot.png", testenv.PNG(64))))
		prompts := env.Model.Prompts()
		check.Matches(env.T, fmt.Sprint(prompts[len(prompts)-1].Images), `^\[data:image/png;base64,\S+\]$`)
	},
	"file out": func(env *testenv.Env) {
		dir := shareFiles(env, map[string]string{"report.csv": "a,b\n"})
		answer := env.Spawn().Exchange("", "say Here it is.\nMEDIA:"+filepath.Join(dir, "report.csv"))
		check.Equal(env.T, "files", env.Posts.Attachments(answer), map[string]string{"report.csv": "a,b\n"})
	},
	"image out": func(env *testenv.Env) {
		dir := shareFiles(env, map[string]string{"plot.png": string(testenv.PNG(8))})
		answer := env.Spawn().Exchange("", "say Here it is.\nMEDIA:"+filepath.Join(dir, "plot.png"))
		check.Contains(env.T, env.Posts.Attachments(answer)["plot.png"], "IDAT")
	},
}

func decide(env *testenv.Env, emoji, result string) {
	target := filepath.Join(env.Dir, "target")
	check.NoError(env.T, os.Mkdir(target, 0o700))
	e := env.Channel.Ask("", "run rm -r "+target+" && echo removed")
	p := env.Spawn().Offer(e)
	request := env.Posts.AwaitNotice("approval", 1)
	check.Contains(env.T, request.Content, target)
	env.Post(env.Owner, testenv.Reaction(request, emoji))
	env.WantStopReason(p, "end_turn")
	check.Matches(env.T, env.Posts.Answer(e).Content, result)
	check.Equal(env.T, "tagged", taggedKeys(request), []nostr.PubKey{env.Owner.Public()})
	if env.Hermes == nil { // only a real Hermes executes anything
		_, err := os.Stat(target)
		check.Equal(env.T, "removed", err != nil, emoji == "✅")
	}
}

func TestMainJob(t *testing.T) {
	t.Parallel()
	for name, test := range basicCases {
		t.Run(name, func(t *testing.T) {
			onEach(t, func(_ *testing.T, env *testenv.Env, _ hermestest.Generation) { test(env) })
		})
	}
}
