package buzz

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/status"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/runtimetest"
	"buzz-hermes-acp/runtime/store"
)

// placing is a running agent that knows its owner, on the later relay. Its channel begins as a Solo chat.
type placing struct {
	*buzztest.Env
	agent   *Agent
	backend *runtimetest.Backend
}

func runPlacing(t *testing.T, opts Options, test func(placing)) {
	t.Helper()
	buzztest.RunOn(t, relaytest.Options{Later: true}, func(env *buzztest.Env) {
		p := placing{Env: env, backend: &runtimetest.Backend{Duration: 20 * time.Second, Step: time.Second}}
		opts.Runtime, opts.Store, opts.Key, opts.Relay = runtimetest.New(p.backend, env.Store), env.Store, env.Signer.Key, env.Client
		opts.Owner, opts.Progress, opts.MaxHops, opts.DefaultName, opts.Log = env.Owner.Public(), status.Full, 8, "Hermes", env.Log
		p.agent = New(opts)
		start(env, p.agent)
		test(p)
	})
}

// send submits a mention at a position, which asks for a place unless that is "".
func (p placing) send(author *nostr.SecretKey, at nostr.Thread, asks, text string) nostr.Event {
	p.T.Helper()
	tags := nostr.Tags{{"p", string(p.Self())}, message.NonceTag()}
	if asks != "" {
		tags = append(tags, nostr.Tag{"buzz:reply", asks})
	}
	e := submit(p.Env, p.agent, p.Post(author, message.Place{Channel: p.Channel, Thread: at}.Event(text, tags...)))
	synctest.Wait()
	return e
}

// answerTo waits until all work has ended, and returns the one answer to a message.
func (p placing) answerTo(e nostr.Event) *nostr.Event {
	p.T.Helper()
	time.Sleep(2 * time.Minute)
	answers := p.tagged("trigger", string(e.ID))
	if len(answers) != 1 {
		p.T.Fatalf("%q has %d answers; the agent said %q", e.Content, len(answers), p.Texts(nostr.KindMessage))
	}
	return &answers[0]
}

func (p placing) tagged(name, value string) (found []nostr.Event) {
	for _, e := range p.Posted(nostr.KindMessage) {
		if e.Tags.Has(name, value) {
			found = append(found, e)
		}
	}
	return found
}

// memories numbers the backend's sessions in the order of their first runs, and lists them run by run.
func (p placing) memories() (numbers []int) {
	known := map[runtime.SessionID]int{}
	for _, run := range p.backend.Runs() {
		if known[run.Request.Session] == 0 {
			known[run.Request.Session] = len(known) + 1
		}
		numbers = append(numbers, known[run.Request.Session])
	}
	return numbers
}

func under(e *nostr.Event) nostr.Thread {
	return nostr.Thread{Root: message.FlatThread(e).Root, Parent: e.ID}
}

var topLevel nostr.Thread

func TestAnswersAtTheTopLevelAndThreadsUnderThemShareOneMemory(t *testing.T) {
	runPlacing(t, Options{}, func(p placing) {
		ann := p.AddPerson("Ann")
		threaded := p.send(ann, topLevel, "", "in a thread")
		check.Equal(p.T, "untagged", p.answerTo(threaded).Thread(), under(&threaded))
		first := p.send(ann, topLevel, "top", "one")
		answer := p.answerTo(first)
		check.Equal(p.T, "e tags", answer.Tags.Named("e"), nil)
		check.Equal(p.T, "request", answer.Tags.Named("buzz:request"), nostr.Tags{{"buzz:request", string(first.ID)}})
		p.answerTo(p.send(p.Owner, topLevel, "top", "two"))
		for _, root := range []*nostr.Event{answer, answer, &first, &threaded} {
			check.Equal(p.T, "a reply", p.answerTo(p.send(ann, under(root), "top", "and?")).Thread(), under(root))
		}
		other := p.Say(ann, "", "something else")
		p.answerTo(p.send(ann, under(&other), "", "what about this?"))
		check.Equal(p.T, "memories", p.memories(), []int{1, 2, 2, 2, 2, 2, 1, 3})
	})
}

