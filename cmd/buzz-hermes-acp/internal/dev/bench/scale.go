package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"github.com/coder/websocket"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/store"
)

// cost is the time of a job in ms, and the peak memory of the process that did it in MiB.
type cost struct{ time, peak float64 }

func costOf(pid int, job func()) cost {
	return cost{timed(job), check.Must(testenv.Memory(pid, "VmHWM"))}
}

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
			b.RunCleanups()
		}
		row(job.name, fmt.Sprintf("%d, %d %s", job.size, 10*job.size, job.unit), fmt.Sprintf("%.0f, %.0f ms", costs[0].time, costs[1].time),
			fmt.Sprintf("%.1f×", costs[1].time/costs[0].time), fmt.Sprintf("%.0f, %.0f MiB", costs[0].peak, costs[1].peak))
	}
}

func prose(kb int) string {
	const paragraph = "The deploy of **service 42** finished; see `notes.md` — nothing else changed.\n\n"
	return strings.Repeat(paragraph, kb*1000/len(paragraph)+1)
}

func (b *bench) scripted(script hermestest.Script) *testenv.Env {
	env := b.newEnv(script, relaytest.Options{})
	env.Vars["BUZZ_HERMES_PACE"] = "false"
	return env
}

func (b *bench) saying(text string) *testenv.Env {
	return b.scripted(func(hermestest.Prompt) hermestest.Reply { return hermestest.Say(strings.SplitAfter(text, "\n\n")...) })
}

