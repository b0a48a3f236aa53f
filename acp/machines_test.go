package acp_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/store"
)

// hermesServer is the fake Hermes or a real one.
type hermesServer interface {
	URL() string
	Key() string
}

// machine is a user's machine: each editor that it starts has the same state.
type machine struct {
	t      *testing.T
	hermes hermesServer
	state  string
}

func newMachine(t *testing.T, h hermesServer) machine { return machine{t, h, t.TempDir()} }

func (m machine) runtimeOptions() hermes.Options {
	return hermes.Options{URL: m.hermes.URL(), Key: m.hermes.Key(), ContextLength: func() int { return 64_000 }}
}

func (m machine) editor() *testClient {
	p := connect(m.t, newOptions(m.t, hermes.New(m.runtimeOptions()), m.state))
	check.NoError(m.t, p.InitEditor(p.ctx))
	return p
}

// listed returns the listed sessions' titles, by id.
func (m machine) listed(cwd string) map[string]string {
	titles := map[string]string{}
	p := m.editor()
	for params := (object{"cwd": cwd}); ; {
		page := p.call("session/list", params)
		for _, s := range page.Get("sessions").Array() {
			titles[s.Get("sessionId").Str] = s.Get("title").Str
		}
		if params["cursor"] = page.Get("nextCursor").Str; params["cursor"] == "" {
			return titles
		}
	}
}

// load returns an editor that has loaded a session, and the user's messages in the replay.
func (m machine) load(id, cwd string) (p *testClient, said []string) {
	p = m.editor()
	p.call("session/load", object{"sessionId": id, "cwd": cwd, "mcpServers": []object{}})
	return p, p.texts("user_message_chunk")
}

func (p *testClient) texts(kind string) (texts []string) {
	for _, u := range p.Updates() {
		if u.Kind == kind {
			texts = append(texts, u.Text)
		}
	}
	return texts
}

// callHermes makes a request as another program would.
func callHermes(t *testing.T, h hermesServer, method, path, body string) int {
	req := check.Must(http.NewRequestWithContext(t.Context(), method, h.URL()+path, strings.NewReader(body)))
	req.Close = true
	req.Header.Set("Authorization", "Bearer "+h.Key())
	res, err := http.DefaultClient.Do(req)
	check.NoError(t, err)
	check.NoError(t, res.Body.Close())
	return res.StatusCode
}

// runInSession has Hermes answer in a session, as another program or a Buzz conversation would.
func runInSession(t *testing.T, h hermesServer, session runtime.SessionID, input string) {
	path := "/api/sessions/" + string(session)
	callHermes(t, h, http.MethodPost, "/v1/runs", fmt.Sprintf(`{"session_id":%q,"input":%q}`, session, input))
	check.Eventually(t, "the answer", func() bool {
		past, _ := hermes.New(hermes.Options{URL: h.URL(), Key: h.Key()}).Transcript(t.Context(), session)
		return len(past) > 1 && callHermes(t, h, http.MethodGet, path, "") == http.StatusOK
	})
}

// recalling is a model that repeats all that the user has said. Each "tool" in the input takes a round, and reads 1,000 tokens more.
func recalling(p hermestest.Prompt) hermestest.Reply {
	reply := hermestest.Shell("sleep 0.2; echo rested")
	if p.Round >= strings.Count(p.Input, "tool") {
		reply = hermestest.Say("heard:")
		for _, m := range append(p.History, hermestest.Message{Role: "user", Content: p.Input}) {
			if m.Role == "user" {
				reply.Text = append(reply.Text, " "+m.Content)
			}
		}
	}
	reply.InputTokens = 1000 * (1 + p.Round)
	return reply
}