func TestAChannelsConversationIsShownWhatItsThreadsWereAnswered(t *testing.T) {
	runPlacing(t, Options{ReplyAtTop: true}, func(p placing) {
		ann := p.AddPerson("Ann")
		check.Equal(p.T, "by the setting", p.answerTo(p.send(ann, topLevel, "", "one")).Thread(), topLevel)
		threaded := p.send(ann, topLevel, "thread", "two")
		check.Equal(p.T, "by its tag", p.answerTo(threaded).Thread(), under(&threaded))
		p.answerTo(p.send(ann, topLevel, "", "three"))
		input := p.backend.Runs()[2].Request.Input.Text
		check.Contains(p.T, input, "> two", "> answer 2")
		check.Lacks(p.T, input, "> one", "> answer 1")
	})
}

func TestASoloChatHasOnlyTheOwnerAndAgents(t *testing.T) {
	withProfile := func(p placing, content string) nostr.PubKey {
		key := nostr.GenerateKey()
		p.Relay.Seed(key.Sign(nostr.Event{Kind: nostr.KindProfile, Content: content}))
		return key.Public()
	}
	for name, c := range map[string]struct {
		change func(placing, *relaytest.Channel)
		solo   bool
	}{
		"the owner alone":     {func(placing, *relaytest.Channel) {}, true},
		"labelled dm":         {func(_ placing, c *relaytest.Channel) { c.Labels = []string{"forum", "dm"} }, true},
		"another agent":       {func(p placing, c *relaytest.Channel) { c.Members = append(c.Members, withProfile(p, `{"bot":true}`)) }, true},
		"another person":      {func(p placing, c *relaytest.Channel) { c.Members = append(c.Members, withProfile(p, `{"name":"Ann"}`)) }, false},
		"an unknown profile":  {func(_ placing, c *relaytest.Channel) { c.Bots = append(c.Bots, nostr.GenerateKey().Public()) }, false},
		"open to all":         {func(_ placing, c *relaytest.Channel) { c.Open = true }, false},
		"open, labelled a dm": {func(_ placing, c *relaytest.Channel) { c.Open, c.Labels = true, []string{"dm"} }, false},
	} {
		runPlacing(t, Options{}, func(p placing) {
			spec := relaytest.Channel{Members: []nostr.PubKey{p.Owner.Public()}, Bots: []nostr.PubKey{p.Self()}}
			c.change(p, &spec)
			p.Channel = p.Relay.AddChannel(spec)
			e := p.Ask(p.Owner, "", "hello")
			check.NoError(p.T, p.agent.Submit(context.Background(), Batch{Events: []nostr.Event{e}}))
			check.Equal(p.T, name+" is answered at the top level", p.answerTo(e).Thread() == topLevel, c.solo)
		})
	}
}

func TestThreadsKeepTheirMemoryWhenAChannelBecomesASoloChatAndCeasesToBeOne(t *testing.T) {
	runPlacing(t, Options{}, func(p placing) {
		ann := p.AddPerson("Ann")
		old := p.send(p.Owner, topLevel, "", "before")
		p.answerTo(old)
		p.Relay.RemoveMember(p.Channel, ann.Public())
		p.answerTo(p.send(p.Owner, under(&old), "", "the old thread"))
		check.Equal(p.T, "in the Solo chat", p.answerTo(p.send(p.Owner, topLevel, "", "solo")).Thread(), topLevel)
		asked, said := p.send(p.Owner, topLevel, "thread", "a thread"), p.Say(p.Owner, "", "a note")
		p.answerTo(asked)
		p.answerTo(p.send(p.Owner, under(&said), "", "about the note"))
		p.answerTo(p.send(p.Owner, under(&old), "", "the old thread"))

		p.Relay.AddMember(p.Channel, ann.Public())
		anns := p.send(ann, topLevel, "", "back again")
		check.Equal(p.T, "a newcomer's", p.answerTo(anns).Thread(), under(&anns))
		p.answerTo(p.send(p.Owner, under(&said), "", "more about the note"))
		check.Equal(p.T, "memories", p.memories(), []int{1, 1, 2, 2, 2, 1, 3, 2})
	})
}

