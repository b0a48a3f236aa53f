package hires_test

import (
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/arc402"
	"buzz-hermes-acp/runtime/arc402/arc402test"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/store"
)

// held runs a test in which the hire h7 waits for its approver.
func held(t *testing.T, test func(tm *team, root, request nostr.Event)) {
	run(t, arc402test.Options{}, func(tm *team) {
		tm.start()
		tm.hire("7")
		test(tm, tm.only(tm.roots()), tm.only(tm.requests()))
	})
}

// countDecisions counts the approvals and rejections that reach the daemon, whether or not it takes them.
func (tm *team) countDecisions(reply func(string) string) *atomic.Int32 {
	var n atomic.Int32
	tm.daemon.Tamper.Store(new(func(command, line string) string {
		if command != "approve" && command != "reject" {
			return line
		}
		n.Add(1)
		return reply(line)
	}))
	return &n
}

func unchanged(line string) string { return line }

func TestAnApproversYesReachesTheDaemonOnce(t *testing.T) {
	held(t, func(tm *team, root, request nostr.Event) {
		decisions := tm.countDecisions(unchanged)
		check.Equal(tm.t, "the request's thread", request.Thread().Root, root.ID)
		check.Equal(tm.t, "notified", message.Tagged(&request), []nostr.PubKey{tm.Owner.Public()})
		tm.react(tm.Owner, request, "✅")
		tm.react(tm.Owner, request, "❌")
		time.Sleep(10 * time.Minute)
		check.Equal(tm.t, "decisions", decisions.Load(), 1)
		check.Equal(tm.t, "accepted", tm.daemon.Accepted(), []string{"7"})
		check.Matches(tm.t, strings.Join(tm.closing(request), "|"), "^✅ Approved by `[^|]*`.$")
		tm.wantSteps(root, "is accepted", "has no job at the daemon's worker")
		check.Equal(tm.t, "history", tm.history(), []string{"approved by reaction, released"})
	})
}

func TestAnApproversNoRejectsTheHire(t *testing.T) {
	held(t, func(tm *team, root, request nostr.Event) {
		tm.hear(tm.Ask(tm.Owner, root.ID, "deny "+codeOf(request)))
		rejected := check.Must(arc402test.Connect(tm.t, tm.daemon).Hire("h7"))
		check.Equal(tm.t, "at the daemon", []string{string(rejected.Status), rejected.Reason}, []string{"rejected", "denied in Buzz by " + tm.Owner.Public().Npub()})
		check.Contains(tm.t, tm.closing(request)[0], "❌ Denied by")
		tm.wantSteps(root, "❌ Hire `h7` is rejected.")
		check.Equal(tm.t, "history", tm.history(), []string{"denied by reply, withheld"})
		check.Equal(tm.t, "turns, and hires that are still followed", []int{len(tm.backend.Runs()), tm.followed()}, []int{0, 0})
	})
}

func TestOnlyAnApproversAnswerToTheRequestCounts(t *testing.T) {
	held(t, func(tm *team, root, request nostr.Event) {
		ann := tm.AddPerson("Ann")
		tm.react(ann, request, "✅")
		tm.hear(tm.Ask(ann, root.ID, "approve "+codeOf(request)))
		tm.hear(tm.Ask(tm.Owner, root.ID, "yes"))
		tm.Say(tm.Signer.Key, root.ID, "approve "+codeOf(request)) // as the model could, with its tools
		tm.react(tm.Signer.Key, request, "✅")
		tm.react(tm.Owner, root, "👍")
		check.Equal(tm.t, "status", tm.status(), arc402.Pending)
		check.Contains(tm.t, strings.Join(tm.Texts(nostr.KindMessage), "\n"), "Only an approver can answer", "I did not take that as an answer")
		check.Equal(tm.t, "turns and records", len(tm.backend.Runs())+len(tm.history()), 0)
	})
}

func TestABareYesToTheModelIsNoAnswerToTheRequest(t *testing.T) {
	held(t, func(tm *team, root, _ nostr.Event) {
		tm.hear(tm.Ask(tm.Owner, root.ID, "can you check this hirer?"))
		yes := tm.hear(tm.Ask(tm.Owner, root.ID, "yes please"))
		check.Equal(tm.t, "answers", tm.Answers(yes), []string{"answer 2"})
		check.Equal(tm.t, "status", tm.status(), arc402.Pending)
	})
}

