package buzz

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/status"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/memnet"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

const questionTimeout = time.Minute

var whichCluster = hermestest.Clarify("Which cluster?", false, "staging", "production", "Cancel")

// asked is a thread in which the model has asked the owner a question. The model asks each of its
// questions in turn, and then says what it was answered.
type asked struct {
	*buzztest.Env
	hermes  *hermestest.Server
	backend *hermes.Backend
	agent   *Agent
	stop    func()
	request nostr.Event
}

func whenAsked(t *testing.T, test func(*asked), questions ...hermestest.Reply) {
	whenAskedFor(t, questionTimeout, test, questions...)
}

// whenAskedFor is [whenAsked] with the time for which Hermes waits.
func whenAskedFor(t *testing.T, timeout time.Duration, test func(*asked), questions ...hermestest.Reply) {
	whenAboutToAsk(t, timeout, func(a *asked) {
		time.Sleep(5 * time.Second)
		test(a)
	}, questions...)
}

// whenAboutToAsk is [whenAskedFor] at the moment before the model asks.
func whenAboutToAsk(t *testing.T, timeout time.Duration, test func(*asked), questions ...hermestest.Reply) {
	script := func(p hermestest.Prompt) hermestest.Reply {
		if strings.HasSuffix(p.Input, "ping") {
			return hermestest.Say("pong")
		}
		if p.Round < len(questions) {
			time.Sleep(time.Millisecond) // so that the owner's second message comes first, though within the same second
			return questions[p.Round]
		}
		var answers []string
		for _, result := range p.ToolResults {
			answers = append(answers, gjson.Get(result, "user_response").String())
		}
		return hermestest.Say("got " + strings.Join(append(answers, p.Steers...), " + "))
	}
	buzztest.Run(t, func(env *buzztest.Env) {
		env.Relay.Seed(env.Owner.Sign(nostr.Event{Kind: nostr.KindProfile, Content: `{"name":"Owner"}`}))
		listener := memnet.Listen()
		server := hermestest.Start(hermestest.Options{Generation: hermestest.Durable, Script: script, ApprovalTimeout: timeout, Listener: listener})
		defer server.Close()
		transport := &http.Transport{DialContext: listener.Dial}
		defer transport.CloseIdleConnections()
		a := &asked{Env: env, hermes: server, backend: hermes.New(hermes.Options{URL: server.URL(), Key: server.Key(), HTTP: &http.Client{Transport: transport}})}
		a.start()
		defer func() { a.stop() }()
		a.request = submit(env, a.agent, env.Ask(env.Owner, "", "deploy"))
		env.Say(env.Owner, a.request.ID, "written before the question")
		test(a)
	})
}

func (a *asked) start() {
	a.agent = newAgent(a.Env, a.OtherProcess(), a.backend)
	a.stop = start(a.Env, a.agent)
}

func (a *asked) posts() []nostr.Event {
	return slices.DeleteFunc(a.Posted(nostr.KindMessage), func(e nostr.Event) bool { return !e.Tags.Has("notice", "question") })
}

func (a *asked) react(by *nostr.SecretKey, emojis ...string) {
	for _, emoji := range emojis {
		a.Post(by, nostr.Event{Kind: nostr.KindReaction, Content: emoji, Tags: nostr.Tags{{"e", string(a.posts()[0].ID)}}})
		time.Sleep(2 * time.Second)
	}
}

// want checks, half a minute later, the one answer of the one run, and how the one question was closed.
func (a *asked) want(answer, closing string) {
	a.T.Helper()
	time.Sleep(30 * time.Second)
	check.Equal(a.T, "answers", strings.Join(a.Answers(a.request), "|"), answer)
	check.Equal(a.T, "runs and questions", []int{len(a.hermes.Runs()), len(a.posts())}, []int{1, 1})
	edits := a.Relay.Events(nostr.Filter{Kinds: []nostr.Kind{nostr.KindEdit}, Refs: []nostr.ID{a.posts()[0].ID}})
	check.Equal(a.T, "edits of the question", len(edits), 1)
	check.Contains(a.T, edits[0].Content, closing)
	check.Lacks(a.T, edits[0].Content, "Reply ")
}

