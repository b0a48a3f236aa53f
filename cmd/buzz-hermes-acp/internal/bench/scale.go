package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/coder/websocket"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/store"
)

const doorToken = "a-token-for-the-benchmark"

// cost is the time of a job in ms, and the peak memory of the process that did it in MiB.
type cost struct{ time, peak float64 }

func costOf(pid int, job func()) cost { return cost{timed(job), must(rig.Memory(pid, "VmHWM"))} }

// scale runs each job at a usual size and at ten times that, through the interface that users call.
func (b *bench) scale() {
	for _, job := range []struct {
		name, unit string
		size       int
		run        func(size int) cost
	}{
		{"`acp`: the next turn of a long session", "turns", 100, b.longSession},
		{"`acp`: a turn with many tool calls", "calls", 50, b.manyCalls},
		{"`acp`: a mention in a long thread", "messages", 200, b.longThread},
		{"`acp`: a batch of 60 KB events", "events", 5, b.largeBatch},
		{"`acp`: a mention with a full store", "handled", 100_000, b.fullStore},
		{"`chat`: a long answer", "KB", 400, func(kb int) cost { return b.oneShot(b.saying(prose(kb)), "", "chat", "go") }},
		{"`chat /skills`", "skills", 100, b.manySkills},
		{"`send`: a long message", "KB", 100, func(kb int) cost { return b.oneShot(b.saying(""), prose(kb), "send", "--channel", "ops") }},
		{"`job`: a large deliverable", "KB", 400, b.largeJob},
		{"`doctor`", "channels", 20, b.manyChannels},
		{"`serve`: webhooks, until all are answered", "requests", 20, b.manyWebhooks},
		{"`serve`: `read_thread` and `post_message` on `/mcp`", "pairs", 20, b.manyToolCalls},
		{"`serve`: a long answer on `/acp`", "KB", 400, b.remoteTurn},
	} {
		var costs [2]cost
		for i, size := range []int{job.size, 10 * job.size} {
			costs[i] = job.run(size)
			b.cleanUp()
		}
		row(job.name, fmt.Sprintf("%d, %d %s", job.size, 10*job.size, job.unit), fmt.Sprintf("%.0f, %.0f ms", costs[0].time, costs[1].time),
			fmt.Sprintf("%.1f×", costs[1].time/costs[0].time), fmt.Sprintf("%.0f, %.0f MiB", costs[0].peak, costs[1].peak))
	}
}

func prose(kb int) string {
	const paragraph = "The deploy of **service 42** finished; see `notes.md` — nothing else changed.\n\n"
	return strings.Repeat(paragraph, kb*1000/len(paragraph)+1)
}

func (b *bench) scripted(script hermestest.Script) *rig.Scene {
	scene := b.scene(b.fake(hermestest.Options{Script: script, Unrecorded: true}), relaytest.Options{})
	scene.Env["BUZZ_HERMES_PACE"] = "false"
	return scene
}

func (b *bench) saying(text string) *rig.Scene {
	return b.scripted(func(hermestest.Prompt) hermestest.Reply { return hermestest.Say(strings.SplitAfter(text, "\n\n")...) })
}