func TestWithoutAnAnswerAHireStaysPendingForWeeks(t *testing.T) {
	held(t, func(tm *team, root, request nostr.Event) {
		tm.stop()
		time.Sleep(30 * 24 * time.Hour)
		tm.Write(func(tx *store.Tx) { tx.Prune(time.Now()) })
		tm.start()
		check.Equal(tm.t, "status", tm.status(), arc402.Pending)
		check.Equal(tm.t, "posts", len(tm.Posted(nostr.KindMessage))+len(tm.closing(request)), 2)
		tm.hear(tm.Say(tm.Owner, root.ID, "approve "+codeOf(request), nostr.Tag{"p", string(tm.Self())}))
		time.Sleep(settle)
		check.Equal(tm.t, "accepted", tm.daemon.Accepted(), []string{"7"})
		check.Lacks(tm.t, strings.Join(tm.Texts(nostr.KindMessage), "\n"), "No open request")
	})
}

func TestAnAnswerWaitsForTheDaemon(t *testing.T) {
	held(t, func(tm *team, root, request nostr.Event) {
		tm.daemon.Stop()
		tm.react(tm.Owner, request, "👍")
		time.Sleep(10 * time.Minute)
		tm.stop()
		tm.start()
		tm.wantSteps(root, "I cannot reach the daemon")
		tm.daemon.Start()
		time.Sleep(settle)
		check.Equal(tm.t, "accepted", tm.daemon.Accepted(), []string{"7"})
		check.Equal(tm.t, "history", tm.history(), []string{"approved by reaction, released"})
	})
}

func TestStatusSaysWhatAHireWaitsFor(t *testing.T) {
	held(t, func(tm *team, root, request nostr.Event) {
		want := func(words string) {
			tm.t.Helper()
			var got []string
			for _, f := range check.Must(buzz.ReadStatus(tm.Store)).FollowUps {
				got = append(got, f.Text, string(f.Place.Thread.Root))
			}
			check.Equal(tm.t, "what is open", got, []string{"ARC-402: Hire `h7` " + words, string(root.ID)})
		}
		want("waits for approval.")
		tm.daemon.Stop()
		tm.react(tm.Owner, request, "✅")
		want("has its answer, which waits for the daemon.")
		tm.daemon.Start()
		time.Sleep(settle)
		want("is accepted, and waits for somebody to deliver it.")
		arc402test.ReportDelivery(tm.t, tm.daemon, "7", "")
		time.Sleep(settle)
		check.Equal(tm.t, "how many are open", len(check.Must(buzz.ReadStatus(tm.Store)).FollowUps), 0)
	})
}

func TestADecisionFoundAtTheStartIsRecordedWithItsChannel(t *testing.T) {
	held(t, func(tm *team, _, request nostr.Event) {
		tm.stop()
		tm.react(tm.Owner, request, "❌")
		tm.start()
		check.Equal(tm.t, "the channel", tm.approvals()[0].ChannelName, "ops")
	})
}

func TestOpenRequestsTakeLittleOfTheRelaysQuota(t *testing.T) {
	for _, n := range []int{1, 50} {
		run(t, arc402test.Options{}, func(tm *team) {
			for i := range n {
				arc402test.Send(tm.t, tm.daemon, arc402test.NewOffer(strconv.Itoa(i), "work"))
			}
			tm.start()
			callsAMinute := func() int {
				before := tm.Relay.Calls()
				time.Sleep(time.Minute)
				return tm.Relay.Calls() - before
			}
			time.Sleep(5 * time.Minute)
			fresh := callsAMinute()
			time.Sleep(10 * time.Minute)
			old := callsAMinute()
			check.Equal(tm.t, "requests, and calls a minute while they are fresh and old", []int{len(tm.requests()), fresh, old}, []int{n, 30, 6})
		})
	}
}

func TestAnAnswerIsNotSentAgainWhenItsReplyIsLost(t *testing.T) {
	held(t, func(tm *team, _, request nostr.Event) {
		decisions := tm.countDecisions(func(string) string { return "" })
		tm.react(tm.Owner, request, "✅")
		check.Equal(tm.t, "decisions", decisions.Load(), 1)
		check.Contains(tm.t, tm.closing(request)[0], "✅ Approved by")
	})
}