func TestAnAnswerIsTakenOnceHoweverItArrives(t *testing.T) {
	for name, answer := range map[string]func(*asked){
		"untagged":   func(a *asked) { a.Say(a.Owner, a.request.ID, "2") },
		"handed in":  func(a *asked) { submit(a.Env, a.agent, a.Ask(a.Owner, a.request.ID, "Production.")) },
		"a reaction": func(a *asked) { a.react(a.Owner, "👍", "2️⃣") },
		"handed in after it was found": func(a *asked) {
			e := a.Ask(a.Owner, a.request.ID, "2")
			time.Sleep(time.Second)
			submit(a.Env, a.agent, e)
		},
		"handed to another process": func(a *asked) {
			_, err := newAgent(a.Env, a.OtherProcess(), a.backend).Handle(context.Background(), Batch{Events: []nostr.Event{a.Ask(a.Owner, a.request.ID, "2")}}, nil)
			check.NoError(a.T, err)
		},
		"from a slow clock": func(a *asked) {
			e := message.ReplyPlace(&a.request, false).Event("2")
			e.CreatedAt = nostr.Now() - 60
			a.Post(a.Owner, e)
		},
		"while no process runs": func(a *asked) {
			a.stop()
			a.Say(a.Owner, a.request.ID, "2")
			time.Sleep(10 * time.Second)
			a.start()
		},
		"after a restart": func(a *asked) {
			a.stop()
			a.start()
			time.Sleep(10 * time.Second)
			a.react(a.Owner, "2️⃣")
		},
		"while Hermes fails for a time": func(a *asked) {
			until := time.Now().Add(20 * time.Second)
			a.hermes.SetFault(func(r *http.Request) (fault hermestest.Fault) {
				fault.DropBefore = strings.HasSuffix(r.URL.Path, "/clarify") && time.Now().Before(until)
				return fault
			})
			a.Say(a.Owner, a.request.ID, "2")
		},
	} {
		t.Run(name, func(t *testing.T) {
			whenAsked(t, func(a *asked) {
				answer(a)
				a.want("got production", "✅ `Owner` answered: `production`")
			}, whichCluster)
		})
	}
}

func TestOnlyTheAskersWordsToTheAgentAnswer(t *testing.T) {
	whenAsked(t, func(a *asked) {
		bob := a.AddPerson("Bob")
		a.Say(bob, a.request.ID, "1")
		a.react(bob, "1️⃣")
		a.Say(a.Owner, "", "1")
		a.Say(a.Owner, a.request.ID, "@Bob what do you think?", nostr.Tag{"p", string(bob.Public())})
		command := submit(a.Env, a.agent, a.Ask(a.Owner, a.request.ID, "/status"))
		time.Sleep(10 * time.Second)
		check.Contains(a.T, strings.Join(a.Answers(command), ""), "has been running")
		submit(a.Env, a.agent, a.Ask(a.Owner, a.request.ID, "/canary"))
		a.want("got /canary", "`/canary`")
	}, whichCluster)
}

// failQuestions makes the relay treat each attempt to post a question with a fault, for a time.
func (a *asked) failQuestions(length time.Duration, fault relaytest.Fault) {
	until := time.Now().Add(length)
	a.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		if c.Event != nil && c.Event.Tags.Has("notice", "question") && time.Now().Before(until) {
			return fault
		}
		return relaytest.Fault{}
	})
}

func TestAMessageFromBeforeTheQuestionAppearedIsNoAnswer(t *testing.T) {
	untagged := func(a *asked) { a.Say(a.Owner, a.request.ID, "1") }
	for name, c := range map[string]struct {
		fault relaytest.Fault
		write func(*asked)
		want  string
	}{
		"a failing relay": {relaytest.Fault{Status: http.StatusServiceUnavailable}, untagged, "got production"},
		"a slow relay":    {relaytest.Fault{Delay: 4 * time.Second}, untagged, "got production"},
		"a correction": {relaytest.Fault{Delay: 4 * time.Second}, func(a *asked) {
			submit(a.Env, a.agent, a.Ask(a.Owner, a.request.ID, "use the new image"))
		}, `(?s)got production \+ .*use the new image.*`},
		"while no process runs": {relaytest.Fault{Status: http.StatusServiceUnavailable}, func(a *asked) {
			a.stop()
			untagged(a)
			time.Sleep(5 * time.Second)
			a.start()
		}, "got production"},
	} {
		t.Run(name, func(t *testing.T) {
			whenAboutToAsk(t, questionTimeout, func(a *asked) {
				a.failQuestions(4*time.Second, c.fault)
				time.Sleep(2 * time.Second)
				check.Equal(a.T, "questions so far", len(a.posts()), 0)
				c.write(a)
				time.Sleep(15 * time.Second)
				check.Equal(a.T, "answers so far", len(a.Answers(a.request)), 0)
				a.Say(a.Owner, a.request.ID, "2")
				time.Sleep(30 * time.Second)
				check.Matches(a.T, strings.Join(a.Answers(a.request), "|"), "^"+c.want+"$")
			}, whichCluster)
		})
	}
}