func TestAPlainMentionCostsTwoCallsWhereverItIsAnswered(t *testing.T) {
	for _, asks := range []string{"", "top", "thread"} {
		for _, solo := range []bool{true, false} {
			runPlacing(t, Options{}, func(p placing) {
				p.backend.Duration, p.backend.Step = 0, 0
				if !solo {
					p.AddPerson("Ann")
				}
				p.answerTo(p.send(p.Owner, topLevel, asks, "first"))
				time.Sleep(time.Hour)
				before := p.Relay.Calls()
				p.answerTo(p.send(p.Owner, topLevel, asks, "second"))
				check.Equal(p.T, fmt.Sprintf("calls for %q, solo %t", asks, solo), p.Relay.Calls()-before, 2)
			})
		}
	}
}

func TestASubthreadIsAnsweredInPlaceWithItsThreadsMemory(t *testing.T) {
	runPlacing(t, Options{}, func(p placing) {
		ann := p.AddPerson("Ann")
		root := p.send(ann, topLevel, "", "one")
		p.answerTo(root)
		opener := p.send(ann, under(&root), "subthread", "two")
		check.Equal(p.T, "asked for", p.answerTo(opener).Thread(), under(&opener))
		check.Equal(p.T, "inside", p.answerTo(p.send(ann, under(&opener), "subthread", "three")).Thread(), under(&opener))
		check.Equal(p.T, "memories", p.memories(), []int{1, 1, 1})

		orphan := p.send(ann, under(&opener), "", "four")
		p.Relay.Delete(opener.ID)
		check.Equal(p.T, "after its parent was deleted", p.answerTo(orphan).Thread(), under(&root))
	})
}

func TestAReplyToAStatusMessageCorrectsItsTurn(t *testing.T) {
	for _, asks := range []string{"top", "thread"} {
		runPlacing(t, Options{}, func(p placing) {
			ann := p.AddPerson("Ann")
			e := p.send(ann, topLevel, asks, "deploy")
			want := message.ReplyPlace(&e, false).Thread
			time.Sleep(15 * time.Second)
			shown := &p.tagged("notice", "progress")[0]
			check.Equal(p.T, "the status message", shown.Thread(), want)
			correction := p.send(ann, under(shown), "", "to staging")
			answer := p.answerTo(correction)
			check.Equal(p.T, "one answer", p.answerTo(e).ID, answer.ID)
			check.Equal(p.T, "its place", answer.Thread(), want)
			check.Equal(p.T, "its request", answer.Tags.Named("buzz:request"), nostr.Tags{{"buzz:request", string(correction.ID)}})
		})
	}
}

func TestAtTheTopLevelOnlyTheAskerCorrectsOrStopsATurn(t *testing.T) {
	runPlacing(t, Options{ReplyAtTop: true}, func(p placing) {
		ann, bob := p.AddPerson("Ann"), p.AddPerson("Bob")
		anns := p.send(ann, topLevel, "", "deploy")
		bobs := p.send(bob, topLevel, "", "what time is it?")
		check.Equal(p.T, "answers", []string{p.answerTo(anns).Content, p.answerTo(bobs).Content}, []string{"answer 1", "answer 2"})

		anns, bobs = p.send(ann, topLevel, "", "deploy"), p.send(bob, topLevel, "", "never mind me")
		stop := p.send(bob, topLevel, "", "/stop")
		more := p.send(ann, topLevel, "", "to staging")
		check.Equal(p.T, "the reply to /stop", p.answerTo(stop).Thread(), topLevel)
		check.Equal(p.T, "Bob's answers", p.Answers(bobs), nil)
		check.Equal(p.T, "one answer for Ann", p.answerTo(anns).ID, p.answerTo(more).ID)

		anns, bobs = p.send(ann, topLevel, "", "deploy"), p.send(bob, topLevel, "", "still there?")
		check.Equal(p.T, "under the request", p.answerTo(p.send(p.Owner, under(&anns), "", "stop")).Content, "Stopped.")
		check.Equal(p.T, "Ann's answers, and Bob's", []int{len(p.Answers(anns)), len(p.Answers(bobs))}, []int{0, 1})
	})
}

func TestAReplyUnderARunningTopLevelRequestCorrectsIt(t *testing.T) {
	runPlacing(t, Options{}, func(p placing) {
		e := p.send(p.Owner, topLevel, "", "deploy")
		correction, thanks := p.send(p.Owner, under(&e), "", "to staging"), p.send(p.Owner, under(&e), "", "thanks")
		answer := p.answerTo(correction)
		check.Equal(p.T, "one answer", p.answerTo(e).ID, answer.ID)
		check.Equal(p.T, "places", []nostr.Thread{answer.Thread(), p.answerTo(thanks).Thread()}, []nostr.Thread{topLevel, under(&e)})
	})
}