func TestAnAnswerThatTheDaemonRefusesIsAskedForAnew(t *testing.T) {
	held(t, func(tm *team, _, request nostr.Event) {
		decisions := tm.countDecisions(func(string) string {
			tm.daemon.DB.SetStatus("h7", arc402.Pending, "")
			return `{"ok":false,"error":"the wallet is frozen"}`
		})
		tm.react(tm.Owner, request, "✅")
		time.Sleep(time.Minute)
		check.Equal(tm.t, "decisions and requests", []int{int(decisions.Load()), len(tm.requests())}, []int{1, 2})
		check.Contains(tm.t, tm.closing(request)[0], "still pending", "the wallet is frozen")
		tm.daemon.Tamper.Store(nil)
		tm.react(tm.Owner, tm.requests()[1], "✅")
		check.Equal(tm.t, "history", tm.history(), []string{"approved by reaction, withheld", "approved by reaction, released"})
	})
}

func TestATypedAnswerIsFoundBehindMuchOtherTalk(t *testing.T) {
	held(t, func(tm *team, root, request nostr.Event) {
		tm.stop()
		tm.Say(tm.Owner, root.ID, "approve "+codeOf(request))
		for i := range 210 {
			time.Sleep(time.Second)
			tm.Say(tm.Owner, "", "other talk "+strconv.Itoa(i))
		}
		tm.start()
		check.Equal(tm.t, "accepted", tm.daemon.Accepted(), []string{"7"})
	})
}

func TestARequestClosesWithWhatTheDaemonDid(t *testing.T) {
	for name, c := range map[string]struct {
		status         arc402.Status
		reason, emoji  string
		closing, entry string
		step           string
	}{
		"approved there": {arc402.Accepted, "", "", "Closed without an answer here: the daemon had accepted", "approved by daemon, released", "is accepted"},
		"rejected there": {arc402.Rejected, "too dear", "", "the daemon had rejected", "denied by daemon, withheld", "is rejected: `too dear`"},
		"timed out":      {arc402.Rejected, "approval_timeout", "", "the daemon had rejected", "denied by timeout, withheld", "nobody answered"},
		"a late yes":     {arc402.Rejected, "approval_timeout", "✅", "said yes, but the daemon had rejected", "approved by reaction, withheld", "is rejected"},
		"a late no":      {arc402.Accepted, "", "❌", "said no, but the daemon had accepted", "denied by reaction, released", "is accepted"},
		"a false report": {arc402.Delivered, "", "✅", "said yes, but the daemon no longer held", "approved by reaction, maybe", "has no files"},
		"only a report":  {arc402.Delivered, "", "", "the daemon no longer held", "denied by withdrawn, maybe", "has no files"},
	} {
		t.Run(name, func(t *testing.T) {
			held(t, func(tm *team, root, request nostr.Event) {
				decisions := tm.countDecisions(unchanged)
				tm.stop()
				if c.emoji != "" {
					tm.react(tm.Owner, request, c.emoji)
				}
				tm.daemon.DB.SetStatus("h7", c.status, c.reason)
				tm.start()
				check.Contains(tm.t, strings.Join(tm.closing(request), ""), c.closing)
				check.Equal(tm.t, "history", tm.history(), []string{c.entry})
				check.Equal(tm.t, "decisions", decisions.Load(), 0)
				tm.wantSteps(root, c.step)
			})
		})
	}
}

func TestAYesNeverGoesToAnotherHireWithTheSameID(t *testing.T) {
	held(t, func(tm *team, root, request nostr.Event) {
		tm.stop()
		tm.react(tm.Owner, request, "✅")
		tm.daemon.DB.Lose()
		tm.send(arc402test.NewOffer("7", "Something else entirely."))
		tm.start()
		check.Equal(tm.t, "status", tm.status(), arc402.Pending)
		tm.wantSteps(root, "no longer known")
		check.Contains(tm.t, tm.roots()[1].Content, "Something else entirely.")
		tm.react(tm.Owner, tm.requests()[1], "❌")
		check.Equal(tm.t, "history", tm.history(), []string{"approved by reaction, maybe", "denied by reaction, withheld"})
	})
}

