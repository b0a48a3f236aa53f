// Command demo plays buzz-acp against the real binary, and shows the thread that results.
package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

type yourHermes struct{}

func (yourHermes) URL() string { return os.Getenv("BUZZ_HERMES_URL") }
func (yourHermes) Key() string { return os.Getenv("BUZZ_HERMES_API_KEY") }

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

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp("", "buzz-hermes-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	bin, err := rig.Binary(dir)
	if err != nil {
		return err
	}
	var hermes rig.Hermes = yourHermes{}
	if hermes.URL() == "" {
		fake := hermestest.Start(hermestest.Options{Script: script})
		defer fake.Close()
		hermes = fake
		fmt.Println("The binary is real. The harness, the relay and Hermes are stand-ins on loopback;\nset BUZZ_HERMES_URL and BUZZ_HERMES_API_KEY to use your Hermes.")
	} else {
		fmt.Println("The binary and Hermes are real. The harness and the relay are stand-ins on loopback.")
	}
	scene, err := rig.New(bin, dir, hermes, relaytest.Options{})
	if err != nil {
		return err
	}
	defer scene.Relay.Close()
	for _, name := range []string{"BUZZ_HERMES_API_KEY_FILE", "BUZZ_HERMES_ALLOW_PLAINTEXT", "BUZZ_HERMES_MODEL"} {
		scene.Env[name] = os.Getenv(name)
	}
	fmt.Println("\n#ops")
	root, err := ask(ctx, scene, "", "@Hermes run `echo pong` and tell me what it prints.")
	if err == nil {
		_, err = ask(ctx, scene, root, "@Hermes what did I just ask you?")
	}
	if err == nil {
		fmt.Println("\nEach mention went to a new process, twice over, as the harness's retries do. Each was answered once.")
	}
	return err
}

// ask posts a mention, offers it to two processes, and prints what the agent posted.
func ask(ctx context.Context, scene *rig.Scene, root nostr.ID, text string) (nostr.ID, error) {
	before := len(scene.Relay.Events(scene.Said()))
	mention, err := scene.Mention(root, text)
	if err != nil {
		return "", err
	}
	show("Owner", root != "", text)
	for range 2 {
		cmd := scene.Command()
		cmd.Stderr = os.Stderr
		agent, err := rig.Harness(ctx, cmd)
		if err != nil {
			return "", err
		}
		_, err = agent.Offer(mention).StopReason(ctx)
		if agent.Kill(); err != nil {
			return "", err
		}
	}
	answers := 0
	for _, e := range scene.Relay.Events(scene.Said())[before:] {
		if err := e.Verify(); err != nil {
			return "", err
		}
		show("Hermes", true, fmt.Sprintf("%s\n(kind %d, id %.12s…, signature verified)", e.Content, e.Kind, e.ID))
		if e.Tags.Has("trigger", string(mention.ID)) && !buzz.IsNotice(&e) {
			answers++
		}
	}
	if answers != 1 {
		return "", fmt.Errorf("the mention has %d answers", answers)
	}
	return mention.ID, nil
}

func show(author string, inThread bool, text string) {
	indent := "  "
	if inThread {
		indent = "    "
	}
	fmt.Printf("%s%-7s %s\n", indent, author+":", strings.ReplaceAll(terminal.Safe(text), "\n", "\n"+indent+"        "))
}
