package main

import (
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/record"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/store"
)

func manySkills(b *testenv.Program, count int) cost {
	env := saying(b, "")
	env.Vars["BUZZ_SKILLS_DIR"] = filepath.Join(env.Dir, "skills")
	for i := range count {
		env.WriteFile(fmt.Sprintf("skills/group-%d/skill-%d/SKILL.md", i%10, i), fmt.Sprintf("---\nname: skill-%d\ndescription: Does a thing.\n---\n%s", i, prose(4)))
	}
	return commandCost(env, "", "chat", "/skills")
}

func largeJob(b *testenv.Program, kb int) cost {
	env := saying(b, prose(kb))
	env.WriteFile("job/task.md", "Write a report.")
	return commandCost(env, "", "job", "job")
}

func withChannels(b *testenv.Program, count int) *testenv.Env {
	env := saying(b, "pong")
	for i := range count {
		env.Relay.AddChannel(relaytest.Channel{Name: fmt.Sprint("room-", i), Bots: []nostr.PubKey{env.Agent.Public()}})
	}
	return env
}

// withHermesConfig returns an environment whose Hermes has a config.yaml of about so many lines.
func withHermesConfig(b *testenv.Program, lines int) *testenv.Env {
	env := saying(b, "pong")
	var config strings.Builder
	config.WriteString("approvals:\n  mode: manual\nquick_commands:\n")
	for i := range lines / 4 {
		fmt.Fprintf(&config, "  # Checks host %d.\n  check%[1]d:\n    type: exec\n    command: \"uptime; echo %[1]d\"\n", i)
	}
	env.WriteFile(".hermes/config.yaml", config.String())
	env.WriteFile(".hermes/.env", fmt.Sprintf("API_SERVER_PORT=%s\nAPI_SERVER_KEY=%s\n", check.Must(url.Parse(env.Hermes.URL())).Port(), env.Hermes.Key()))
	return env
}

// initCost has init work out its changes and agree to none, since as root it would install a service on this machine.
func initCost(env *testenv.Env) cost {
	env.Vars["BUZZ_HERMES_LISTEN"] = testenv.DeadAddress(env.T)
	return commandCost(env, "", "init", "--no-input")
}

// longRecord returns a job that runs history with some flags, on a record of so many turns.
func longRecord(flags ...string) func(*testenv.Program, int) cost {
	return func(b *testenv.Program, turns int) cost {
		env := saying(b, "pong")
		env.Spawn().Exchange("", "create the state")
		entry := check.Must(record.Decode([]byte(env.MustRun("", "history", "--json").Stdout)))
		body := record.Encode(entry)
		fillState(env, func(tx *store.Tx) {
			for i := 1; i < turns; i++ {
				at := entry.Time.Add(time.Duration(i-turns) * time.Second)
				store.RecordsIn(tx).Put(store.Record{At: store.MillisOf(at), ID: fmt.Sprint(i), Body: body}, "")
			}
		})
		return commandCost(env, "", append([]string{"history"}, flags...)...)
	}
}

func manyJobsListed(b *testenv.Program, jobs int) cost {
	env := scripted(b, scheduleJobs)
	env.StartRelayMode()
	env.Posts.AwaitAnswer(env.Channel.Ask("", strings.Repeat("§", jobs)))
	awaitFollowed(env, jobs)
	return commandCost(env, "", "status")
}
