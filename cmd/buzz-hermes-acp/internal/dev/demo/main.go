// Command demo plays buzz-acp against the real binary, and shows the thread that results.
package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/wait"
)

// turnTimeout leaves time for the model of a real Hermes.
const turnTimeout = 5 * time.Minute

func main() { testenv.Main(&testenv.Program{Body: run}) }

func run(p *testenv.Program) {
	env := testenv.New(p, testenv.Options{Hermes: hermestest.Options{Script: script}})
	passedOn := []string{"BUZZ_HERMES_API_KEY_FILE", "BUZZ_HERMES_ALLOW_PLAINTEXT", "BUZZ_HERMES_MODEL"}
	if os.Getenv("BUZZ_HERMES_URL") == "" {
		fmt.Println("The binary is real. The harness, the relay and Hermes are stand-ins on loopback;\nset BUZZ_HERMES_URL and BUZZ_HERMES_API_KEY to use your Hermes.")
	} else {
		passedOn = append(passedOn, "BUZZ_HERMES_URL", "BUZZ_HERMES_API_KEY")
		fmt.Println("The binary and Hermes are real. The harness and the relay are stand-ins on loopback.")
	}
	for _, name := range passedOn {
		env.Vars[name] = os.Getenv(name)
	}
	fmt.Println("\n#ops")
	root := ask(env, "", "@Hermes run `echo pong` and tell me what it prints.")
	ask(env, root, "@Hermes what did I just ask you?")
	env.Vars["BUZZ_HERMES_FILES_DIR"] = p.TempDir()
	ask(env, "", "@Hermes send me the first five square numbers, as a file.")
	if posts := env.Posts.Messages(); len(env.Posts.Attachments(posts[len(posts)-1])) == 0 {
		p.Fatalf("no file came back")
	}
	awaitReminder(env, ask(env, "", "@Hermes remind me in a minute to call Dana."))
	fmt.Println("\nEach mention went to a new process, twice over, as the harness's retries do. Each was answered once.")
	fmt.Println("The reminder was posted by yet another process, since the one that took the request had been killed.")
}

// awaitReminder starts a process, and prints the result of a job when that arrives in a thread.
func awaitReminder(env *testenv.Env, root nostr.ID) {
	ctx, cancel := context.WithTimeout(env.T.Context(), turnTimeout)
	defer cancel()
	env.Spawn()
	inThread := env.Posts.Filter()
	inThread.Refs = []nostr.ID{root}
	for wait.For(ctx, 100*time.Millisecond) {
		for _, e := range env.Relay.Events(inThread) {
			if e.Tags.Value("follow-up") != "" {
				showPost(env, e)
				return
			}
		}
	}
	env.T.Fatalf("no reminder arrived")
}

func showPost(env *testenv.Env, e nostr.Event) {
	check.NoError(env.T, e.Verify())
	show("Hermes", true, fmt.Sprintf("%s\n(kind %d, id %.12s…, signature verified)", e.Content, e.Kind, e.ID))
}

// ask posts a mention, offers it to two processes, and prints what the agent posted.
func ask(env *testenv.Env, root nostr.ID, text string) nostr.ID {
	ctx, cancel := context.WithTimeout(env.T.Context(), turnTimeout)
	defer cancel()
	before := len(env.Posts.Messages())
	mention := env.Channel.Ask(root, text)
	show("Owner", root != "", text)
	for range 2 {
		agent := env.Spawn()
		_, err := agent.Offer(mention).StopReason(ctx)
		check.NoError(env.T, err)
		agent.Kill()
	}
	answers := 0
	for _, e := range env.Posts.Messages()[before:] {
		if e.Tags.Value("follow-up") == "" {
			showPost(env, e)
		}
		if e.Tags.Has("trigger", string(mention.ID)) && e.Tags.Value("notice") == "" {
			answers++
		}
	}
	if answers != 1 {
		env.T.Fatalf("the mention has %d answers", answers)
	}
	return mention.ID
}

func show(author string, inThread bool, text string) {
	indent := "  "
	if inThread {
		indent = "    "
	}
	fmt.Printf("%s%-7s %s\n", indent, author+":", strings.ReplaceAll(terminal.Safe(text), "\n", "\n"+indent+"        "))
}
