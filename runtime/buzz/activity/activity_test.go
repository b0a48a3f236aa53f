package activity

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/activity/activitytest"
	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/secret"
)

const apiKey = "sk-0123456789abcdefghij"

// process is one process of an agent, with a feed and a socket.
type process struct {
	env    *buzztest.Env
	feed   *Feed
	socket *relay.Socket
}

func startProcess(env *buzztest.Env) process {
	client, secrets := env.Relay.AgentClient(env.Signer.Key, env.Owner), secret.Set{}.With(apiKey)
	closeAtEnd(env, client)
	feed := NewFeed(Options{
		Relay: client, Key: env.Signer.Key, Owner: env.Owner.Public(), Mask: secrets.Mask, MaskStarts: secrets.MaskStarts, Log: env.Log,
		Directory: directory.New(directory.Options{Relay: client, Self: env.Self(), Log: env.Log}),
	})
	env.Go(feed.Run)
	return process{env, feed, check.Must(client.Connect(context.Background()))}
}

func closeAtEnd(env *buzztest.Env, client *relay.Client) {
	env.Go(func(ctx context.Context) {
		<-ctx.Done()
		client.Close()
	})
}

func openView(env *buzztest.Env) *activitytest.View {
	client := env.Relay.Client(env.Owner)
	closeAtEnd(env, client)
	return activitytest.Open(env.T, client, env.Owner, env.Self())
}

// begin starts a turn, and then looks its channel up, as the turn's context does.
func (p process) begin(channel nostr.ChannelID, text string) *Turn {
	request := message.Request{ID: "request", Event: nostr.Event{Content: text}}
	turn := p.feed.Begin(Start{Place: message.Place{Channel: channel}, Requests: []message.Request{request}, Session: "session"})
	check.Must(p.feed.opts.Directory.FetchChannel(context.Background(), channel))
	return turn
}

// settled returns all that the owner has been sent once the queue has had the time to empty.
func settled(view *activitytest.View) activitytest.Entries {
	time.Sleep(20 * frameEvery)
	return view.Entries()
}

func hiddenChannel(env *buzztest.Env) nostr.ChannelID {
	return env.Relay.AddChannel(relaytest.Channel{Type: "dm", Members: []nostr.PubKey{nostr.GenerateKey().Public(), env.Self()}})
}

func TestASlowFrameIsNotSentAgainOverTheRateLimitOfAnotherEvent(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		view, p := openView(env), startProcess(env)
		env.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
			switch {
			case c.Event == nil:
				return relaytest.Fault{}
			case c.Event.Kind == nostr.KindTyping: // the notice comes while the first frame awaits its OK
				return relaytest.Fault{Delay: frameEvery * 3 / 2, Status: http.StatusTooManyRequests}
			}
			return relaytest.Fault{Delay: 2 * frameEvery}
		})
		p.begin(env.Channel, "hello").End(Completed, "")
		typing := env.Signer.Key.Sign(nostr.Event{Kind: nostr.KindTyping, Tags: nostr.Tags{{"h", string(env.Channel)}}})
		check.Equal(env.T, "typing is refused", relay.RefusedFor(p.socket.Publish(context.Background(), typing), relay.RateLimited), true)
		check.Equal(env.T, "starts", len(settled(view).Where("kind", "turn_started")), 1)
	})
}

func TestTheOwnerSeesATurnInOrder(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		view, turn := openView(env), startProcess(env).begin(env.Channel, "clean up")
		turn.Observe(runtime.Text("Looking. "))
		turn.Observe(runtime.ToolCall{ID: "1", Name: "terminal", Status: runtime.Running})
		time.Sleep(livenessEvery + frameEvery/2)
		turn.Observe(runtime.Text("Done."))
		turn.End(Completed, "")
		turn.Observe(runtime.Text("Too late."))
		entries := settled(view)
		check.Equal(t, "kinds", strings.Join(entries.Values("kind"), " "),
			"turn_started session_resolved acp_write acp_read acp_read turn_liveness acp_read acp_read turn_completed")
		check.Equal(t, "numbers", strings.Join(entries.Values("seq"), ""), "123456789")
		check.Equal(t, "text", entries.Text(), "Looking. Done.")
		check.Equal(t, "the outcome", entries.Values("payload.outcome"), []string{"completed"})
	})
}

func TestNoPartOfASecretIsShownHoweverItArrives(t *testing.T) {
	for name, between := range map[string]func(*Turn){
		"a frame":   func(*Turn) { time.Sleep(2 * frameEvery) },
		"a thought": func(turn *Turn) { turn.Observe(runtime.Thought("hm ")) },
		"a result":  func(turn *Turn) { turn.Observe(runtime.ToolCall{ID: "1", Status: runtime.Done, Output: apiKey}) },
	} {
		t.Run(name, func(t *testing.T) {
			buzztest.Run(t, func(env *buzztest.Env) {
				view, turn := openView(env), startProcess(env).begin(env.Channel, "use "+apiKey)
				turn.Observe(runtime.ToolCall{ID: "1", Title: "curl " + apiKey, Status: runtime.Running})
				turn.Observe(runtime.Text("It is " + apiKey[:10]))
				between(turn)
				turn.Observe(runtime.Text(apiKey[10:] + "."))
				turn.End(Failed, "Hermes refused "+apiKey)
				entries := settled(view)
				check.Equal(t, "text", entries.Text(), "It is "+secret.Placeholder+".")
				check.Lacks(t, entries.String(), apiKey[:10], apiKey[10:])
			})
		})
	}
}

