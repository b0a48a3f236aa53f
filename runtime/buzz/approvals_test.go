package buzz

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/runtimetest"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

// removingBackend's first run asks to remove some directories, a second apart, and then works on for a while.
type removingBackend struct {
	runtimetest.Backend
	count  int
	linger time.Duration
	// together makes it ask about all the directories at once.
	together bool
	answer   string

	mu      sync.Mutex
	inputs  []string
	answers []runtime.Answer
}

func (b *removingBackend) Run(ctx context.Context, req runtime.Request, obs runtime.Observer) (runtime.Result, error) {
	b.mu.Lock()
	b.inputs = append(b.inputs, req.Input.Text)
	first := len(b.inputs) == 1
	b.mu.Unlock()
	if err := obs.Submitting(runtime.Checkpoint{}); err != nil || !first {
		return runtime.Result{Answer: "noted"}, err
	}
	err := obs.Started("run")
	remove := func(i int) {
		obs.Approve(ctx, runtime.Approval{Command: fmt.Sprint("rm -r b", i), Kind: "delete", Deliver: func(a runtime.Answer) runtime.Outcome {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.answers = append(b.answers, a)
			return runtime.Approval{}.Settle(a)
		}})
		wait.For(ctx, time.Second)
	}
	var asking sync.WaitGroup
	for i := range b.count {
		asking.Go(func() { remove(i) })
		if !b.together {
			asking.Wait()
		}
	}
	asking.Wait()
	wait.For(ctx, b.linger)
	return runtime.Result{Answer: b.answer}, err
}

// approvalWorld is an agent whose approvers are the owner and Ines. Its requests expire after 20 seconds.
type approvalWorld struct {
	*buzztest.Env
	backend   *removingBackend
	agent     *Agent
	ines, bob *nostr.SecretKey
	root      nostr.Event
}

// whileAsking runs a test once Bob's work, in a channel that Ines is not in, waits for approval.
func whileAsking(t *testing.T, backend *removingBackend, test func(approvalWorld)) {
	buzztest.Run(t, func(env *buzztest.Env) {
		w := newApprovalWorld(env, backend)
		w.root = w.hand(env.Ask(w.bob, "", "clean up the merger's files"))
		test(w)
	})
}

func newApprovalWorld(env *buzztest.Env, backend *removingBackend) approvalWorld {
	w := approvalWorld{Env: env, backend: backend, ines: env.AddPerson("Ines"), bob: env.AddPerson("Bob")}
	env.Relay.RemoveMember(env.Channel, w.ines.Public())
	backend.count, backend.answer = max(1, backend.count), "over"+backend.answer
	w.agent = New(Options{
		Runtime: runtimetest.New(backend, env.Store), Store: env.Store, Key: env.Signer.Key, Relay: env.Client, MaxHops: 8, Log: env.Log,
		Approvers: []nostr.PubKey{env.Owner.Public(), w.ines.Public()}, ApprovalTimeout: 20 * time.Second,
	})
	start(env, w.agent)
	return w
}

// hand gives the agent a message, as the harness does, and lets it act.
func (w approvalWorld) hand(e nostr.Event) nostr.Event {
	check.NoError(w.T, w.agent.Submit(context.Background(), Batch{Events: []nostr.Event{e}}))
	time.Sleep(2 * time.Second)
	return e
}

func (w approvalWorld) notices(purpose string) []nostr.Event {
	return slices.DeleteFunc(w.Posted(nostr.KindMessage), func(e nostr.Event) bool { return !e.Tags.Has("notice", purpose) })
}

func (w approvalWorld) code() string {
	return regexp.MustCompile("`approve (\\w+)`").FindStringSubmatch(w.notices("approval")[0].Content)[1]
}

// replyTo posts a message whose parent is a post, tagged as Buzz's clients do.
func (w approvalWorld) replyTo(author *nostr.SecretKey, post nostr.Event, text string) nostr.Event {
	place := message.Place{Channel: post.Channel(), Thread: nostr.Thread{Root: post.Thread().Root, Parent: post.ID}}
	if place.Thread.Root == "" {
		place.Thread.Root = post.ID
	}
	return w.Post(author, place.Event(text, nostr.Tag{"p", string(author.Public())}, message.NonceTag()))
}

