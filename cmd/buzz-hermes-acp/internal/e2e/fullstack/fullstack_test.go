package fullstack

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestEveryStepUnderTheRealHarness(t *testing.T) {
	if testenv.RealHarness() == "" {
		t.Skip("BUZZ_ACP_BIN does not name a buzz-acp binary")
	}
	s := newScenario(t)
	s.env.Vars["BUZZ_ACP_SYSTEM_PROMPT"] = testenv.Persona
	start := func(key *nostr.SecretKey, name, pool string) *testenv.Process {
		env := s.env.ForAgent(key, name)
		env.MustRun("", "profile")
		env.Vars["BUZZ_ACP_AGENTS"] = pool
		return env.StartRealHarness(1)
	}
	first := start(s.env.Agent, "Hermes", "10")
	start(s.second, "Second", "1")
	s.playSteps(func() {
		copies := children(first.Cmd.Process.Pid)
		if len(copies) != 10 {
			t.Fatalf("the harness has %d copies", len(copies))
		}
		for _, pid := range copies {
			process, err := os.FindProcess(pid)
			check.NoError(t, err)
			check.NoError(t, process.Kill())
		}
	})
	system := s.prompts[0].System
	if !strings.Contains(system, testenv.Persona) || strings.Contains(system, "buzz messages") || strings.Contains(system, "buzz mem") {
		t.Errorf("the model's instructions end with %q", system[max(0, len(system)-3000):])
	}
}

// children lists a process's children, from Linux's /proc.
func children(parent int) (pids []int) {
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range stats {
		text, _ := os.ReadFile(path)
		if fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:])); len(fields) > 1 && fields[1] == strconv.Itoa(parent) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}

func TestEveryStepInRelayModeOnRealProgramsIfGiven(t *testing.T) {
	s := newScenario(t)
	agent := s.env.ForAgent(s.env.Agent, "Hermes")
	first := agent.StartRelayMode()
	s.env.ForAgent(s.second, "Second").StartRelayMode()
	s.playSteps(func() {
		first.Kill()
		agent.Start("relay")
	})
}

// playSteps plays the scenario, and checks after each step that no request ran or was answered twice.
func (s *scenario) playSteps(kill func()) {
	for _, step := range []struct {
		name string
		play func() []nostr.Event
	}{
		{"a mention and a follow-up", s.followUp},
		{"a direct message", s.directMessage},
		{"a message during a turn", s.steer},
		{"an approval and a denial", s.approvals},
		{"/stop", s.stop},
		{"a deletion", s.deletion},
		{"silence", s.silence},
		{"Hermes away", s.hermesAway},
		{"an image in and a file out", s.filesBothWays},
		{"a kill in mid-turn", func() []nostr.Event { return s.killInMidTurn(kill) }},
		{"two agents talking", s.twoAgents},
	} {
		start := time.Now()
		for _, request := range step.play() {
			if runs, answers := len(s.promptsFor(request.ID)), len(s.postsTagged(request.Channel(), "trigger", string(request.ID))); runs != 1 || answers != 1 {
				s.env.T.Errorf("%q: %d runs and %d answers", request.Content, runs, answers)
			}
		}
		s.env.T.Logf("%s: %s", step.name, time.Since(start).Round(100*time.Millisecond))
	}
	s.wantHistory()
	if log := s.env.Log.String(); strings.Contains(log, s.env.Agent.Nsec()) || strings.Contains(log, s.env.Vars["BUZZ_HERMES_API_KEY"]) {
		s.env.T.Errorf("a key is in the log")
	}
}

func (s *scenario) followUp() []nostr.Event {
	root := s.ask("", "say pong")
	answer := s.wantAnswer(root, "pong")
	again := s.ask(root.ID, "say <again> & \u2028 again")
	second := s.wantAnswer(again, "<again> &")
	if want := (nostr.Thread{Root: root.ID, Parent: root.ID}); answer.Thread() != want || second.Thread() != want || !answer.Tags.Has("p", string(s.env.Owner.Public())) {
		s.env.T.Errorf("the answers are tagged %v and %v", answer.Tags, second.Tags)
	}
	if p := s.promptsFor(again.ID)[0]; strings.Count(fmt.Sprint(p.History, p.Input), "say pong") != 1 {
		s.env.T.Errorf("the second turn has %v and %q", p.History, p.Input)
	}
	return []nostr.Event{root, again}
}