// sessionCases are run on the fake and on real Hermes, with the model [recalling].
var sessionCases = map[string]func(*testing.T, hermesServer){
	"a session goes on in another directory of another machine": func(t *testing.T, h hermesServer) {
		home, away := newMachine(t, h), newMachine(t, h)
		first := home.editor()
		id := first.call("session/new", `{"cwd":"/home/a/app"}`).Get("sessionId").Str
		first.say(id, "one")
		check.Equal(t, "listed at home for another directory", home.listed("/home/a/other")[id], "")
		check.Equal(t, "listed away", away.listed("/Users/a/app")[id] != "", true)

		p, said := away.load(id, "/Users/a/app")
		check.Equal(t, "the replay", said, []string{"one"})
		p.say(id, "two")
		check.Contains(t, p.Text(id), "heard: one two")
		check.Equal(t, "listed away for another directory, once loaded", away.listed("/Users/a/other")[id], "")
		_, said = home.load(id, "/home/a/app")
		check.Equal(t, "the replay at home", said, []string{"one", "two"})
	},

	"each machine follows the other's /new, and deleting leaves nothing": func(t *testing.T, h hermesServer) {
		home, away := newMachine(t, h), newMachine(t, h)
		p := home.editor()
		id := p.open("")
		p.say(id, "old")
		p.say(id, "/new")
		_, said := newMachine(t, h).load(id, "/")
		check.Equal(t, "the replay before any prompt", said, nil)
		p.say(id, "/new")
		p.say(id, "newer")
		p, said = away.load(id, "/")
		check.Equal(t, "the replay", said, []string{"newer"})
		p.say(id, "/new")
		p.say(id, "newest")
		p = home.editor()
		p.call("session/resume", object{"sessionId": id})
		p.say(id, "again")
		check.Equal(t, "the answer at home", p.Text(id), "heard: newest again")

		newMachine(t, h).editor().call("session/delete", object{"sessionId": id})
		check.Equal(t, "listed after it was deleted", newMachine(t, h).listed("")[id], "")
	},

	"a machine that only looked after a /new follows the one that went on": func(t *testing.T, h hermesServer) {
		home, away := newMachine(t, h), newMachine(t, h)
		p := home.editor()
		id := p.open("")
		p.say(id, "old")
		p.say(id, "/new")
		away.load(id, "/")
		p.say(id, "new")
		_, said := away.load(id, "/")
		check.Equal(t, "the replay", said, []string{"new"})
	},

	"a /new holds although an open editor went on in the old memory": func(t *testing.T, h hermesServer) {
		home, away := newMachine(t, h), newMachine(t, h)
		p := home.editor()
		id := p.open("")
		p.say(id, "old")
		behind, _ := away.load(id, "/")
		p.say(id, "/new")
		p.say(id, "new")
		behind.say(id, "late")
		for _, m := range []machine{away, newMachine(t, h)} {
			_, said := m.load(id, "/")
			check.Equal(t, "the replay", said, []string{"new"})
		}
	},

	"the first release's session opens by an id with a slash": func(t *testing.T, h hermesServer) {
		runInSession(t, h, store.SessionNamedAfter("team/deploys"), "long ago")
		_, said := newMachine(t, h).load("team/deploys", "/")
		check.Equal(t, "the replay", said, []string{"long ago"})
	},

	"an id that a script chose continues its memory, even the first release's": func(t *testing.T, h hermesServer) {
		runInSession(t, h, store.SessionNamedAfter("weekly"), "long ago")
		for id, want := range map[string]string{"nightly:1.0": "heard: one two", "weekly": "heard: long ago one two"} {
			var p *testClient
			for _, input := range []string{"one", "two"} {
				p = newMachine(t, h).editor()
				p.call("session/new", object{"_meta": object{"sessionId": id}})
				p.say(id, input)
			}
			check.Equal(t, id, p.Text(id), want)
		}
	},

	"nothing but a user's sessions is listed or opened": func(t *testing.T, h hermesServer) {
		const thread = "agent-1/root/channel"
		m := newMachine(t, h)
		before := m.listed("")
		runInSession(t, h, store.SessionNamedAfter(thread), "from Buzz")
		runInSession(t, h, "theirs", "from another program")
		rt := newOptions(t, hermes.New(m.runtimeOptions()), m.state).Runtime
		check.NoError(t, rt.Sessions.New(runtime.SessionOptions{ID: thread}).Save())
		job := rt.Sessions.New(runtime.SessionOptions{})
		check.Must(job.Prompt(t.Context(), runtime.Input{Text: "a job"}, runtime.Front{}))
		check.Equal(t, "the list", m.listed(""), before)
		p := m.editor()
		for _, id := range []string{thread, string(store.SessionNamedAfter(thread)), "theirs", string(job.ID())} {
			wantRPCError(t, p.Call(p.ctx, "session/load", object{"sessionId": id}, nil), -32002, "")
			p.call("session/delete", object{"sessionId": id})
		}
		for _, id := range []runtime.ConversationID{thread, job.ID(), "guests/" + thread} {
			_, _, err := rt.Sessions.Named(t.Context(), id, "/")
			check.Contains(t, fmt.Sprint(err), "belongs to Buzz or to a job")
		}
		check.Must(rt.Sessions.Stored(job.ID()))
		for _, session := range []runtime.SessionID{store.SessionNamedAfter(thread), "theirs"} {
			check.Equal(t, "status after a delete", callHermes(t, h, http.MethodGet, "/api/sessions/"+string(session), ""), http.StatusOK)
		}
	},

	"a title that was set in Hermes stays, and is shown": func(t *testing.T, h hermesServer) {
		const title = "Zürich 計画"
		home := newMachine(t, h)
		p := home.editor()
		id := p.open("")
		p.say(id, "one")
		check.Equal(t, "renamed", callHermes(t, h, http.MethodPatch, "/api/sessions/buzz-chat-"+id, `{"title":"`+title+`"}`), http.StatusOK)
		check.Equal(t, "the title at home", home.listed("")[id], title)
		p.say(id, "two")
		check.Eventually(t, "the title", func() bool { return strings.Contains(p.transcript(), `"title":"`+title+`"`) })
		away := newMachine(t, h)
		check.Equal(t, "the title away", away.listed("")[id], title)
		p, _ = away.load(id, "/")
		check.Contains(t, p.transcript(), `"title":"`+title+`"`)
	},

	"a replay has the user's own words": func(t *testing.T, h hermesServer) {
		p := newMachine(t, h).editor()
		id := p.open("")
		p.call("session/prompt", object{"sessionId": id, "prompt": []object{
			{"type": "text", "text": "read"},
			{"type": "resource", "resource": object{"uri": "file:///a", "text": "the draft"}},
			{"type": "resource_link", "name": "b", "uri": "file:///b"},
		}})
		p.call("session/prompt", object{"sessionId": id, "prompt": []object{
			{"type": "text", "text": "look"},
			{"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="},
		}})
		p.say(id, "/plan-it a trip")
		p.say(id, "/retry by train")
		check.Contains(t, p.Text(id), "the draft", "You cannot see", "skill_view", "shown again", runtime.RetryInstruction)
		away := newMachine(t, h)
		check.Lacks(t, away.listed("")[id], "[")
		_, said := away.load(id, "/")
		said[1], _, _ = strings.Cut(said[1], "\n") // Hermes adds a word for the image
		check.Equal(t, "the replay", said, []string{"read file:///a file:///b", "look", "/plan-it a trip", "/plan-it a trip\n\nby train"})
	},

	"a call ends once, with its result, and nothing follows": func(t *testing.T, h hermesServer) {
		p := newMachine(t, h).editor()
		p.say(p.open(""), "tool tool")
		var ended []string
		for _, u := range p.Updates() {
			check.Equal(t, "an update after the end", slices.Contains(ended, u.ToolID), false)
			if u.Status == "completed" {
				ended = append(ended, u.ToolID)
				check.Contains(t, gjson.GetBytes(u.Raw, "content").Raw, "rested")
			}
		}
		check.Equal(t, "calls that ended", len(ended), 2)
	},
}

