// Package followups shows, through the binary, that what a turn leaves behind reports back.
package followups

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var (
	order     = regexp.MustCompile(`call (\w+) (\{.*\})`)
	sum       = regexp.MustCompile(`\b42\b`)
	processID = regexp.MustCompile(`proc_\w+`)
)

// script obeys a request that reads `call TOOL ARGUMENTS`, and answers "started". Asked about a process,
// it polls that and passes the result on, as it does a delegated task's.
// As a job or a sub-agent, it says the last line of its input.
func script(p hermestest.Prompt) hermestest.Reply {
	call := func(name string, args map[string]any) hermestest.Reply {
		return hermestest.Reply{Calls: []hermestest.Call{{Name: name, Args: args}}}
	}
	request := p.Input[max(0, strings.LastIndex(p.Input, "Request from")):]
	lastLine := p.Input[strings.LastIndexByte(p.Input, '\n')+1:]
	isJob, aboutProcess := strings.HasPrefix(p.Input, hermestest.JobPreamble), strings.HasPrefix(request, "Request from us") && processID.MatchString(request)
	switch ordered := order.FindStringSubmatch(request); {
	case isJob && lastLine == "fail":
		return hermestest.Reply{Status: 402}
	case aboutProcess && p.Round == 0:
		return call("process", map[string]any{"action": "poll", "session_id": processID.FindString(request)})
	case aboutProcess && strings.Contains(p.ToolResults[0], `"running"`):
		return hermestest.Say("[SILENT]")
	case aboutProcess:
		return hermestest.Say("outcome: " + p.ToolResults[0])
	case ordered != nil && p.Round == 0:
		var args map[string]any
		_ = json.Unmarshal([]byte(ordered[2]), &args) // the tool refuses what is missing
		return call(ordered[1], args)
	case strings.Contains(p.Input, "[ASYNC DELEGATION"), ordered != nil && strings.Contains(p.ToolResults[0], `"summary"`):
		return hermestest.Say("result: " + sum.FindString(p.Input+strings.Join(p.ToolResults, "")))
	case ordered != nil:
		return hermestest.Say("started")
	}
	return hermestest.Say(strings.TrimPrefix(lastLine, "> "))
}

func schedule(when, prompt string) string {
	return `call cronjob {"action":"create","name":"reminder","schedule":"` + when + `","prompt":"` + prompt + `"}`
}

func background(command string) string {
	return `call terminal {"command":"` + command + `","background":true,"notify_on_complete":true}`
}