// oneShot reads the peak while the command runs, since a child's own account includes its parent's.
func (b *bench) oneShot(scene *rig.Scene, stdin string, args ...string) (c cost) {
	var stderr bytes.Buffer
	cmd := scene.Command(args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	c.time = timed(func() {
		check(cmd.Start())
		for peak, err := 0.0, error(nil); err == nil; time.Sleep(time.Millisecond) {
			c.peak = peak
			peak, err = rig.Memory(cmd.Process.Pid, "VmHWM")
		}
		if err := cmd.Wait(); err != nil {
			panic(fmt.Sprint(args, err, stderr.String()))
		}
	})
	return c
}

func (b *bench) longSession(turns int) cost {
	e := b.openEditor(b.saying(prose(0)).Command())
	for range turns {
		b.turn(e, "and then?")
	}
	return costOf(e.pid, func() { b.turn(e, "and then?") })
}

func (b *bench) manyCalls(calls int) cost {
	e := b.openEditor(b.scripted(func(p hermestest.Prompt) hermestest.Reply {
		if p.Round < calls {
			return hermestest.Shell(fmt.Sprint("echo ", p.Round))
		}
		return pong(p)
	}).Command())
	return costOf(e.pid, func() { b.turn(e, "go") })
}

// answer times a new process's first batch.
func (b *bench) answer(scene *rig.Scene, events ...nostr.Event) cost {
	c := b.copyOf(scene)
	defer func() { must(scene.Relay.Await(b.ctx, scene.Said(), 1)) }()
	return costOf(c.Cmd.Process.Pid, func() { must(c.Offer(events...).StopReason(b.ctx)) })
}

func (b *bench) longThread(messages int) cost {
	scene := b.saying("pong")
	root := must(scene.Relay.Post(scene.Owner, rig.Message(scene.Channel, "", "the root")))
	for i := range messages {
		scene.Relay.Seed(scene.Owner.Sign(rig.Message(scene.Channel, root.ID, fmt.Sprint(i, prose(0)))))
	}
	return b.answer(scene, must(scene.Mention(root.ID, "why?")))
}

func (b *bench) largeBatch(size int) cost {
	scene := b.saying("pong")
	events := []nostr.Event{must(scene.Mention("", prose(60)))}
	for len(events) < size {
		events = append(events, must(scene.Mention(events[0].ID, fmt.Sprint(len(events), prose(60)))))
	}
	return b.answer(scene, events...)
}

func (b *bench) fullStore(handled int) cost {
	scene := b.saying("pong")
	db := store.New(filepath.Join(scene.Env["BUZZ_HERMES_STATE_DIR"], buzz.StateName(scene.Agent.Public(), scene.Relay.URL())))
	check(db.Write(func(tx *store.Tx) {
		for i := range handled {
			tx.PutClaim(store.Claim{ID: fmt.Sprintf("%064x", i), Conversation: store.ConversationID(fmt.Sprint(i / 10)), State: store.Settled})
		}
	}))
	db.Close()
	return b.answer(scene, must(scene.Mention("", "ping")))
}

func (b *bench) manySkills(count int) cost {
	scene := b.saying("")
	scene.Env["BUZZ_SKILLS_DIR"] = filepath.Join(scene.Dir, "skills")
	for i := range count {
		dir := filepath.Join(scene.Dir, "skills", fmt.Sprint("group-", i%10), fmt.Sprint("skill-", i))
		check(os.MkdirAll(dir, 0o700))
		check(os.WriteFile(filepath.Join(dir, "SKILL.md"), fmt.Appendf(nil, "---\nname: skill-%d\ndescription: Does a thing.\n---\n%s", i, prose(4)), 0o600))
	}
	return b.oneShot(scene, "", "chat", "/skills")
}

func (b *bench) largeJob(kb int) cost {
	scene := b.saying(prose(kb))
	check(os.Mkdir(filepath.Join(scene.Dir, "job"), 0o700))
	check(os.WriteFile(filepath.Join(scene.Dir, "job", "task.md"), []byte("Write a report."), 0o600))
	return b.oneShot(scene, "", "job", "job")
}

func (b *bench) manyChannels(count int) cost {
	scene := b.saying("")
	for i := range count {
		scene.Relay.AddChannel(relaytest.Channel{Name: fmt.Sprint("room-", i), Bots: []nostr.PubKey{scene.Agent.Public()}})
	}
	return b.oneShot(scene, "", "doctor")
}

// serve starts the doors with one open, and returns the process and a way to post to them.
func (b *bench) serve(scene *rig.Scene, tokenVariable string) (pid int, post func(path, body string) string) {
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	address := free.Addr().String()
	free.Close()
	scene.Env["BUZZ_HERMES_LISTEN"], scene.Env[tokenVariable] = address, doorToken
	pid = b.start(scene.Command("serve"))
	await(func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return pid, func(path, body string) string {
		req := must(http.NewRequest(http.MethodPost, "http://"+address+path, strings.NewReader(body)))
		req.Header = http.Header{"Authorization": {"Bearer " + doorToken}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
		resp := must(http.DefaultClient.Do(req)) //nolint:bodyclose // closed on the next line
		defer resp.Body.Close()
		reply := string(must(io.ReadAll(resp.Body)))
		if resp.StatusCode >= http.StatusBadRequest {
			panic(reply)
		}
		return reply
	}
}

func (b *bench) manyWebhooks(count int) cost {
	scene := b.saying("pong")
	pid, post := b.serve(scene, "BUZZ_HERMES_WEBHOOK_TOKEN")
	mentions := make([]nostr.Event, count)
	for i := range mentions {
		mentions[i] = must(scene.Mention("", fmt.Sprint("ping ", i)))
	}
	return costOf(pid, func() {
		for _, m := range mentions {
			post("/webhook", fmt.Sprintf(`{"channel":%q,"event":%q}`, scene.Channel, m.ID))
		}
		must(scene.Relay.Await(b.ctx, scene.Said(), count))
	})
}

func (b *bench) manyToolCalls(pairs int) cost {
	tokens := make(chan string, 1)
	scene := b.scripted(func(p hermestest.Prompt) hermestest.Reply {
		tokens <- p.System[strings.Index(p.System, "bzt_"):][:36]
		return hermestest.Reply{Wait: make(chan struct{})}
	})
	pid, post := b.serve(scene, "BUZZ_HERMES_MCP_TOKEN")
	b.copyOf(scene).Offer(must(scene.Mention("", "work")))
	token := <-tokens
	call := func(tool, more, want string) {
		reply := post("/mcp", fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":{"token":%q%s}}}`, tool, token, more))
		if !strings.Contains(reply, want) {
			panic(reply)
		}
	}
	return costOf(pid, func() {
		for range pairs {
			call("read_thread", "", "work")
			call("post_message", `,"text":"news"`, "result")
		}
		must(scene.Relay.Await(b.ctx, scene.Said(), pairs))
	})
}

func (b *bench) remoteTurn(kb int) cost {
	scene := b.saying(prose(kb))
	pid, _ := b.serve(scene, "BUZZ_HERMES_ACP_TOKEN")
	conn, _, err := websocket.Dial(b.ctx, "ws://"+scene.Env["BUZZ_HERMES_LISTEN"]+"/acp", //nolint:bodyclose // the library closes it
		&websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + doorToken}}})
	check(err)
	defer conn.CloseNow() //nolint:errcheck // the measurement is over
	conn.SetReadLimit(-1)
	call := func(method, params string) {
		check(conn.Write(b.ctx, websocket.MessageText, []byte(`{"jsonrpc":"2.0","id":1,"method":"`+method+`","params":`+params+"}")))
		for frame := []byte(nil); !bytes.Contains(frame, []byte(`"id":1,"result"`)); check(err) {
			_, frame, err = conn.Read(b.ctx)
		}
	}
	call("initialize", `{"protocolVersion":1}`)
	call("session/new", `{"cwd":"/","mcpServers":[],"_meta":{"sessionId":"s"}}`)
	return costOf(pid, func() { call("session/prompt", `{"sessionId":"s","prompt":[{"type":"text","text":"go"}]}`) })
}
