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
func manyAgents(b *testenv.Program) {
	idle, used := fleetMemory(b, true)
	idleApart, usedApart := fleetMemory(b, false)
	report := func(figure string, one, apart float64) {
		row(figure, fmt.Sprintf("%.1f MiB", one), fmt.Sprintf("%.1f MiB", apart), fmt.Sprintf("%.1f×", apart/one), "under 60 MiB", yes(one < 60))
	}
	report("20 agents, idle and connected: `relay --all`, and 20 processes", idle, idleApart)
	report("The same, idle again after each has answered a mention", used, usedApart)
}

// fleet is an installation with several agents, which are all in one channel.
type fleet struct {
	*testenv.Env
	installation settings.Installation
	keys         []nostr.PubKey
}

func newFleet(b *testenv.Program, size int) *fleet {
	f := &fleet{Env: newEnv(b, pong, relaytest.Options{})}
	f.UseOwnerKey()
	f.installation.EnvFile = f.WriteFile("agents/env", "")
	for i := range size {
		name, key := settings.AgentName(fmt.Sprint("agent", i)), nostr.GenerateKey()
		mustSucceed(settings.Save(f.installation.File(name), settings.Values{
			settings.PrivateKey: key.Nsec(), settings.Handle: string(name), settings.RelayURL: f.Relay.URL(), settings.Owner: f.Owner.Public().Npub(),
		}))
		f.Relay.AddBot(f.Channel.ID, key.Public())
		f.keys = append(f.keys, key.Public())
	}
	return f
}

func (f *fleet) startRelay(flags ...string) *testenv.Process {
	return f.Start(append([]string{"relay", "--env-file", f.installation.EnvFile}, flags...)...)
}

func (f *fleet) awaitConnected() {
	check.Eventually(f.T, "every agent to connect and to publish its record", func() bool {
		records := f.Relay.Events(nostr.Filter{Kinds: []nostr.Kind{nostr.KindAgentRecord}})
		return len(records) == len(f.keys) && strings.Count(f.Log.String(), "INF connected") == len(f.keys)
	})
}

func (f *fleet) askEach() {
	for _, key := range f.keys {
		f.Posts.Author = key
		f.Posts.AwaitAnswer(f.Channel.Say(f.Owner, "", "ping", key))
	}
}

func fleetMemory(b *testenv.Program, oneProcess bool) (idle, used float64) {
	defer b.RunCleanups()
	f := newFleet(b, fleetSize)
	var processes []*testenv.Process
	if oneProcess {
		processes = append(processes, f.startRelay("--all"))
	} else {
		for _, name := range f.installation.Named() {
			processes = append(processes, f.startRelay("--agent", string(name)))
		}
	}
	resident := func() (sum float64) {
		time.Sleep(idleAfter)
		for _, p := range processes {
			sum += check.Must(testenv.Memory(p.Cmd.Process.Pid, "VmRSS"))
		}
		return sum
	}
	f.awaitConnected()
	idle = resident()
	f.askEach()
	return idle, resident()
}

func fleetAnswers(b *testenv.Program, agents int) cost {
	f := newFleet(b, agents)
	return costOf(f.startRelay("--all").Cmd.Process.Pid, func() {
		f.awaitConnected()
		f.askEach()
	})
}
