//go:build e2e

package followups

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// team is an agent and its owner on a relay, which is real if BUZZ_TEST_RELAY_URL is set.
type team struct {
	*testenv.Env
	owner *testenv.OwnerClient
}

// setup is how the agent runs. Through serve, it does not look at Hermes's processes by itself.
type setup struct{ underHarness, throughServe bool }

func newTeam(t *testing.T, hermes *hermestest.Real, how setup) team {
	env := testenv.New(t, testenv.Options{})
	env.UseRealHermes(hermes)
	owner := env.PreferRealRelay()
	env.Channel.ID = owner.AddChannel("ops")
	if how.throughServe {
		host := *env
		host.Vars = maps.Clone(env.Vars)
		host.ClearSettings()
		const token = "a-token-for-the-files-of-this-test"
		host.Vars["BUZZ_HERMES_FILES_TOKEN"], env.Vars["BUZZ_HERMES_FILES_TOKEN"] = token, token
		env.Vars["BUZZ_HERMES_SERVE_URL"] = "http://" + host.Listen("serve").Address
	}
	if how.underHarness {
		env.Vars["BUZZ_ACP_AGENTS"] = "3"
		env.StartRealHarness(1)
	} else {
		env.StartRelayMode()
	}
	return team{env, owner}
}

// ask returns a message, once it has its answer.
func (m team) ask(channel nostr.ChannelID, root nostr.ID, text string) (request, answer nostr.Event) {
	request = m.owner.Publish(testenv.Message(channel, root, text, m.Agent.Public()))
	return request, m.owner.AwaitAnswer(request)
}

func (m team) posts(channel nostr.ChannelID) nostr.Filter {
	return nostr.Filter{Kinds: nostr.MessageKinds(), Authors: []nostr.PubKey{m.Agent.Public()}, Channels: []nostr.ChannelID{channel}}
}

// saying returns the agent's messages that hold some text, once there is one.
func (m team) saying(channel nostr.ChannelID, text string) (found []nostr.Event) {
	m.T.Helper()
	check.Eventually(m.T, "a message with "+text, func() bool {
		found = slices.DeleteFunc(m.owner.Query(m.posts(channel)), func(e nostr.Event) bool {
			return !strings.Contains(e.Content, text)
		})
		return len(found) > 0
	})
	return found
}

func TestRemindersAndBuildsReportBackOnRealHermes(t *testing.T) {
	hermes := testenv.StartRealHermes(t, hermestest.RealOptions{Script: script})
	setups := map[string]setup{"relay": {}}
	if testenv.RealHarness() != "" {
		setups["harness"] = setup{underHarness: true}
	}
	for name, how := range setups {
		t.Run(name, func(t *testing.T) {
			m := newTeam(t, hermes, how)
			ops := m.Channel.ID
			dm, err := relaytest.OpenDM(t.Context(), m.owner.Client, m.Owner, m.Agent.Public())
			check.NoError(t, err)
			now := func() string { return time.Now().Format(time.RFC3339) }
			reminder, _ := m.ask(ops, "", schedule(now(), "Call Dana."))
			failing, _ := m.ask(ops, "", schedule(now(), "fail"))
			m.ask(dm, "", schedule(now(), "Call Lee."))
			daily, _ := m.ask(ops, "", schedule("0 9 * * *", "Backups are fine."))
			// The gateway would take up to a minute to look for jobs that are due.
			tick := exec.Command(os.Getenv("HERMES_BIN"), "cron", "tick")
			tick.Env = hermes.Env()
			check.NoError(t, tick.Start())

			flag := filepath.Join(t.TempDir(), "go")
			build, _ := m.ask(ops, "", background("until [ -e "+flag+" ]; do sleep 0.1; done; echo built $((6*7))"))
			_, jobs := m.ask(ops, build.ID, "/jobs")
			check.Contains(t, jobs.Content, "Background process", "proc_")
			check.NoError(t, tick.Wait())
			check.NoError(t, os.WriteFile(flag, nil, 0o600))
			ended := time.Now()
			outcome := m.saying(ops, "built 42")
			t.Logf("the build's outcome came %s after its end", time.Since(ended).Round(100*time.Millisecond))

			for root, text := range map[nostr.ID]string{reminder.ID: "Call Dana.", failing.ID: "⚠️ The scheduled job", build.ID: "built 42"} {
				posts := m.saying(ops, text)
				check.Equal(t, "posts with "+text, len(posts), 1)
				check.Equal(t, "their thread", posts[0].Thread().Root, root)
				t.Log(posts[0].Content)
			}
			check.Equal(t, "the asker is notified", outcome[0].Tags.Has("p", string(m.Owner.Public())), true)
			check.Equal(t, "reminders in the direct message", len(m.saying(dm, "Call Lee.")), 1)
			prompts := m.Model.Prompts()
			checkIn := func(p hermestest.Prompt) bool { return strings.Contains(p.Input, "may have ended") }
			check.Equal(t, "the model was asked to look at a process that we can see", slices.ContainsFunc(prompts, checkIn), false)

			m.ask(ops, reminder.ID, "who?")
			check.Contains(t, m.Model.LastPrompt().Input, "> Call Dana.")
			_, cancelled := m.ask(ops, daily.ID, "/jobs cancel")
			check.Contains(t, cancelled.Content, "Cancelled the scheduled job")
			check.Eventually(t, "nothing to be left", func() bool { return !strings.Contains(m.MustRun("", "status").Stdout, "Follow-up, for") })
		})
	}
	t.Run("through serve", func(t *testing.T) {
		m := newTeam(t, hermes, setup{throughServe: true})
		m.ask(m.Channel.ID, "", background("sleep 4; echo built $((6*7))"))
		m.saying(m.Channel.ID, "built 42")
		check.Contains(t, m.Model.LastPrompt().Input, "has ended. Poll it")
	})
	// Hermes 0.19 runs the task within the turn, and later ones after it.
	t.Run("a delegation", func(t *testing.T) {
		m := newTeam(t, hermes, setup{})
		m.ask(m.Channel.ID, "", `call delegate_task {"goal":"the sum is 42"}`)
		t.Logf("posted as the follow-up %q", m.saying(m.Channel.ID, "result: 42")[0].Tags.Value("follow-up"))
		check.Eventually(t, "nothing to be left", func() bool { return !strings.Contains(m.MustRun("", "status").Stdout, "Follow-up, for") })
		check.Equal(t, "posts with the result", len(m.saying(m.Channel.ID, "result: 42")), 1)
	})
}