func (s *scenario) directMessage() []nostr.Event {
	dm, err := relaytest.OpenDM(s.env.T.Context(), s.owner.Client, s.env.Owner, s.env.Agent.Public())
	check.NoError(s.env.T, err)
	question := s.owner.Publish(testenv.Message(dm, "", "please say hello", s.env.Agent.Public()))
	if answer := s.wantAnswer(question, "hello"); answer.Thread().Root != "" {
		s.env.T.Errorf("the answer is tagged %v", answer.Tags)
	}
	return []nostr.Event{question}
}

// startLongRun asks for a command and waits until its run is on record.
func (s *scenario) startLongRun(command string) nostr.Event {
	request := s.ask("", "run "+command)
	check.Eventually(s.env.T, "the run", func() bool {
		// A short command may be over before status has seen it.
		return len(s.promptsFor(request.ID)) > 0 && strings.Contains(s.env.Run("", "status").Stdout, "Running run_") ||
			len(s.postsTagged(s.env.Channel.ID, "trigger", string(request.ID))) > 0
	})
	return request
}

func (s *scenario) steer() []nostr.Event {
	long := s.startLongRun("sleep 3")
	also := s.ask(long.ID, "say also")
	first, second := s.wantAnswer(long, "finished sleep 3"), s.wantAnswer(also, "also")
	check.Equal(s.env.T, "one answer covers both messages", first.ID, second.ID)
	return []nostr.Event{long, also}
}

func (s *scenario) approvals() (requests []nostr.Event) {
	for _, name := range []string{"granted", "denied"} {
		exists := s.makeTarget(name)
		request := s.ask("", "run rm -rf ./"+name)
		var ask nostr.Event
		check.Eventually(s.env.T, "the request for approval", func() bool {
			for _, ask = range s.postsTagged(s.env.Channel.ID, "notice", "approval") {
				if ask.Thread().Root == request.ID {
					return true
				}
			}
			return false
		})
		if !exists() {
			s.env.T.Errorf("the command ran before anyone answered")
		}
		if name == "granted" {
			s.owner.Publish(testenv.Reaction(ask, "✅"))
		} else {
			_, code, _ := strings.Cut(ask.Content, "`deny ")
			s.ask(request.ID, "deny "+strings.Trim(code, "`."))
		}
		s.wantAnswer(request, "finished")
		if exists() != (name == "denied") {
			s.env.T.Errorf("the %s command: its target exists: %t", name, exists())
		}
		requests = append(requests, request)
	}
	return requests
}

func (s *scenario) stop() []nostr.Event {
	long := s.startLongRun("sleep 100")
	stop := s.ask(long.ID, "/stop")
	s.wantAnswer(stop, "Stopped")
	next := s.ask(long.ID, "say ready")
	s.wantAnswer(next, "ready")
	if len(s.promptsFor(stop.ID)) != 0 || len(s.promptsFor(long.ID)) != 1 || len(s.postsTagged(s.env.Channel.ID, "trigger", string(long.ID))) != 0 {
		s.env.T.Errorf("/stop reached the model, or the stopped request ran again or was answered")
	}
	return []nostr.Event{next}
}

// deletion has a moderator delete a request while it runs.
func (s *scenario) deletion() []nostr.Event {
	root := s.owner.Publish(testenv.Message(s.env.Channel.ID, "", "a thread"))
	running := s.ask(root.ID, "run sleep 100")
	check.Eventually(s.env.T, "the run", func() bool { return len(s.promptsFor(running.ID)) > 0 })
	s.remove(nostr.KindGroupDelete, running)
	check.Eventually(s.env.T, "the stop", func() bool { return !strings.Contains(s.env.Run("", "status").Stdout, "Running run_") })
	next := s.ask(root.ID, "say after the deletion")
	s.wantAnswer(next, "after the deletion")
	check.Equal(s.env.T, "posts in the thread", len(s.postsTagged(s.env.Channel.ID, "e", string(root.ID))), 1)
	return []nostr.Event{next}
}

