package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

var folderInInstructions = regexp.MustCompile(`save it under (\S+)`)

// script is the stand-in's model. Its minute lasts two seconds.
func script(p hermestest.Prompt) hermestest.Reply {
	switch request := p.Input[max(0, strings.LastIndex(p.Input, "Request from")):]; {
	case strings.HasPrefix(p.Input, hermestest.JobPreamble):
		return hermestest.Say("⏰ Time to call Dana.")
	case strings.Contains(request, "remind me") && p.Round == 0:
		job := map[string]any{"action": "create", "schedule": time.Now().Add(2 * time.Second).Format(time.RFC3339), "prompt": "Remind the user to call Dana."}
		return hermestest.Reply{Calls: []hermestest.Call{{Name: "cronjob", Args: job}}}
	case strings.Contains(request, "remind me"):
		return hermestest.Say("I will remind you here.")
	case strings.Contains(request, "as a file"):
		return drawChart(p.System)
	case len(p.History) > 0:
		return hermestest.Say("You asked me to run `echo pong`.")
	case p.Round == 0:
		return hermestest.Shell("echo pong")
	default:
		return hermestest.Say("It printed `pong`.")
	}
}

// drawChart saves a picture where the instructions say, as a model's tools would.
func drawChart(instructions string) hermestest.Reply {
	folder := folderInInstructions.FindStringSubmatch(instructions)
	if folder == nil {
		return hermestest.Say("I was not told where to save files.")
	}
	path := filepath.Join(folder[1], "chart.png")
	if err := os.WriteFile(path, testenv.PNG(64), 0o600); err != nil {
		return hermestest.Say(err.Error())
	}
	return hermestest.Say("Here they are.\nMEDIA:" + path)
}