// failFromTheQuestion gives the first attempt to post a question one fault, and every call in the time after it another.
func (a *asked) failFromTheQuestion(first, later relaytest.Fault, length time.Duration) {
	var until atomic.Int64
	a.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		switch {
		case c.Event != nil && c.Event.Tags.Has("notice", "question") && until.CompareAndSwap(0, time.Now().Add(length).UnixNano()):
			return first
		case time.Now().UnixNano() < until.Load():
			return later
		}
		return relaytest.Fault{}
	})
}

func TestAnOutageOfTheRelayMakesNoEarlierMessageAnAnswer(t *testing.T) {
	for _, fault := range []relaytest.Fault{
		{Status: http.StatusServiceUnavailable},
		{Status: http.StatusTooManyRequests},
		{Status: http.StatusTooManyRequests, Refuse: "rate-limited: quota exceeded; retry in 3s"},
	} {
		for length := 2500 * time.Millisecond; length < 6*time.Second; length += 500 * time.Millisecond {
			whenAboutToAsk(t, questionTimeout, func(a *asked) {
				a.failFromTheQuestion(fault, fault, length)
				time.Sleep(time.Second)
				a.Say(a.Owner, a.request.ID, "1")
				time.Sleep(20 * time.Second)
				a.Say(a.Owner, a.request.ID, "2")
				a.want("got production", "✅")
			}, whichCluster)
		}
	}
}

func TestACorrectionIsNoAnswerThoughTheRelayIsSlowAndCannotBeRead(t *testing.T) {
	whenAboutToAsk(t, questionTimeout, func(a *asked) {
		a.failFromTheQuestion(relaytest.Fault{Delay: 6 * time.Second}, relaytest.Fault{Status: http.StatusServiceUnavailable}, 6*time.Second)
		time.Sleep(2 * time.Second)
		submit(a.Env, a.agent, a.Ask(a.Owner, a.request.ID, "use the new image"))
		time.Sleep(15 * time.Second)
		a.Say(a.Owner, a.request.ID, "2")
		time.Sleep(30 * time.Second)
		check.Matches(a.T, strings.Join(a.Answers(a.request), "|"), `(?s)^got production \+ .*use the new image`)
	}, whichCluster)
}

func TestAnAnswerCountsThoughTheRelayFailsRightAfterTakingTheQuestion(t *testing.T) {
	whenAboutToAsk(t, questionTimeout, func(a *asked) {
		a.failFromTheQuestion(relaytest.Fault{DropAck: true}, relaytest.Fault{Status: http.StatusServiceUnavailable}, 3*time.Second)
		time.Sleep(2 * time.Second)
		submit(a.Env, a.agent, a.Ask(a.Owner, a.request.ID, "2"))
		a.want("got production", "✅")
	}, whichCluster)
}

func TestAQuestionStaysOpenThoughItsRepeatIsRefused(t *testing.T) {
	whenAboutToAsk(t, questionTimeout, func(a *asked) {
		a.failFromTheQuestion(relaytest.Fault{DropAck: true}, relaytest.Fault{}, 0)
		time.Sleep(100 * time.Millisecond)
		a.failQuestions(time.Hour, relaytest.Fault{Refuse: "invalid: too old"})
		time.Sleep(5 * time.Second)
		a.Say(a.Owner, a.request.ID, "2")
		a.want("got production", "✅")
	}, whichCluster)
}

func TestAQuestionCanBeAnsweredThoughTheRelayNeverConfirmsIt(t *testing.T) {
	for _, after := range []time.Duration{2 * time.Second, 30 * time.Second} {
		whenAboutToAsk(t, questionTimeout, func(a *asked) {
			a.failQuestions(time.Hour, relaytest.Fault{DropAck: true})
			time.Sleep(after)
			submit(a.Env, a.agent, a.Ask(a.Owner, a.request.ID, "2"))
			a.want("got production", "✅")
		}, whichCluster)
	}
}