// silence is asked in a channel where nothing else is said, since some harnesses post the streamed
// text of an agent that has not spoken there.
func (s *scenario) silence() []nostr.Event {
	dm, err := relaytest.OpenDM(s.env.T.Context(), s.owner.Client, s.env.Owner, s.second.Public())
	check.NoError(s.env.T, err)
	quiet := s.owner.Publish(testenv.Message(dm, "", "please say [SILENT]", s.second.Public()))
	check.Eventually(s.env.T, "the silent turn", func() bool { return len(s.promptsFor(quiet.ID)) > 0 })
	s.awaitIdle()
	next := s.owner.Publish(testenv.Message(dm, "", "please say something", s.second.Public()))
	s.wantAnswer(next, "something")
	check.Equal(s.env.T, "posts", len(s.owner.Query(s.postsIn(dm))), 1)
	return []nostr.Event{next}
}

// hermesAway asks twice while Hermes is down, and deletes a third request meanwhile.
func (s *scenario) hermesAway() []nostr.Event {
	s.stopHermes()
	check.Eventually(s.env.T, "Hermes to exit", func() bool { return s.env.Run("", "chat", "please say hello").Code != 0 })
	first, deleted, second := s.ask("", "say first"), s.ask("", "run touch never"), s.ask("", "say second")
	s.owner.AwaitTagged(s.postsIn(s.env.Channel.ID), "notice", "waiting")
	s.remove(nostr.KindDelete, deleted)
	s.startHermes()
	s.wantAnswer(first, "first")
	s.wantAnswer(second, "second")
	s.awaitIdle()
	check.Equal(s.env.T, "runs of the deleted request", len(s.promptsFor(deleted.ID)), 0)
	check.Eventually(s.env.T, "the status messages to go", func() bool { return len(s.postsTagged(s.env.Channel.ID, "notice", "waiting")) == 0 })
	return []nostr.Event{first, second}
}

func (s *scenario) filesBothWays() []nostr.Event {
	blob, err := s.owner.Client.Media.Upload(s.env.T.Context(), "screen.png", testenv.PNG(64))
	check.NoError(s.env.T, err)
	const table = "disk,free\nsda,42\n"
	check.NoError(s.env.T, os.WriteFile(filepath.Join(s.files, "disks.csv"), []byte(table), 0o600))
	message := testenv.Message(s.env.Channel.ID, "", "@Hermes say MEDIA:"+filepath.Join(s.files, "disks.csv")+"\n![image]("+blob.URL+")", s.env.Agent.Public())
	message.Tags = append(message.Tags, blob.Tag())
	request := s.owner.Publish(message)
	answer := s.wantAnswer(request, "disks.csv")
	attached := s.owner.Client.Media.Attachments(&answer)
	if len(attached) != 1 || attached[0].Name != "disks.csv" || len(s.promptsFor(request.ID)[0].Images) != 1 {
		s.env.T.Fatalf("attached: %v; images in: %d", attached, len(s.promptsFor(request.ID)[0].Images))
	}
	if data, err := s.owner.Client.Media.Download(s.env.T.Context(), attached[0], 1<<20); string(data) != table {
		s.env.T.Errorf("the file holds %q: %v", data, err)
	}
	return []nostr.Event{request}
}

func (s *scenario) killInMidTurn(kill func()) []nostr.Event {
	long := s.startLongRun("sleep 4")
	kill()
	s.wantAnswer(long, "finished sleep 4")
	after := s.ask(long.ID, "say alive")
	s.wantAnswer(after, "alive")
	return []nostr.Event{long, after}
}

func (s *scenario) twoAgents() []nostr.Event {
	start := s.ask("", "hand over to Second")
	s.owner.AwaitTagged(s.postsIn(s.env.Channel.ID), "notice", "hops")
	// An agent hears a channel in order, so once each has answered a later message, it has also heard the notice.
	for _, agent := range []*nostr.SecretKey{s.env.Agent, s.second} {
		s.wantAnswer(s.owner.Publish(testenv.Message(s.env.Channel.ID, "", "please say here", agent.Public())), "here")
	}
	s.awaitIdle()
	// One turn for the person and two hops for each agent, and then one notice.
	if events := s.postsTagged(s.env.Channel.ID, "e", string(start.ID)); len(events) != 6 {
		s.env.T.Errorf("the thread has %d messages: %v", len(events), events)
	}
	return []nostr.Event{start}
}