func (w approvalWorld) react(author *nostr.SecretKey, post nostr.Event, emoji string) {
	w.Post(author, message.Reaction(post.Channel(), post.ID, emoji))
	time.Sleep(2 * time.Second)
}

func (w approvalWorld) sayIn(channel nostr.ChannelID, author *nostr.SecretKey, text string) nostr.Event {
	return w.Post(author, message.Place{Channel: channel}.Event(text, nostr.Tag{"p", string(w.Self())}, message.NonceTag()))
}

// finish lets all work end, and checks how many runs there were.
func (w approvalWorld) finish(runs int) []runtime.Answer {
	w.T.Helper()
	time.Sleep(max(time.Minute, 2*w.backend.linger, 2*time.Duration(w.backend.count)*time.Second))
	w.backend.mu.Lock()
	defer w.backend.mu.Unlock()
	check.Equal(w.T, "runs", len(w.backend.inputs), runs)
	return w.backend.answers
}

func TestPlainAnswerCountsOnTheRequestItself(t *testing.T) {
	for _, c := range []struct {
		reaction, reply string
		yes, all        bool
	}{
		{reaction: "👍🏽", yes: true}, {reaction: "✔️", yes: true}, {reaction: "+", yes: true}, {reaction: "👎"}, {reaction: "🔁", yes: true, all: true},
		{reply: "Yes!", yes: true}, {reply: "👍🏿", yes: true}, {reply: "no"}, {reply: "yes to all", yes: true, all: true},
		{reply: "approve CODE all", yes: true, all: true},
	} {
		t.Run(c.reaction+c.reply, func(t *testing.T) {
			whileAsking(t, &removingBackend{}, func(w approvalWorld) {
				request, want := w.notices("approval")[0], runtime.Answer{Yes: c.yes, WholeKind: c.all, By: string(w.Owner.Public()), How: runtime.ByReply}
				check.Matches(w.T, request.Content, `Answer within 20 s, by 00:00:20 UTC`)
				if c.reaction != "" {
					want.How = runtime.ByReaction
					w.react(w.Owner, request, c.reaction)
				} else {
					reply := w.replyTo(w.Owner, request, strings.Replace(c.reply, "CODE", w.code(), 1))
					time.Sleep(time.Minute) // the harness may hold it back until the turn is over
					w.hand(reply)
				}
				check.Equal(w.T, "answers", w.finish(1), []runtime.Answer{want})
				check.Equal(w.T, "hints", len(w.notices("hint")), 0)
			})
		})
	}
}

func TestNearMissGetsOneHintAndChangesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		byBob, onRequest bool
		text, hint       string
	}{
		"a yes in the thread":     {text: "yes", hint: "did not take"},
		"a no in the thread":      {text: "No.", hint: "did not take"},
		"approve without a code":  {text: "@Hermes approve", hint: "did not take"},
		"other words":             {onRequest: true, text: "sure, go ahead", hint: "did not take"},
		"a code with a condition": {text: "approve CODE if it is safe", hint: "did not take"},
		"a wrong code":            {text: "approve G2G2G2", hint: "No open request"},
		"a mistyped code":         {text: "approve G2G", hint: "No open request"},
		"not an approver":         {byBob: true, onRequest: true, text: "yes", hint: "Only an approver"},
		"not an approver's code":  {byBob: true, text: "approve CODE", hint: "Only an approver"},
	} {
		for _, forwarded := range []bool{true, false} {
			t.Run(fmt.Sprint(name, forwarded), func(t *testing.T) {
				whileAsking(t, &removingBackend{}, func(w approvalWorld) {
					author, parent := w.Owner, w.root
					if c.byBob {
						author = w.bob
					}
					if c.onRequest {
						parent = w.notices("approval")[0]
					}
					for range 2 {
						e := w.replyTo(author, parent, strings.Replace(c.text, "CODE", w.code(), 1))
						if c.text[0] == '@' {
							e = w.Ask(author, w.root.ID, c.text)
						}
						if forwarded {
							w.hand(e)
						}
					}
					time.Sleep(time.Second)
					w.react(w.Owner, w.notices("approval")[0], "❌")
					check.Equal(w.T, "how it ended", w.finish(1)[0].How, runtime.ByReaction)
					hints := w.notices("hint")
					check.Equal(w.T, "hints", len(hints), 1)
					check.Contains(w.T, hints[0].Content, c.hint)
					check.Lacks(w.T, hints[0].Content, "\n")
					check.Equal(w.T, "its thread", hints[0].Thread().Root, w.root.ID)
				})
			})
		}
	}
}