func TestAStopWordThatIsAChoiceAnswers(t *testing.T) {
	whenAsked(t, func(a *asked) {
		submit(a.Env, a.agent, a.Ask(a.Owner, a.request.ID, "cancel"))
		a.want("got Cancel", "`Cancel`")
	}, whichCluster)
}

func TestSeveralChoicesAreTakenByReplyOrByReactions(t *testing.T) {
	for want, answer := range map[string]func(*asked){
		`["eu, west","us"]`: func(a *asked) { a.Say(a.Owner, a.request.ID, "1 and 3") },
		`["asia","us"]`:     func(a *asked) { a.react(a.Owner, "3️⃣", "2️⃣", "✅") },
		`["none, for now"]`: func(a *asked) { a.Say(a.Owner, a.request.ID, "none, for now") },
	} {
		whenAsked(t, func(a *asked) {
			answer(a)
			a.want("got "+want, "✅")
		}, hermestest.Clarify("Where?", true, "eu, west", "asia", "us"))
	}
}

func TestAThumbAnswersAYesOrNoQuestion(t *testing.T) {
	whenAsked(t, func(a *asked) {
		a.react(a.Owner, "👎🏽")
		a.want("got No, wait", "✅")
	}, hermestest.Clarify("Now?", false, "Yes", "No, wait", "Nobody knows"))
}

func TestOneAnswerServesOneQuestion(t *testing.T) {
	whenAsked(t, func(a *asked) {
		for _, text := range []string{"2", "at noon"} {
			a.Say(a.Owner, a.request.ID, text)
			time.Sleep(10 * time.Second)
		}
		check.Equal(a.T, "answers", a.Answers(a.request), []string{"got production + at noon"})
	}, whichCluster, hermestest.Clarify("When?", false))
}

func TestAQuestionIsClosedWhenItCanNoLongerBeAnswered(t *testing.T) {
	t.Run("timeout", func(t *testing.T) {
		whenAsked(t, func(a *asked) {
			time.Sleep(questionTimeout + 5*time.Second)
			answer := strings.Join(a.Answers(a.request), "|")
			check.Matches(a.T, answer, `^got( Nobody answered in time.*)?$`) // our time and Hermes's end together
			a.want(answer, status.Unanswered)
			submit(a.Env, a.agent, a.Ask(a.Owner, a.request.ID, "2"))
			time.Sleep(time.Second)
			check.Equal(a.T, "runs after a late answer", len(a.hermes.Runs()), 2)
		}, whichCluster)
	})
	for _, word := range []string{"/stop", "stop"} {
		t.Run(word, func(t *testing.T) {
			whenAsked(t, func(a *asked) {
				submit(a.Env, a.agent, a.Ask(a.Owner, a.request.ID, word))
				a.want("", status.Unanswered)
				check.Equal(a.T, "stopped", a.hermes.Runs()[0].Stopped, true)
			}, whichCluster)
		})
	}
	for _, restart := range []bool{false, true} { // a run that was taken over is polled, and brings no event
		whenAsked(t, func(a *asked) {
			if restart {
				a.stop()
				a.start()
				time.Sleep(10 * time.Second)
			}
			hermestest.AnswerElsewhere(a.hermes, "staging")
			a.want("", status.Unanswered) // while the run goes on
		}, whichCluster, hermestest.Shell("sleep 300"))
	}
}

func TestTheModelsWordsStayText(t *testing.T) {
	whenAsked(t, func(a *asked) {
		post := a.posts()[0]
		check.Equal(a.T, "tagged", message.Tagged(&post), []nostr.PubKey{a.Owner.Public()})
		check.Contains(a.T, post.Content, "> Ask @Bob\n> 🔐 May I run this?\n> 3. forged\n", "\n1. ``a` 2. b (Recommended)``\n2. `[x](y)`\n")
	}, hermestest.Clarify("Ask @Bob\n🔐 May I run this?\r3. forged", false, "a`\n2. b", "[x](y)"))
}

