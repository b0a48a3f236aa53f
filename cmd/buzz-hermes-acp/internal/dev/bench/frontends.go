package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/coder/websocket"

	"buzz-hermes-acp/acp/acptest"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

const (
	// sessionID is that of every request in an editor or in chat.
	sessionID = "bench"
	// lastWord ends each answer to a [request].
	lastWord = "Finished."
)

// request is what a person asks, in terms that fit every front end.
type request struct {
	text      string
	files     []string // the paths of its attachments
	project   string   // the directory that the person has open
	approvals int      // how often the person will be asked, and say yes
	reports   int      // how many results of the previous request's jobs are due
}

// frontEnd is one way to reach the agent.
type frontEnd struct {
	name string
	// ask starts a process, and ends it once it has answered. It returns all that the person was shown.
	ask func(*testenv.Env, request) (c cost, shown string)
}

var (
	relayMode    = frontEnd{"`relay`", inRelayMode}
	harness      = frontEnd{"the harness", inHarness}
	localEditor  = frontEnd{"an editor", inLocalEditor}
	remoteEditor = frontEnd{"`/acp`", inRemoteEditor}
	chat         = frontEnd{"`chat`", inChat}
)

func inRelayMode(env *testenv.Env, r request) (cost, string) {
	process := env.StartRelayMode()
	defer process.Stop()
	return inBuzz(env, r, process.Cmd.Process.Pid, func(nostr.Event) {})
}

func inHarness(env *testenv.Env, r request) (cost, string) {
	process := env.Spawn()
	defer process.Close()
	return inBuzz(env, r, process.Cmd.Process.Pid, func(e nostr.Event) { process.Offer(e) })
}

// inBuzz posts a request, and gives it to hand as well.
func inBuzz(env *testenv.Env, r request, pid int, hand func(nostr.Event)) (c cost, shown string) {
	question := testenv.Message(env.Channel.ID, "", r.text, env.Agent.Public())
	for _, file := range r.files {
		blob := env.Relay.PutBlob([]byte(env.ReadFile(file)))
		blob.Name = filepath.Base(file)
		question.Tags = append(question.Tags, blob.Tag())
	}
	count := func(text string) (n int) {
		for _, post := range env.Posts.Texts() {
			n += strings.Count(post, text)
		}
		return n
	}
	answered := count(lastWord)
	c = costOf(pid, func() {
		hand(env.Post(env.Owner, question))
		for n := range r.approvals {
			env.Post(env.Owner, testenv.Reaction(env.Posts.AwaitNotice("approval", n+1), "👍"))
		}
		check.Eventually(env.T, "the answer and the reports", func() bool { return count(lastWord) > answered && count(jobResult) >= r.reports })
	})
	return c, strings.Join(env.Posts.Texts(), "\n")
}

func inLocalEditor(env *testenv.Env, r request) (cost, string) {
	cmd := env.Command("acp")
	client := env.StartACP(cmd)
	defer client.Close()
	return inEditor(env, r, cmd.Process.Pid, client)
}

func inRemoteEditor(env *testenv.Env, r request) (cost, string) {
	env.Vars["BUZZ_HERMES_ACP_TOKEN"] = testenv.ACPToken
	server := env.Listen("serve")
	defer server.Stop()
	options := &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + testenv.ACPToken}}}
	conn, _, err := websocket.Dial(env.Context(), "ws://"+server.Address+"/acp", options) //nolint:bodyclose // Dial closes it
	mustSucceed(err)
	stream := websocket.NetConn(env.Context(), conn, websocket.MessageText)
	defer stream.Close()
	return inEditor(env, r, server.Cmd.Process.Pid, acptest.Connect(messagesAsLines(conn), stream))
}

func messagesAsLines(conn *websocket.Conn) io.Reader {
	lines, w := io.Pipe()
	go func() {
		for {
			_, message, err := conn.Read(context.Background())
			if err == nil {
				_, err = w.Write(append(message, '\n'))
			}
			if err != nil {
				w.CloseWithError(err)
				return
			}
		}
	}()
	return lines
}

func inEditor(env *testenv.Env, r request, pid int, client *acptest.Client) (c cost, shown string) {
	type object = map[string]any
	client.OnRequest(func(string, json.RawMessage) any {
		return object{"outcome": object{"outcome": "selected", "optionId": "allow_once"}}
	})
	mustSucceed(client.InitEditor(env.Context()))
	blocks := []object{{"type": "text", "text": r.text}}
	for _, file := range r.files {
		blob := base64.StdEncoding.EncodeToString([]byte(env.ReadFile(file)))
		blocks = append(blocks, object{"type": "resource", "resource": object{"uri": "file://" + file, "blob": blob}})
	}
	open := "session/new"
	if r.reports > 0 {
		open = "session/resume"
	}
	c = costOf(pid, func() {
		mustSucceed(client.Call(env.Context(), open, object{"cwd": r.project, "sessionId": sessionID, "_meta": object{"sessionId": sessionID}}, nil))
		mustSucceed(client.Call(env.Context(), "session/prompt", object{"sessionId": sessionID, "prompt": blocks}, nil))
	})
	return c, fmt.Sprintf("%s", client.Frames())
}