func TestReactionThatDoesNotCountGetsAHintUnlessItIsABystandersOrABots(t *testing.T) {
	whileAsking(t, &removingBackend{}, func(w approvalWorld) {
		request, bot := w.notices("approval")[0], nostr.GenerateKey()
		w.Relay.Seed(bot.Sign(nostr.Event{Kind: nostr.KindProfile, Content: `{"bot":true}`}))
		w.Relay.AddMember(w.Channel, bot.Public())
		w.react(w.bob, request, "😂")
		w.react(bot, request, "✅")
		w.react(w.Owner, request, "🎉")
		w.react(w.Owner, request, "🚀")
		w.react(w.bob, request, "👍")
		w.react(w.Owner, request, "❌")
		check.Equal(w.T, "approved", w.finish(1)[0].Yes, false)
		hints := w.notices("hint")
		check.Equal(w.T, "hints", len(hints), 2)
		check.Contains(w.T, hints[0].Content, "That reaction is no answer", "approve "+w.code())
		check.Contains(w.T, hints[1].Content, "Only an approver")
	})
}

func TestYesAfterARequestGoesToTheModelOnlyIfItMayBeMeantForIt(t *testing.T) {
	for name, c := range map[string]struct {
		backend        *removingBackend
		approve, model bool
		after          time.Duration
		text           string
	}{
		"while the work goes on":        {backend: &removingBackend{linger: time.Minute}, approve: true, text: "yes"},
		"after the answer":              {backend: &removingBackend{}, approve: true, text: "yes", model: true},
		"just after it expired":         {backend: &removingBackend{}, after: time.Minute, text: "yes"},
		"to the model's question":       {backend: &removingBackend{answer: ". Shall I try again?"}, after: time.Minute, text: "yes", model: true},
		"long after it expired":         {backend: &removingBackend{}, after: 10 * time.Minute, text: "yes", model: true},
		"with its code, much later":     {backend: &removingBackend{answer: "?"}, after: 10 * time.Minute, text: "approve CODE"},
		"words that look like a code's": {backend: &removingBackend{linger: time.Minute}, approve: true, text: "approve invoices", model: true},
	} {
		t.Run(name, func(t *testing.T) {
			whileAsking(t, c.backend, func(w approvalWorld) {
				if c.approve {
					w.react(w.Owner, w.notices("approval")[0], "✅")
				}
				time.Sleep(c.after + 2*time.Second)
				w.hand(w.Ask(w.Owner, w.root.ID, strings.Replace(c.text, "CODE", w.code(), 1)))
				if c.model {
					w.finish(2)
					check.Equal(w.T, "hints", len(w.notices("hint")), 0)
					return
				}
				w.finish(1)
				check.Contains(w.T, w.notices("hint")[0].Content, "has closed")
			})
		})
	}
}

func TestNoAfterAGrantIsACorrectionAndEndsIt(t *testing.T) {
	whileAsking(t, &removingBackend{count: 8}, func(w approvalWorld) {
		w.react(w.Owner, w.notices("approval")[0], "🔁")
		w.hand(w.Ask(w.bob, w.root.ID, "no, don't!"))
		check.Equal(w.T, "the last command", w.finish(2)[7].How, runtime.ByWithdrawal)
		check.Equal(w.T, "hints", len(w.notices("hint")), 0)
	})
}