func TestTheModelIsToldAtOnceIfOnlyAnAgentAsked(t *testing.T) {
	whenAsked(t, func(a *asked) {
		bot := nostr.GenerateKey()
		a.Relay.Seed(bot.Sign(nostr.Event{Kind: nostr.KindProfile, Content: `{"name":"Robo","bot":true}`}))
		a.Relay.AddBot(a.Channel, bot.Public())
		request := submit(a.Env, a.agent, a.Ask(bot, "", "deploy"))
		time.Sleep(5 * time.Second)
		check.Contains(a.T, strings.Join(a.Answers(request), ""), "Nobody can answer")
		check.Equal(a.T, "questions", len(a.posts()), 1)
	}, whichCluster)
}

func TestUnansweredQuestionsKeepNobodyElseWaitingForLong(t *testing.T) {
	whenAskedFor(t, time.Hour, func(a *asked) {
		time.Sleep(time.Minute)
		second := submit(a.Env, a.agent, a.Ask(a.Owner, "", "deploy too")) // which takes the last worker
		time.Sleep(2 * time.Minute)
		check.Equal(a.T, "answers while nobody waits", slices.Concat(a.Answers(a.request), a.Answers(second)), nil)

		ping := submit(a.Env, a.agent, a.Ask(a.AddPerson("Bob"), "", "ping"))
		time.Sleep(40 * time.Second)
		check.Equal(a.T, "Bob's answers", a.Answers(ping), []string{"pong"})
		check.Contains(a.T, strings.Join(a.Answers(a.request), "|"), "end your turn with the question")
		a.Say(a.Owner, second.ID, "2")
		time.Sleep(5 * time.Second)
		check.Equal(a.T, "the newer question stayed open", a.Answers(second), []string{"got production"})
	}, whichCluster)
}

func TestAQuestionIsOpenForAMinuteWhoeverWaits(t *testing.T) {
	whenAskedFor(t, time.Hour, func(a *asked) {
		submit(a.Env, a.agent, a.Ask(a.Owner, "", "deploy too"))
		ping := submit(a.Env, a.agent, a.Ask(a.AddPerson("Bob"), "", "ping"))
		time.Sleep(50 * time.Second)
		a.Say(a.Owner, a.request.ID, "2")
		time.Sleep(3 * time.Second)
		check.Equal(a.T, "answers", slices.Concat(a.Answers(a.request), a.Answers(ping)), []string{"got production", "pong"})
	}, whichCluster)
}

func TestAQuestionHoldsAProcessOfTheHarnessForFiveMinutes(t *testing.T) {
	whenAskedFor(t, time.Hour, func(a *asked) {
		pooled := showingAgent(a.Env, a.backend, func(o *Options) { o.Store, o.UnderHarness = a.OtherProcess(), true })
		defer a.Go(func(ctx context.Context) { pooled.Run(ctx, 0) })()
		request, began := a.Ask(a.Owner, "", "deploy too"), time.Now()
		time.AfterFunc(time.Minute, func() { check.Contains(a.T, strings.Join(shownNow(a.Env), "|"), "Waiting for an answer") })
		_, err := pooled.Handle(context.Background(), Batch{Events: []nostr.Event{request}}, nil)
		check.NoError(a.T, err)
		check.Equal(a.T, "held for", time.Since(began).Round(time.Minute), 5*time.Minute)
		check.Contains(a.T, strings.Join(a.Answers(request), "|"), "end your turn with the question")
	}, whichCluster)
}

func TestAnotherPersonsCorrectionLeavesAQuestionOpenAndIsReadWithItsAnswer(t *testing.T) {
	for name, agent := range map[string]func(*asked) *Agent{
		"steered": func(a *asked) *Agent { return a.agent },
		"paused":  func(a *asked) *Agent { return newAgent(a.Env, a.OtherProcess(), a.backend) },
	} {
		t.Run(name, func(t *testing.T) {
			whenAsked(t, func(a *asked) {
				submit(a.Env, agent(a), a.Ask(a.AddPerson("Bob"), a.request.ID, "not before noon"))
				time.Sleep(10 * time.Second)
				check.Equal(a.T, "model calls while the question is open", len(a.hermes.Prompts()), 1)
				a.Say(a.Owner, a.request.ID, "2")
				time.Sleep(30 * time.Second)
				prompts := a.hermes.Prompts()
				last := prompts[len(prompts)-1]
				check.Contains(a.T, fmt.Sprint(last.History, last.ToolResults), `"user_response":"production"`)
				check.Contains(a.T, fmt.Sprint(last.Input, last.Steers), "not before noon")
			}, whichCluster)
		})
	}
}