func TestSessionsOnHermes(t *testing.T) {
	for _, generation := range []hermestest.Generation{hermestest.Classic, hermestest.Durable} {
		for name, run := range sessionCases {
			t.Run(generation.String()+"/"+name, func(t *testing.T) {
				server, _ := startHermes(t, hermestest.Options{Generation: generation, Script: recalling})
				run(t, server)
			})
		}
	}
}

func TestSessionsOfThisMachineAreListedAndResumedWhileHermesIsDown(t *testing.T) {
	server, _ := startHermes(t, hermestest.Options{})
	m := newMachine(t, server)
	p := m.editor()
	id := p.open("")
	p.say(id, "one")
	server.Kill()
	check.Equal(t, "the list", m.listed(""), map[string]string{id: "one"})
	p = m.editor()
	p.call("session/resume", object{"sessionId": id})
	wantRPCError(t, p.Call(p.ctx, "session/resume", object{"sessionId": "elsewhere"}, nil), -32603, "Hermes")
}

func TestATitleHasNoControlCharacters(t *testing.T) {
	server, _ := startHermes(t, hermestest.Options{})
	home := newMachine(t, server)
	p := home.editor()
	id := p.open("")
	p.say(id, "one\x1b[2J\u202etwo\rthree")
	for _, m := range []machine{home, newMachine(t, server)} {
		check.Equal(t, "the title", m.listed("")[id], "one [2J two three")
	}
}