func TestAnAnswerIsFoundAgainAfterTheStateIsLostAndThePlacementHasChanged(t *testing.T) {
	for _, wasTop := range []bool{true, false} {
		runPlacing(t, Options{ReplyAtTop: wasTop}, func(p placing) {
			e := p.send(p.AddPerson("Ann"), topLevel, "", "once")
			p.answerTo(e)
			db := store.New(t.TempDir())
			defer db.Close()
			fresh := newAgent(p.Env, db, p.backend)
			fresh.router.placer.top = !wasTop
			defer start(p.Env, fresh)()
			p.answerTo(submit(p.Env, fresh, e))
			check.Equal(p.T, "runs", len(p.backend.Runs()), 1)
		})
	}
}

func TestEachFailureAtTheTopLevelIsMarkedAndToldToItsAsker(t *testing.T) {
	runPlacing(t, Options{ReplyAtTop: true}, func(p placing) {
		p.backend.Down.Store(true)
		for i, name := range []string{"Ann", "Bob"} {
			e := p.send(p.AddPerson(name), topLevel, "", "hello")
			time.Sleep(time.Minute)
			notices := p.tagged("buzz:notice", "execution-failure")
			check.Equal(p.T, "notices", len(notices), i+1)
			last := &notices[len(notices)-1]
			got := []string{string(message.RequestOf(last)), last.Tags.Value("p"), last.Tags.Value("audience"), last.Tags.Value("e")}
			check.Equal(p.T, "request, p, audience and e", got, []string{string(e.ID), string(e.PubKey), "", ""})
		}
	})
}

func TestNoTurnRunsWhereTheAgentMayNotPost(t *testing.T) {
	runPlacing(t, Options{}, func(p placing) {
		ann := p.AddPerson("Ann")
		p.answerTo(p.send(ann, topLevel, "", "as a member"))
		p.Relay.AddGuest(p.Channel, p.Self())
		for range 2 {
			p.send(ann, topLevel, "", "as a guest")
			time.Sleep(time.Minute)
		}
		told := p.tagged("notice", "posting")
		check.Equal(p.T, "runs and notices", []int{len(p.backend.Runs()), len(told)}, []int{1, 1})
		check.Contains(p.T, told[0].Content, "`ops`", "I may not post there")
		check.Equal(p.T, "in a direct message", told[0].Channel() != p.Channel && told[0].Tags.Has("p", string(ann.Public())), true)
		p.Relay.AddBot(p.Channel, p.Self())
		p.answerTo(p.send(ann, topLevel, "", "as a member again"))
	})
}

func TestAGuestThatMayReplyAnswersInTheThread(t *testing.T) {
	runPlacing(t, Options{}, func(p placing) {
		p.Channel = p.Relay.AddChannel(relaytest.Channel{Members: []nostr.PubKey{p.Owner.Public()}, GuestReplies: true})
		p.Relay.AddGuest(p.Channel, p.Self())
		e := p.send(p.Owner, topLevel, "top", "hello")
		check.Equal(p.T, "place", p.answerTo(e).Thread(), under(&e))
	})
}

func TestAChangeOfRoleDecidesThePlaceOfTheNextAnswer(t *testing.T) {
	runPlacing(t, Options{}, func(p placing) {
		p.Channel = p.Relay.AddChannel(relaytest.Channel{Members: []nostr.PubKey{p.Owner.Public()}, Bots: []nostr.PubKey{p.Self()}, GuestReplies: true})
		check.Equal(p.T, "as a member", p.answerTo(p.send(p.Owner, topLevel, "top", "one")).Thread(), topLevel)
		p.Relay.AddGuest(p.Channel, p.Self())
		e := p.send(p.Owner, topLevel, "top", "two")
		check.Equal(p.T, "as a guest", p.answerTo(e).Thread(), under(&e))
		p.Relay.AddBot(p.Channel, p.Self())
		check.Equal(p.T, "as a member again", p.answerTo(p.send(p.Owner, topLevel, "top", "three")).Thread(), topLevel)
	})
}