func TestARequestThatWaitedLongInTheOutboxTakesAnswers(t *testing.T) {
	run(t, arc402test.Options{}, func(tm *team) {
		tm.start()
		tm.Relay.SetFault(func(c relaytest.Call) (f relaytest.Fault) {
			if c.Event != nil && c.Event.Tags.Has("notice", "approval") {
				f.Status = http.StatusServiceUnavailable
			}
			return f
		})
		tm.hire("7")
		time.Sleep(time.Hour)
		tm.Relay.SetFault(nil)
		time.Sleep(5 * time.Minute)
		request := tm.only(tm.requests())
		tm.react(tm.Owner, request, "✅")
		check.Equal(tm.t, "accepted", tm.daemon.Accepted(), []string{"7"})
		check.Equal(tm.t, "edits", len(tm.closing(request)), 1)
	})
}

func TestAnApproverOutsideTheChannelIsAskedInADirectMessage(t *testing.T) {
	run(t, arc402test.Options{}, func(tm *team) {
		ines := nostr.GenerateKey()
		tm.opts.Approvers = []nostr.PubKey{ines.Public()}
		tm.start()
		tm.hire("7")
		requests := tm.requests()
		check.Equal(tm.t, "requests", len(requests), 2)
		check.Contains(tm.t, requests[1].Content, "`0.05` ETH", "> Compare three offers.", "May the daemon accept hire `h7`?")
		tm.react(ines, requests[1], "✅")
		check.Equal(tm.t, "history", tm.history(), []string{"approved by direct message, released"})
		check.Equal(tm.t, "edits", len(tm.closing(requests[0]))+len(tm.closing(requests[1])), 2)
	})
}

func TestAnApproverIsAskedAlthoughTheDirectMessageFailedAtFirst(t *testing.T) {
	run(t, arc402test.Options{}, func(tm *team) {
		ines := nostr.GenerateKey()
		tm.opts.Approvers = []nostr.PubKey{ines.Public()}
		tm.start()
		tm.Relay.SetFault(func(c relaytest.Call) (f relaytest.Fault) {
			if c.Event != nil && c.Event.Kind == message.OpenDM(ines.Public()).Kind {
				f.Status = http.StatusServiceUnavailable
			}
			return f
		})
		tm.hire("7")
		tm.Relay.SetFault(nil)
		time.Sleep(time.Minute)
		check.Equal(tm.t, "the request and its copy", len(tm.requests()), 2)
	})
}

func TestWithoutApproversAHireStaysPending(t *testing.T) {
	run(t, arc402test.Options{}, func(tm *team) {
		tm.opts.Approvers = []nostr.PubKey{tm.Self()}
		tm.start()
		tm.hire("7")
		tm.wantSteps(tm.only(tm.roots()), "no approver is known")
		check.Equal(tm.t, "status", tm.status(), arc402.Pending)
	})
}

func TestRestartsAndASecondProcessRepeatNothing(t *testing.T) {
	for seed := range uint64(3) {
		run(t, arc402test.Options{}, func(tm *team) {
			random, decisions, answered := rand.New(rand.NewPCG(seed, 0)), tm.countDecisions(unchanged), 0
			tm.startOn(tm.Store)
			for i := range 100 {
				if i < 10 {
					arc402test.Send(tm.t, tm.daemon, arc402test.NewOffer(strconv.Itoa(i), "work"))
				}
				if requests := tm.requests(); answered < len(requests) {
					tm.Post(tm.Owner, nostr.Event{Kind: nostr.KindReaction, Content: "❌", Tags: nostr.Tags{{"e", string(requests[answered].ID)}}})
					answered++
				}
				stopLast := tm.stop
				tm.startOn(tm.OtherProcess())
				time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
				stopLast()
				time.Sleep(time.Duration(random.IntN(2500)) * time.Millisecond)
			}
			time.Sleep(time.Minute)
			check.Equal(tm.t, "threads, requests, edits, decisions and records",
				[]int{len(tm.roots()), len(tm.requests()), len(tm.Posted(nostr.KindEdit)), int(decisions.Load()), len(tm.history())}, []int{10, 10, 10, 10, 10})
			for _, root := range tm.roots() {
				tm.wantSteps(root, "is rejected")
			}
		})
	}
}
