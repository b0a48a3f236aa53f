package main

import (
	"fmt"
	"strings"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

const (
	fleetSize = 20
	// idleAfter is how long the agents have had nothing to do when they count as idle.
	idleAfter = 2 * time.Second
)

// manyAgents compares the resident memory of one process that runs all agents with that of a process for each.
func (b *bench) manyAgents() {
	idle, used := b.fleetMemory(true)
	idleApart, usedApart := b.fleetMemory(false)
	report := func(figure string, one, apart float64) {
		row(figure, fmt.Sprintf("%.1f MiB", one), fmt.Sprintf("%.1f MiB", apart), fmt.Sprintf("%.1f×", apart/one), "under 60 MiB", yes(one < 60))
	}
	report("20 agents, idle and connected: `relay --all`, and 20 processes", idle, idleApart)
	report("The same, idle again after each has answered a mention", used, usedApart)
}

func (b *bench) fleetMemory(oneProcess bool) (idle, used float64) {
	defer b.RunCleanups()
	env := b.newEnv(pong, relaytest.Options{})
	env.UseOwnerKey()
	installation := settings.Installation{EnvFile: env.WriteFile("agents/env", "")}
	var keys []nostr.PubKey
	var processes []*testenv.Process
	for i := range fleetSize {
		name, key := settings.AgentName(fmt.Sprint("agent", i)), nostr.GenerateKey()
		mustSucceed(settings.Save(installation.File(name), settings.Values{
			settings.PrivateKey: key.Nsec(), settings.Handle: string(name), settings.RelayURL: env.Relay.URL(), settings.Owner: env.Owner.Public().Npub(),
		}))
		env.Relay.AddBot(env.Channel.ID, key.Public())
		keys = append(keys, key.Public())
	}
	if oneProcess {
		processes = append(processes, env.Start("relay", "--env-file", installation.EnvFile, "--all"))
	} else {
		for _, name := range installation.Named() {
			processes = append(processes, env.Start("relay", "--env-file", installation.EnvFile, "--agent", string(name)))
		}
	}
	resident := func() (sum float64) {
		time.Sleep(idleAfter)
		for _, p := range processes {
			sum += check.Must(testenv.Memory(p.Cmd.Process.Pid, "VmRSS"))
		}
		return sum
	}
	check.Eventually(b, "every agent to connect and to publish its record", func() bool {
		records := env.Relay.Events(nostr.Filter{Kinds: []nostr.Kind{nostr.KindAgentRecord}})
		return len(records) == fleetSize && strings.Count(env.Log.String(), "INF connected") == fleetSize
	})
	idle = resident()
	for _, key := range keys {
		env.Posts.Author = key
		env.Posts.AwaitAnswer(env.Channel.Say(env.Owner, "", "ping", key))
	}
	return idle, resident()
}
