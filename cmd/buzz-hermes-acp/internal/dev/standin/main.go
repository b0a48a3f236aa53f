// Command standin runs a command with BUZZ_HERMES_URL and BUZZ_HERMES_API_KEY set to a scripted
// Hermes on loopback. That Hermes says "pong", and never answers a prompt that holds "wait".
package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"

	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: standin COMMAND [ARGUMENT...]")
		os.Exit(2)
	}
	hermes := hermestest.Start(hermestest.Options{Script: func(p hermestest.Prompt) hermestest.Reply {
		if strings.Contains(p.Input, "wait") {
			return hermestest.Reply{Wait: make(chan struct{})}
		}
		return hermestest.Say("pong")
	}})
	cmd := exec.Command(os.Args[1], os.Args[2:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), "BUZZ_HERMES_URL="+hermes.URL(), "BUZZ_HERMES_API_KEY="+hermes.Key())
	err := cmd.Run()
	hermes.Close()
	if err != nil {
		fmt.Fprintln(os.Stderr, "standin:", err)
		os.Exit(1)
	}
}