func TestSessionsAreFoundBehindManyOthers(t *testing.T) {
	server, _ := startHermes(t, hermestest.Options{})
	for i := range 600 {
		server.BeginCall(fmt.Sprintf([]string{"buzz-chat-%d", "buzz-%d"}[min(i%4, 1)], i), hermestest.Call{Name: "todo"})
	}
	m := newMachine(t, server)
	check.Equal(t, "sessions", len(m.listed("")), 150)
	m.load("0", "/")
}

func TestHermesIsAskedForNoMorePagesThanAreNeeded(t *testing.T) {
	server, _ := startHermes(t, hermestest.Options{Script: recalling})
	sayIn := func(id string, inputs ...string) string {
		p := newMachine(t, server).editor()
		p.call("session/new", object{"_meta": object{"sessionId": id}})
		for _, input := range inputs {
			p.say(id, input)
		}
		return p.Text(id)
	}
	sayIn("plain", "one")
	sayIn("afresh", "/new", "one")
	sayIn("renewed", "zero", "/new", "one")
	for i := range 900 {
		server.BeginCall(fmt.Sprintf("buzz-chat-%d", i), hermestest.Call{Name: "todo"})
	}
	var pages atomic.Int32
	server.SetFault(func(r *http.Request) (f hermestest.Fault) {
		if r.URL.Query().Has("source") {
			pages.Add(1)
		}
		return f
	})
	sayIn("unknown", "one")
	check.Equal(t, "pages for a new id", pages.Swap(0), 1)
	check.Equal(t, "sessions", len(newMachine(t, server).listed("")), 904)
	check.Equal(t, "the five pages are read twice at most", pages.Load() <= 10, true)
	for _, id := range []string{"plain", "afresh", "renewed"} {
		check.Equal(t, id, sayIn(id, "two"), "heard: one two")
	}
}

func TestACallWhoseResultCannotBeReadStillEnds(t *testing.T) {
	server, _ := startHermes(t, hermestest.Options{Generation: hermestest.Modern, Script: recalling})
	server.SetFault(func(r *http.Request) (f hermestest.Fault) {
		if strings.HasSuffix(r.URL.Path, "/messages") {
			f.Status = http.StatusInternalServerError
		}
		return f
	})
	p := newMachine(t, server).editor()
	p.say(p.open(""), "tool")
	check.Equal(t, "ends", strings.Count(p.transcript(), `"status":"completed"`), 1)
}

func TestCodeCompanionIsGivenTitlesThatItShowsWhole(t *testing.T) {
	_, backend := startHermes(t, hermestest.Options{Script: shellThenSay})
	p := connect(t, newOptions(t, backend, t.TempDir()))
	p.call("initialize", `{"protocolVersion":1,"clientInfo":{"name":"CodeCompanion.nvim","version":"1"}}`)
	p.say(p.open(""), "echo a: b")
	check.Equal(t, "title", gjson.GetBytes(p.await("tool_call").Raw, "title").Str, "`terminal: echo a: b`")
}