func TestNothingIsShownOfAChannelThatTheOwnerCannotRead(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		view, p, dm := openView(env), startProcess(env), hiddenChannel(env)
		p.begin(dm, "private").End(Completed, "")
		check.Equal(t, "once the channel is known, no turn is begun", p.begin(dm, "private") == nil, true)
		p.begin(env.Channel, "public").End(Completed, "")
		shown := settled(view).String()
		check.Contains(t, shown, "public")
		check.Lacks(t, shown, "private", string(dm))
	})
}

func TestATurnThatDidNothingIsShownOnlyIfItsStartWas(t *testing.T) {
	for lasts, want := range map[time.Duration][]string{0: nil, 2 * frameEvery: {"terminated"}} {
		buzztest.Run(t, func(env *buzztest.Env) {
			view, turn := openView(env), startProcess(env).begin(env.Channel, "again")
			time.Sleep(lasts)
			turn.End(Skipped, "")
			entries := settled(view)
			check.Equal(t, "the outcome", entries.Values("payload.outcome"), want)
			check.Equal(t, "nothing is shown", len(entries) == 0, want == nil)
		})
	}
}

func TestAFloodOfTextIsCutAndTheEndStillArrives(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		view, turn := openView(env), startProcess(env).begin(env.Channel, "write")
		turn.Observe(runtime.Text(strings.Repeat("word ", maxBacklog)))
		turn.End(Completed, "")
		entries := settled(view)
		check.Equal(t, "bounded", len(entries.Text()) <= maxChannelBacklog, true)
		check.Equal(t, "it ends with the notice", strings.HasSuffix(entries.Text(), string(gapNotice)), true)
		check.Equal(t, "the outcome", entries.Values("payload.outcome"), []string{"completed"})
	})
}

// commandLog is an [Agent] that reports each command as sent.
type commandLog chan string

func (l commandLog) Cancel(_ context.Context, _ nostr.ChannelID, root nostr.ID) (Status, error) {
	l <- "cancel " + string(root)
	return Sent, nil
}

func (l commandLog) SwitchModel(_ context.Context, _ nostr.ChannelID, model string) (Status, error) {
	l <- "switch to " + model
	return Sent, nil
}

func TestTwoProcessesCarryEachCommandOutOnce(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		view, carriedOut := openView(env), make(commandLog, 10)
		for range 2 {
			p := startProcess(env)
			controller := NewController(p.feed, env.OtherProcess(), carriedOut)
			env.Go(func(ctx context.Context) { controller.Listen(ctx, p.socket) })
		}
		time.Sleep(time.Second)
		send := func(format string, args ...any) nostr.Event {
			defer time.Sleep(3 * frameEvery)
			return view.Command(fmt.Sprintf(format, args...))
		}
		root := strings.Repeat("a", 64)
		view.Send(send(`{"type":"cancel_thread_turn","channelId":%q,"threadRootId":%q}`, env.Channel, root))
		send(`{"type":"switch_model","channelId":%q,"modelId":"small"}`, env.Channel)
		send(`{"type":"cancel_turn","channelId":%q}`, hiddenChannel(env))
		check.Equal(t, "results", settled(view).Values("payload.status"), []string{"sent", "sent", "switched", "no_active_turn"})
		check.Equal(t, "commands", len(carriedOut), 2)
		check.Equal(t, "commands", []string{<-carriedOut, <-carriedOut}, []string{"cancel " + root, "switch to small"})
	})
}

func TestOnlyTheOwnersRecentAndWholeCommandsAreOpened(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		const cancel = `{"type":"cancel_turn","channelId":"ops"}`
		c, stranger := NewController(startProcess(env).feed, env.Store, nil), nostr.GenerateKey()
		signed := func(by *nostr.SecretKey, json string, change func(*nostr.Event)) *nostr.Event {
			e := activitytest.Control(by, env.Self(), json)
			change(&e)
			return new(by.Sign(e))
		}
		asItIs := func(*nostr.Event) {}
		check.Equal(t, "the owner's", check.Must(c.open(signed(env.Owner, cancel, asItIs))).Type, cancelTurn)
		for reason, e := range map[string]*nostr.Event{
			"not the owner's":    signed(stranger, cancel, asItIs),
			"too far from":       signed(env.Owner, cancel, func(e *nostr.Event) { e.CreatedAt = nostr.Now() - 301 }),
			"its tags":           signed(env.Owner, cancel, func(e *nostr.Event) { e.Tags = append(e.Tags, nostr.Tag{agentTag, string(stranger.Public())}) }),
			"is unknown":         signed(env.Owner, `{"type":"reboot","channelId":"ops"}`, asItIs),
			"a field is missing": signed(env.Owner, `{"type":"cancel_thread_turn","channelId":"ops"}`, asItIs),
		} {
			_, err := c.open(e)
			check.Contains(t, fmt.Sprint(err), reason)
		}
	})
}
