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
)

// turnTimeout leaves time for the model of a real Hermes.
const turnTimeout = 5 * time.Minute

func script(p hermestest.Prompt) hermestest.Reply {
	switch {
	case len(p.History) > 0:
		return hermestest.Say("You asked me to run `echo pong`.")
	case p.Round == 0:
		return hermestest.Shell("echo pong")
	default:
		return hermestest.Say("It printed `pong`.")
	}
}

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
	fmt.Println("\nEach mention went to a new process, twice over, as the harness's retries do. Each was answered once.")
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
		check.NoError(env.T, e.Verify())
		show("Hermes", true, fmt.Sprintf("%s\n(kind %d, id %.12s…, signature verified)", e.Content, e.Kind, e.ID))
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