func TestAHintGoesWhereAnAnswerWould(t *testing.T) {
	t.Run("at the top level", func(t *testing.T) {
		whileAsking(t, &removingBackend{}, func(w approvalWorld) {
			w.agent.router.placer.top = true
			w.hand(w.Ask(w.bob, "", "approve "+w.code()))
			check.Equal(w.T, "place", w.notices("hint")[0].Thread(), topLevel)
		})
	})
	t.Run("flat under the harness", func(t *testing.T) {
		whileAsking(t, &removingBackend{}, func(w approvalWorld) {
			w.agent.router.placer.underHarness = true
			w.hand(w.replyTo(w.bob, w.notices("approval")[0], "yes"))
			check.Equal(w.T, "place", w.notices("hint")[0].Thread(), under(&w.root))
		})
	})
}

func TestAGuestPostsOnTheAugustRelay(t *testing.T) {
	buzztest.RunOn(t, relaytest.Options{August: true}, func(env *buzztest.Env) {
		env.Relay.AddGuest(env.Channel, env.Self())
		a := newAgent(env, env.Store, &runtimetest.Backend{})
		start(env, a)
		e := submit(env, a, env.Ask(env.Owner, "", "hello"))
		time.Sleep(time.Minute)
		check.Equal(env.T, "answers", env.Answers(e), []string{"answer 1"})
	})
}

func TestAnApprovalAtTheTopLevelIsAnsweredThereAndIgnoresChatter(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		w, p := newApprovalWorld(env, &removingBackend{}), placing{Env: env}
		w.agent.router.placer.top = true
		e := w.hand(env.Ask(w.bob, "", "clean up"))
		request := p.tagged("notice", "approval")[0]
		check.Equal(env.T, "the request", []any{request.Channel(), request.Thread()}, []any{env.Channel, topLevel})

		chatter := env.Say(env.Owner, "", "yes")
		check.Equal(env.T, "chatter is taken", check.Must(w.agent.Admission.TakeApprovalAnswer(context.Background(), &chatter, false)), false)
		w.hand(env.Ask(env.Owner, "", "yes"))
		check.Equal(env.T, "the hint", p.tagged("notice", "hint")[0].Thread(), topLevel)
		w.hand(env.Ask(env.Owner, request.ID, "yes"))
		check.Equal(env.T, "the answer", p.answerTo(e).Thread(), topLevel)
		check.Equal(env.T, "runs, and the approver", []any{len(w.backend.inputs), w.backend.answers[0].By}, []any{1, string(env.Owner.Public())})
	})
}

func TestAQuestionAtTheTopLevelIsAnsweredThereOrUnderIt(t *testing.T) {
	for _, underIt := range []bool{true, false} {
		whenAsked(t, func(a *asked) {
			p := placing{Env: a.Env}
			submit(a.Env, a.agent, a.Ask(a.Owner, a.request.ID, "1"))
			p.answerTo(a.request)
			a.agent.router.placer.top = true
			e := submit(a.Env, a.agent, a.Ask(a.Owner, "", "deploy again"))
			time.Sleep(5 * time.Second)
			question := p.tagged("notice", "question")[1]
			check.Equal(a.T, "the question", question.Thread(), topLevel)
			var root nostr.ID
			if underIt {
				root = question.ID
			}
			submit(a.Env, a.agent, a.Ask(a.Owner, root, "2"))
			answer := p.answerTo(e)
			check.Equal(a.T, "the answer", []any{answer.Content, answer.Thread(), len(a.hermes.Runs())}, []any{"got production", topLevel, 2})
		}, whichCluster)
	}
}

func TestAGuestsTopLevelIsApartFromTheMembersAndAMemberCanStopIt(t *testing.T) {
	inTeam(t, func(a *teamAgent) {
		p := placing{Env: a.Env}
		a.restricted.Duration = 20 * time.Second
		a.start(true)
		a.agent.router.placer.top = true
		members := p.answerTo(a.ask(a.ann, "", "one"))
		guests := p.answerTo(a.ask(a.gus, members.ID, "two"))
		check.Equal(a.T, "runs, and a guest's answer", []any{len(a.full.Runs()), len(a.restricted.Runs()), message.IsForGuest(guests)}, []any{1, 1, true})
		running := a.ask(a.gus, "", "three")
		time.Sleep(time.Second)
		check.Equal(a.T, "the reply", p.answerTo(a.ask(a.ann, running.ID, "/stop")).Content, "Stopped.")
		check.Equal(a.T, "the guest's answers", a.Answers(running), nil)
	})
}