// oneShot reads the peak while the command runs, since a child's own account includes its parent's.
func (b *bench) oneShot(env *testenv.Env, stdin string, args ...string) (c cost) {
	var stderr bytes.Buffer
	cmd := env.Command(args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	c.time = timed(func() {
		mustSucceed(cmd.Start())
		for peak, err := 0.0, error(nil); err == nil; time.Sleep(time.Millisecond) {
			c.peak = peak
			peak, err = testenv.Memory(cmd.Process.Pid, "VmHWM")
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
func (b *bench) answer(env *testenv.Env, events ...nostr.Event) cost {
	c := env.Spawn()
	defer env.Posts.AwaitAnswer(events[0])
	return costOf(c.Cmd.Process.Pid, func() { check.Must(c.Offer(events...).StopReason(b.Context())) })
}

func (b *bench) longThread(messages int) cost {
	env := b.saying("pong")
	root := env.Channel.Say(env.Owner, "", "the root")
	for i := range messages {
		env.Relay.Seed(env.Owner.Sign(testenv.Message(env.Channel.ID, root.ID, fmt.Sprint(i, prose(0)))))
	}
	return b.answer(env, env.Channel.Ask(root.ID, "why?"))
}

func (b *bench) largeBatch(size int) cost {
	env := b.saying("pong")
	events := []nostr.Event{env.Channel.Ask("", prose(60))}
	for len(events) < size {
		events = append(events, env.Channel.Ask(events[0].ID, fmt.Sprint(len(events), prose(60))))
	}
	return b.answer(env, events...)
}

func (b *bench) fullStore(handled int) cost {
	env := b.saying("pong")
	env.Spawn().Exchange("", "create the state")
	db := store.New(filepath.Dir(env.State.File()))
	mustSucceed(db.Write(func(tx *store.Tx) {
		for i := range handled {
			store.ClaimsIn(tx).Put(store.Claim{
				ID: nostr.ID(fmt.Sprintf("%064x", i)), Conversation: store.ConversationID(fmt.Sprint(i / 10)), State: store.Settled,
			})
		}
	}))
	db.Close()
	// The disk is still busy with that write, and the first flush would wait for it.
	env.Spawn().Exchange("", "wait for the disk")
	return b.answer(env, env.Channel.Ask("", "ping"))
}

func (b *bench) manySkills(count int) cost {
	env := b.saying("")
	env.Vars["BUZZ_SKILLS_DIR"] = filepath.Join(env.Dir, "skills")
	for i := range count {
		env.WriteFile(fmt.Sprintf("skills/group-%d/skill-%d/SKILL.md", i%10, i), fmt.Sprintf("---\nname: skill-%d\ndescription: Does a thing.\n---\n%s", i, prose(4)))
	}
	return b.oneShot(env, "", "chat", "/skills")
}

func (b *bench) largeJob(kb int) cost {
	env := b.saying(prose(kb))
	env.WriteFile("job/task.md", "Write a report.")
	return b.oneShot(env, "", "job", "job")
}

func (b *bench) manyChannels(count int) cost {
	env := b.saying("")
	for i := range count {
		env.Relay.AddChannel(relaytest.Channel{Name: fmt.Sprint("room-", i), Bots: []nostr.PubKey{env.Agent.Public()}})
	}
	return b.oneShot(env, "", "doctor")
}

// serve starts serve with one endpoint enabled. It returns the process, and a function that posts
// to it over a connection that is kept alive.
func (b *bench) serve(env *testenv.Env, tokenVariable, token string) (server *testenv.Server, post func(path, body string) string) {
	env.Vars[tokenVariable] = token
	server = env.Listen("serve")
	return server, func(path, body string) string {
		req := check.Must(http.NewRequest(http.MethodPost, "http://"+server.Address+path, strings.NewReader(body)))
		req.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
		resp := check.Must(http.DefaultClient.Do(req)) //nolint:bodyclose // closed on the next line
		defer resp.Body.Close()
		reply := string(check.Must(io.ReadAll(resp.Body)))
		if resp.StatusCode >= http.StatusBadRequest {
			panic(reply)
		}
		return reply
	}
}

func (b *bench) manyWebhooks(count int) cost {
	env := b.saying("pong")
	server, post := b.serve(env, "BUZZ_HERMES_WEBHOOK_TOKEN", testenv.WebhookToken)
	mentions := make([]nostr.Event, count)
	for i := range mentions {
		mentions[i] = env.Channel.Ask("", fmt.Sprint("ping ", i))
	}
	return costOf(server.Cmd.Process.Pid, func() {
		for _, m := range mentions {
			post("/webhook", fmt.Sprintf(`{"channel":%q,"event":%q}`, env.Channel.ID, m.ID))
		}
		check.Must(env.Posts.AwaitMessages(b.Context(), count))
	})
}

func (b *bench) manyToolCalls(pairs int) cost {
	tokens := make(chan string, 1)
	env := b.scripted(func(p hermestest.Prompt) hermestest.Reply {
		tokens <- p.System[strings.Index(p.System, "bzt_"):][:36]
		return hermestest.Reply{Wait: make(chan struct{})}
	})
	server, post := b.serve(env, "BUZZ_HERMES_MCP_TOKEN", testenv.MCPToken)
	env.Spawn().Offer(env.Channel.Ask("", "work"))
	token := <-tokens
	call := func(tool, more, want string) {
		reply := post("/mcp", fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":{"token":%q%s}}}`, tool, token, more))
		if !strings.Contains(reply, want) {
			panic(reply)
		}
	}
	return costOf(server.Cmd.Process.Pid, func() {
		for range pairs {
			call("read_thread", "", "work")
			call("post_message", `,"text":"news"`, "result")
		}
		check.Must(env.Posts.AwaitMessages(b.Context(), pairs))
	})
}

func (b *bench) remoteTurn(kb int) cost {
	env := b.saying(prose(kb))
	server, _ := b.serve(env, "BUZZ_HERMES_ACP_TOKEN", testenv.ACPToken)
	conn, _, err := websocket.Dial(b.Context(), "ws://"+server.Address+"/acp", //nolint:bodyclose // the library closes it
		&websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + testenv.ACPToken}}})
	mustSucceed(err)
	defer conn.CloseNow() //nolint:errcheck // the measurement is over
	conn.SetReadLimit(-1)
	call := func(method, params string) {
		mustSucceed(conn.Write(b.Context(), websocket.MessageText, []byte(`{"jsonrpc":"2.0","id":1,"method":"`+method+`","params":`+params+"}")))
		for frame := []byte(nil); !bytes.Contains(frame, []byte(`"id":1,"result"`)); mustSucceed(err) {
			_, frame, err = conn.Read(b.Context())
		}
	}
	call("initialize", `{"protocolVersion":1}`)
	call("session/new", `{"cwd":"/","mcpServers":[],"_meta":{"sessionId":"s"}}`)
	return costOf(server.Cmd.Process.Pid, func() { call("session/prompt", `{"sessionId":"s","prompt":[{"type":"text","text":"go"}]}`) })
}
