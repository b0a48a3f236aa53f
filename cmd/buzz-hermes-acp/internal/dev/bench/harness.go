package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// underHarness compares us with `hermes acp`, each under the real buzz-acp, with one configuration of Hermes.
func underHarness(b *testenv.Program) {
	const figure = "Against `hermes acp` under the harness"
	url, cli, harnessBin := realRelayURL(), buzzCLI(), os.Getenv("BUZZ_ACP_BIN")
	if url == "" || cli == "" || harnessBin == "" {
		notMeasured(figure, "it needs `BUZZ_ACP_BIN`, "+realRelayNeeds)
		return
	}
	model := &ticketModel{rounds: map[ticket][]round{}}
	ours, peer := newSide(b, url, model), newSide(b, url, model)
	hermes := testenv.StartRealHermes(b, hermestest.RealOptions{Script: func(p hermestest.Prompt) hermestest.Reply {
		reply := model.script(p)
		// The harness posts nothing, so the peer's model has to.
		if p.Round == 0 && strings.Contains(p.Input, string(peer.channel)) {
			send := fmt.Sprintf("%s messages send --channel %s --content '%s'", cli, peer.channel, strings.Join(reply.Text, ""))
			reply.Text, reply.Calls = nil, hermestest.Shell(send).Calls
		}
		return reply
	}})
	ours.env.UseRealHermes(hermes)
	startHarness(ours.env, harnessBin, ours.env.Bin)
	for _, variable := range hermes.Env() {
		name, value, _ := strings.Cut(variable, "=")
		peer.env.Vars[name] = value
	}
	startHarness(peer.env, harnessBin, os.Getenv("HERMES_BIN"))

	costs := singleAnswers(modelDelay+2*settleTime, ours, peer) // the peer's model is called again after it has posted
	compare("Mention to answer, with a model that takes 1 s, against `hermes acp` under the harness", "ms", 1000*costs[0].seconds, 1000*costs[1].seconds, 0)
	compare("Sent to the model for that answer", "KB", costs[0].kilobytes, costs[1].kilobytes, 0)
	row("Model calls for that answer", fmt.Sprint(costs[0].calls), fmt.Sprint(costs[1].calls), "", "1", yes(costs[0].calls == 1))
}

// startHarness has buzz-acp run `AGENT acp`, and returns once it hears its channel.
func startHarness(env *testenv.Env, harnessBin, agent string) {
	env.Vars["BUZZ_ACP_AGENT_COMMAND"], env.Vars["BUZZ_ACP_AGENT_ARGS"] = agent, "acp"
	cmd := exec.Command(harnessBin)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = env.Dir, env.Command().Env, env.Log, env.Log
	process := env.StartCommand(cmd)
	env.T.Cleanup(func() { // a killed harness would leave its agent running
		_ = cmd.Process.Signal(syscall.SIGTERM)
		process.Wait()
	})
	env.Log.Await(env.T, "subscribed to channel")
}