func TestAStopUnderAStatusMessageAtTheTopLevelSparesOthersWaitingRequests(t *testing.T) {
	runPlacing(t, Options{ReplyAtTop: true}, func(p placing) {
		ann, bob := p.AddPerson("Ann"), p.AddPerson("Bob")
		anns, bobs := p.send(ann, topLevel, "", "deploy"), p.send(bob, topLevel, "", "what time is it?")
		time.Sleep(15 * time.Second)
		stop := p.send(p.Owner, under(&p.tagged("notice", "progress")[0]), "", "stop")
		check.Equal(p.T, "the reply", p.answerTo(stop).Content, "Stopped.")
		check.Equal(p.T, "Ann's answers, and Bob's", []int{len(p.Answers(anns)), len(p.Answers(bobs))}, []int{0, 1})
	})
}

func TestAStopUnderAQuestionAtTheTopLevelStopsItsTurn(t *testing.T) {
	whenAsked(t, func(a *asked) {
		p := placing{Env: a.Env}
		submit(a.Env, a.agent, a.Ask(a.Owner, a.request.ID, "1"))
		p.answerTo(a.request)
		a.agent.router.placer.top = true
		submit(a.Env, a.agent, a.Ask(a.AddPerson("Ann"), "", "deploy again"))
		time.Sleep(5 * time.Second)
		stop := submit(a.Env, a.agent, a.Ask(a.Owner, p.tagged("notice", "question")[1].ID, "/stop"))
		check.Equal(a.T, "the reply", p.answerTo(stop).Content, "Stopped.")
	}, whichCluster)
}

func TestRetryInAChannelsConversationRepeatsOnlyWhatItIsAbout(t *testing.T) {
	runPlacing(t, Options{ReplyAtTop: true}, func(p placing) {
		ann, bob := p.AddPerson("Ann"), p.AddPerson("Bob")
		anns := p.send(ann, topLevel, "", "list the files")
		answer := p.answerTo(anns)
		p.answerTo(p.send(bob, topLevel, "", "deploy to production"))
		for _, at := range []nostr.Thread{topLevel, under(answer)} {
			check.Equal(p.T, "the reply", p.answerTo(p.send(ann, at, "", "/retry")).Content, notYourRequest)
		}
		p.answerTo(p.send(ann, under(&anns), "", "/retry"))
		check.Matches(p.T, p.backend.Runs()[2].Request.Input.Text, `Request from "Ann".*\n> list the files`)
		p.answerTo(p.send(bob, topLevel, "", "/retry"))
		check.Matches(p.T, p.backend.Runs()[3].Request.Input.Text, `Request from "Bob".*\n> deploy to production`)
	})
}

func TestAReplyUnderAWaitingRequestLeavesAnotherPersonsTurnAlone(t *testing.T) {
	runPlacing(t, Options{ReplyAtTop: true}, func(p placing) {
		ann, bob := p.AddPerson("Ann"), p.AddPerson("Bob")
		anns, bobs := p.send(ann, topLevel, "", "deploy"), p.send(bob, topLevel, "", "drop the test tables")
		p.answerTo(p.send(bob, under(&bobs), "", "only in staging"))
		check.Equal(p.T, "Ann's answer", p.answerTo(anns).Content, "answer 1")
	})
}

func TestNewInAThreadDoesNotWipeTheChannelsMemory(t *testing.T) {
	runPlacing(t, Options{ReplyAtTop: true}, func(p placing) {
		ann := p.AddPerson("Ann")
		answer := p.answerTo(p.send(ann, topLevel, "", "one"))
		check.Contains(p.T, p.answerTo(p.send(ann, under(answer), "", "/new")).Content, "at the channel's top level")
		check.Contains(p.T, p.answerTo(p.send(ann, under(answer), "", "/model default")).Content, "applies to the whole channel")
		p.answerTo(p.send(ann, topLevel, "", "two"))
		p.answerTo(p.send(ann, topLevel, "", "/new"))
		p.answerTo(p.send(ann, topLevel, "", "three"))
		check.Equal(p.T, "memories", p.memories(), []int{1, 1, 2})
	})
}
