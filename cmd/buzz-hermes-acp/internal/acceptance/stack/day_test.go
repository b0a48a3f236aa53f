package stack

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestADayUnderTheRealHarness(t *testing.T) {
	harness := os.Getenv("BUZZ_ACP_BIN")
	if harness == "" {
		t.Skip("BUZZ_ACP_BIN does not name a buzz-acp binary")
	}
	w := newWorld(t)
	w.Env["BUZZ_ACP_AGENT_COMMAND"], w.Env["BUZZ_ACP_SYSTEM_PROMPT"] = w.Bin, rig.Persona
	var first *rig.Process
	for i, agent := range []struct {
		key        *nostr.SecretKey
		name, pool string
	}{{w.Agent, "Hermes", "10"}, {w.second, "Second", "1"}} {
		w.Must(w.command(agent.key, agent.name, w.Bin, "profile").Run())
		w.Env["BUZZ_ACP_AGENTS"] = agent.pool
		if p := w.Launch(w.command(agent.key, agent.name, harness)); i == 0 {
			first = p
		}
		w.Eventually("the harness to subscribe", func() bool { return strings.Count(w.Log.String(), "subscribed to channel") > i })
	}
	w.day(func() {
		copies := children(first.Cmd.Process.Pid)
		if len(copies) != 10 {
			t.Fatalf("the harness has %d copies", len(copies))
		}
		for _, pid := range copies {
			process, err := os.FindProcess(pid)
			w.Must(err)
			w.Must(process.Kill())
		}
	})
	system := w.prompts[0].System
	if !strings.Contains(system, rig.Persona) || strings.Contains(system, "buzz messages") || strings.Contains(system, "buzz mem") {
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

func TestADayInRelayModeOnRealProgramsIfGiven(t *testing.T) {
	w := newWorld(t)
	first := w.Launch(w.command(w.Agent, "Hermes", w.Bin, "relay"))
	w.Launch(w.command(w.second, "Second", w.Bin, "relay"))
	w.Eventually("both to connect", func() bool { return strings.Count(w.Log.String(), "INF connected") == 2 })
	time.Sleep(1500 * time.Millisecond) // a first start answers nothing from its own second
	w.day(func() {
		first.Kill()
		w.Launch(w.command(w.Agent, "Hermes", w.Bin, "relay"))
	})
}

// day plays each step, and then checks that no request ran or was answered twice.
func (w *world) day(kill func()) {
	for _, step := range []struct {
		name string
		play func() []nostr.Event
	}{
		{"a mention and a follow-up", w.followUp},
		{"a direct message", w.directMessage},
		{"a message during a turn", w.steer},
		{"an approval and a denial", w.approvals},
		{"/stop", w.stop},
		{"an image in and a file out", w.filesBothWays},
		{"a kill in mid-turn", func() []nostr.Event { return w.killed(kill) }},
		{"two agents talking", w.twoAgents},
	} {
		start := time.Now()
		for _, request := range step.play() {
			if runs, answers := len(w.asked(request.ID)), len(w.said(request.Channel(), "trigger", string(request.ID))); runs != 1 || answers != 1 {
				w.T.Errorf("%q: %d runs and %d answers", request.Content, runs, answers)
			}
		}
		w.T.Logf("%s: %s", step.name, time.Since(start).Round(100*time.Millisecond))
	}
	if log := w.Log.String(); strings.Contains(log, w.Agent.Nsec()) || strings.Contains(log, w.Env["BUZZ_HERMES_API_KEY"]) {
		w.T.Error("a key is in the log")
	}
}

func (w *world) followUp() []nostr.Event {
	root := w.ask("", "say pong")
	answer := w.expect(root, "pong")
	again := w.ask(root.ID, "say <again> & \u2028 again")
	second := w.expect(again, "<again> &")
	if want := (nostr.Thread{Root: root.ID, Parent: root.ID}); answer.Thread() != want || second.Thread() != want || !answer.Tags.Has("p", string(w.Owner.Public())) {
		w.T.Errorf("the answers are tagged %v and %v", answer.Tags, second.Tags)
	}
	if p := w.asked(again.ID)[0]; strings.Count(fmt.Sprint(p.History, p.Input), "say pong") != 1 {
		w.T.Errorf("the second turn has %v and %q", p.History, p.Input)
	}
	return []nostr.Event{root, again}
}

func (w *world) directMessage() []nostr.Event {
	dm, err := relaytest.OpenDM(w.T.Context(), w.owner, w.Owner, w.Agent.Public())
	w.Must(err)
	question := w.publish(rig.Message(dm, "", "please say hello", w.Agent.Public()))
	if answer := w.expect(question, "hello"); answer.Thread().Root != "" {
		w.T.Errorf("the answer is tagged %v", answer.Tags)
	}
	return []nostr.Event{question}
}

// running asks for a command and waits until its run is on record.
func (w *world) running(command string) nostr.Event {
	request := w.ask("", "run "+command)
	w.Eventually("the run", func() bool {
		// A short command may be over before status has seen it.
		return len(w.asked(request.ID)) > 0 && strings.Contains(w.Run("", "status").Stdout, "Running run_") ||
			len(w.said(w.Channel, "trigger", string(request.ID))) > 0
	})
	return request
}

func (w *world) steer() []nostr.Event {
	long := w.running("sleep 3")
	also := w.ask(long.ID, "say also")
	w.expect(long, "finished sleep 3")
	w.expect(also, "also")
	return []nostr.Event{long, also}
}

func (w *world) approvals() (requests []nostr.Event) {
	for _, name := range []string{"granted", "denied"} {
		exists := w.scratch(name)
		request := w.ask("", "run rm -rf ./"+name)
		var ask nostr.Event
		w.Eventually("the request for approval", func() bool {
			for _, ask = range w.said(w.Channel, "notice", "approval") {
				if ask.Thread().Root == request.ID {
					return true
				}
			}
			return false
		})
		if !exists() {
			w.T.Error("the command ran before anyone answered")
		}
		if name == "granted" {
			w.publish(nostr.Event{Kind: nostr.KindReaction, Content: "✅", Tags: nostr.Tags{{"e", string(ask.ID)}}})
		} else {
			_, code, _ := strings.Cut(ask.Content, "`deny ")
			w.ask(request.ID, "deny "+strings.Trim(code, "`."))
		}
		if w.expect(request, "finished"); exists() != (name == "denied") {
			w.T.Errorf("the %s command: its target exists: %t", name, exists())
		}
		requests = append(requests, request)
	}
	return requests
}

func (w *world) stop() []nostr.Event {
	long := w.running("sleep 100")
	stop := w.ask(long.ID, "/stop")
	w.expect(stop, "Stopped")
	next := w.ask(long.ID, "say ready")
	w.expect(next, "ready")
	if len(w.asked(stop.ID)) != 0 || len(w.asked(long.ID)) != 1 || len(w.said(w.Channel, "trigger", string(long.ID))) != 0 {
		w.T.Error("/stop reached the model, or the stopped request ran again or was answered")
	}
	return []nostr.Event{next}
}

func (w *world) filesBothWays() []nostr.Event {
	var picture bytes.Buffer
	w.Must(png.Encode(&picture, image.NewGray(image.Rect(0, 0, 64, 48))))
	blob, err := w.owner.Upload(w.T.Context(), "screen.png", picture.Bytes())
	w.Must(err)
	const table = "disk,free\nsda,42\n"
	w.Must(os.WriteFile(filepath.Join(w.files, "disks.csv"), []byte(table), 0o600))
	message := rig.Message(w.Channel, "", "@Hermes say MEDIA:"+filepath.Join(w.files, "disks.csv")+"\n![image]("+blob.URL+")", w.Agent.Public())
	message.Tags = append(message.Tags, blob.Tag())
	request := w.publish(message)
	answer := w.expect(request, "disks.csv")
	attached := w.owner.Attachments(&answer)
	if len(attached) != 1 || attached[0].Name != "disks.csv" || len(w.asked(request.ID)[0].Images) != 1 {
		w.T.Fatalf("attached: %v; images in: %d", attached, len(w.asked(request.ID)[0].Images))
	}
	if data, err := w.owner.Download(w.T.Context(), attached[0], 1<<20); string(data) != table {
		w.T.Errorf("the file holds %q: %v", data, err)
	}
	return []nostr.Event{request}
}

func (w *world) killed(kill func()) []nostr.Event {
	long := w.running("sleep 4")
	kill()
	w.expect(long, "finished sleep 4")
	after := w.ask(long.ID, "say alive")
	w.expect(after, "alive")
	return []nostr.Event{long, after}
}

func (w *world) twoAgents() []nostr.Event {
	start := w.ask("", "hand over to Second")
	w.await(w.Channel, "notice", "hops")
	time.Sleep(2 * time.Second)
	// One turn for the person and two hops for each agent, and then one notice.
	if events := w.said(w.Channel, "e", string(start.ID)); len(events) != 6 {
		w.T.Errorf("the thread has %d messages: %v", len(events), events)
	}
	return []nostr.Event{start}
}