func TestGrantCoversTheRequestsThatAreOpenUnlessTheyWereDenied(t *testing.T) {
	whileAsking(t, &removingBackend{count: 4, together: true}, func(w approvalWorld) {
		requests := inChannel(w.notices("approval"), w.Channel)
		w.Post(w.Owner, message.Reaction(w.Channel, requests[3].ID, "❌"))
		w.react(w.Owner, requests[0], "🔁")
		var ends []string
		for _, a := range w.finish(1) {
			ends = append(ends, fmt.Sprint(a.Yes, " ", a.How))
		}
		slices.Sort(ends)
		check.Equal(w.T, "answers", ends, []string{"false reaction", "true grant", "true grant", "true reaction"})
		check.Equal(w.T, "posts and copies that say so", strings.Count(fmt.Sprint(w.Texts(nostr.KindEdit)), "with all of its kind"), 4)
	})
}

func inChannel(events []nostr.Event, channel nostr.ChannelID) []nostr.Event {
	return slices.DeleteFunc(events, func(e nostr.Event) bool { return e.Channel() != channel })
}

func TestApproverWhoCannotSeeTheChannelIsShownWhatTheirGrantCovered(t *testing.T) {
	whileAsking(t, &removingBackend{count: 3}, func(w approvalWorld) {
		copied := w.notices("approval")[1]
		check.Contains(w.T, copied.Content, "whatever their paths and arguments")
		w.react(w.ines, copied, "🔁")
		w.finish(1)
		for _, channel := range []nostr.ChannelID{w.Channel, copied.Channel()} {
			lists := inChannel(w.notices("covered"), channel)
			check.Equal(w.T, "lists", len(lists), 1)
			check.Contains(w.T, lists[0].Content, "`rm -r b1`", "`rm -r b2`")
		}
	})
}

func TestThreadIsToldIfTheRelayRefusesTheRequestToAnApprover(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		w := newApprovalWorld(env, &removingBackend{})
		env.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
			if c.Event != nil && c.Event.Kind == nostr.KindMessage && c.Event.Channel() != env.Channel {
				return relaytest.Fault{Status: 403}
			}
			return relaytest.Fault{}
		})
		w.hand(env.Ask(w.bob, "", "clean up"))
		time.Sleep(2 * time.Second)
		check.Contains(env.T, fmt.Sprint(w.Texts(nostr.KindMessage)), "did not reach `Ines`")
		w.react(w.Owner, w.notices("approval")[0], "✅")
		check.Equal(env.T, "approved", w.finish(1)[0].Yes, true)
	})
}

func TestCodeOfAnotherAgentGetsNoHint(t *testing.T) {
	whileAsking(t, &removingBackend{}, func(w approvalWorld) {
		w.Say(w.AddPerson("Scout"), w.root.ID, "reply `approve G2G2G2`", message.NoticeTag("approval"))
		w.hand(w.Say(w.Owner, w.root.ID, "approve G2G2G2"))
		check.Equal(w.T, "how it ended", w.finish(1)[0].How, runtime.ByTimeout)
		check.Equal(w.T, "hints", len(w.notices("hint")), 0)
	})
}

func TestApproverWhoCannotSeeTheChannelIsAskedInADirectMessage(t *testing.T) {
	whileAsking(t, &removingBackend{}, func(w approvalWorld) {
		request, copied := w.notices("approval")[0], w.notices("approval")[1]
		check.Contains(w.T, request.Content, "I have asked `Ines` in a direct message")
		check.Contains(w.T, copied.Content, "rm -r b0", "`Bob`", "approve "+w.code())
		check.Lacks(w.T, fmt.Sprint(copied), "ops", "merger", string(w.Channel), string(w.root.ID))
		w.hand(w.sayIn(copied.Channel(), w.ines, "yes, but be careful with it"))
		w.hand(w.replyTo(w.ines, copied, "what is in there?"))
		w.hand(w.replyTo(w.ines, copied, "yes"))
		w.react(w.Owner, request, "❌")
		time.Sleep(10 * time.Minute)
		w.hand(w.sayIn(copied.Channel(), w.ines, "ok"))
		check.Equal(w.T, "answers", w.finish(1), []runtime.Answer{{Yes: true, By: string(w.ines.Public()), How: runtime.ByDirectMessage}})
		edits := w.Texts(nostr.KindEdit)
		check.Equal(w.T, "edits", len(edits), 2)
		check.Contains(w.T, edits[0], "Approved by `Ines`")
		check.Contains(w.T, edits[1], "Approved by `Ines`")
		check.Equal(w.T, "hints", len(w.notices("hint")), 2)

		w.hand(w.sayIn(copied.Channel(), w.ines, "what time is it?"))
		w.hand(w.sayIn(copied.Channel(), w.ines, "yes"))
		w.finish(3)
	})
}

func TestWhereApproversAreAsked(t *testing.T) {
	for name, c := range map[string]struct {
		channel relaytest.Channel
		posts   int
	}{
		"a member's direct message": {relaytest.Channel{Type: "dm"}, 3},
		"an open channel":           {relaytest.Channel{Open: true}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			buzztest.Run(t, func(env *buzztest.Env) {
				w := newApprovalWorld(env, &removingBackend{})
				c.channel.Members = []nostr.PubKey{w.bob.Public(), env.Self()}
				w.hand(w.sayIn(env.Relay.AddChannel(c.channel), w.bob, "clean up"))
				posts := w.notices("approval")
				check.Equal(env.T, "posts", len(posts), c.posts)
				w.react(w.ines, posts[c.posts-1], "👍")
				check.Equal(env.T, "approved", w.finish(1)[0].Yes, true)
			})
		})
	}
}

func TestCommandInADirectMessageIsDeniedIfNoApproverCanBeReached(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		w := newApprovalWorld(env, &removingBackend{})
		env.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
			if c.Event != nil && c.Event.Kind == nostr.KindOpenDM {
				return relaytest.Fault{Status: 403}
			}
			return relaytest.Fault{}
		})
		w.hand(w.sayIn(env.Relay.AddChannel(relaytest.Channel{Type: "dm", Members: []nostr.PubKey{w.bob.Public(), env.Self()}}), w.bob, "clean up"))
		check.Equal(env.T, "how", w.finish(1)[0].How, runtime.ByRefusal)
		check.Contains(env.T, w.notices("denial")[0].Content, "could not open one with an approver")
	})
}

func TestTwoHundredCoveredCommandsTakeAFewListsBeforeTheAnswer(t *testing.T) {
	whileAsking(t, &removingBackend{count: 201}, func(w approvalWorld) {
		w.react(w.Owner, w.notices("approval")[0], "🔁")
		check.Equal(w.T, "the last", w.finish(1)[200], runtime.Answer{Yes: true, By: string(w.Owner.Public()), How: runtime.ByGrant})
		texts := w.Texts(nostr.KindMessage)
		check.Equal(w.T, "the last post", texts[len(texts)-1], "over")
		check.Equal(w.T, "lists", len(w.notices("covered")), 5)
		for i := 1; i <= 200; i++ {
			check.Equal(w.T, "times shown", strings.Count(strings.Join(texts, ""), fmt.Sprintf("`rm -r b%d`", i)), 1)
		}
	})
}

func TestCoveredCommandOfAKilledProcessIsShownByTheNext(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		dead := newAgent(env, env.OtherProcess(), &runtimetest.Backend{})
		place := buzztest.Request(submit(env, dead, env.Ask(env.Owner, "", "clean up"))).Place
		id := dead.Admission.scope.Conversation(place)
		lock := check.Must(env.Store.TryLockTurns(id))
		env.Write(func(tx *store.Tx) { lock.Open(tx) })
		lock.Release()
		check.NoError(env.T, dead.Admission.approvals.NewCoveredList(id, place).Add(runtime.Approval{Command: "rm -r b1"}, string(env.Owner.Public())))
		start(env, newAgent(env, env.Store, &runtimetest.Backend{}))
		time.Sleep(5 * time.Second) // before the dead one's own list is due
		check.Contains(env.T, env.Texts(nostr.KindMessage)[0], "`rm -r b1`")
		time.Sleep(time.Minute)
	})
}
