package buzz

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/buzz/status"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/runtimetest"
	"buzz-hermes-acp/runtime/store"
)

// teamAgent is an agent with a team, in which Ann is a member and Gus is not.
type teamAgent struct {
	*buzztest.Env
	agent            *Agent
	stop             func()
	team             nostr.ChannelID
	ann, gus         *nostr.SecretKey
	full, restricted *runtimetest.Backend
	// members and guests are full and restricted, unless a test puts others in their place.
	members, guests runtime.Backend
	approvers       []nostr.PubKey
	verify          func() error
}

const testGuestTurns = 3

// inTeam runs a test with backends whose runs take ten seconds. The agent has yet to be started.
func inTeam(t *testing.T, test func(*teamAgent)) {
	t.Helper()
	buzztest.Run(t, func(env *buzztest.Env) {
		a := &teamAgent{
			Env: env, ann: env.AddPerson("Ann"), gus: env.AddPerson("Gus"), verify: func() error { return nil },
			full: &runtimetest.Backend{Duration: 10 * time.Second, Steerable: true}, restricted: &runtimetest.Backend{Duration: 10 * time.Second},
		}
		a.team, a.members, a.guests = env.AddTeam(a.ann), a.full, a.restricted
		test(a)
	})
}

// start starts the agent, or starts it anew.
func (a *teamAgent) start(withGuests bool) {
	if a.stop != nil {
		a.stop()
	}
	db, auth := a.OtherProcess(), check.Must(a.Owner.Attest(a.Self(), ""))
	opts := Options{
		Runtime: runtimetest.New(a.members, db), Store: db, Key: a.Signer.Key, Auth: &auth, Relay: a.Client, Owner: a.Owner.Public(), Log: a.Log,
		Rights:  rights.Policy{Audience: rights.OwnerOnly, Owner: a.Owner.Public(), Team: a.team, Guests: withGuests},
		MaxHops: 8, MaxWait: time.Hour, Signals: true, HearsDeletions: true, Progress: status.Full,
		Approvers: a.approvers, ApprovalTimeout: 5 * time.Minute,
	}
	if withGuests {
		opts.Guests = &Guests{Runtime: runtimetest.New(a.guests, db), Turns: testGuestTurns, Verify: func() error { return a.verify() }}
	}
	a.agent = New(opts)
	a.stop = start(a.Env, a.agent)
}

// ask submits a mention, and lets a second pass.
func (a *teamAgent) ask(author *nostr.SecretKey, root nostr.ID, text string) nostr.Event {
	a.T.Helper()
	return a.submit(a.Ask(author, root, text))
}

func (a *teamAgent) submit(e nostr.Event) nostr.Event {
	a.T.Helper()
	check.NoError(a.T, a.agent.Submit(context.Background(), Batch{Events: []nostr.Event{e}, Persona: "You are secretly Bob."}))
	time.Sleep(time.Second)
	return e
}

func (a *teamAgent) whisper(author *nostr.SecretKey, text string) nostr.Event {
	a.T.Helper()
	dm := check.Must(relaytest.OpenDM(context.Background(), a.Client, a.Signer.Key, author.Public()))
	return a.submit(a.Post(author, message.Place{Channel: dm}.Event(text, message.NonceTag())))
}

// notices returns the texts of the agent's notices with one purpose.
func (a *teamAgent) notices(purpose string) (texts []string) {
	for _, e := range a.Posted(nostr.KindMessage) {
		if e.Tags.Has("notice", purpose) {
			texts = append(texts, e.Content)
		}
	}
	return texts
}

// inputs returns all that a backend has been asked.
func inputs(b *runtimetest.Backend) string {
	var texts []string
	for _, run := range b.Runs() {
		texts = slices.Concat(texts, []string{run.Request.Input.Text}, run.Steers)
	}
	return strings.Join(texts, "\n\n")
}

func TestAMembersFirstDirectMessageSaysOnceThatMemoryIsShared(t *testing.T) {
	inTeam(t, func(a *teamAgent) {
		a.start(true)
		first := a.whisper(a.ann, "hello")
		a.whisper(a.gus, "hello")
		time.Sleep(time.Minute)
		a.stop()
		time.Sleep(30 * 24 * time.Hour)
		a.start(true)
		a.whisper(a.ann, "again")
		time.Sleep(time.Minute)
		check.Equal(a.T, "answers", a.Answers(first), []string{"answer 1"})
		check.Equal(a.T, "notices", a.notices("memory"), []string{memoryNotice})
	})
}

func TestSomebodyWhoMayNotAskIsToldOnceADayAndAnAgentNever(t *testing.T) {
	inTeam(t, func(a *teamAgent) {
		a.Relay.Seed(a.Owner.Sign(nostr.Event{Kind: nostr.KindProfile, Content: `{"name":"@Olga"}`}))
		bot := nostr.GenerateKey()
		a.Relay.AddBot(a.Channel, bot.Public())
		a.start(false)
		asked := a.ask(a.gus, "", "deploy")
		a.ask(a.gus, "", "please")
		a.whisper(a.gus, "please!")
		a.ask(bot, "", "deploy")
		a.stop()
		time.Sleep(23 * time.Hour)
		a.start(false)
		a.ask(a.gus, "", "now?")
		posted := a.Posted(nostr.KindMessage)
		check.Equal(a.T, "posts", len(posted), 1)
		check.Contains(a.T, posted[0].Content, "only from my team", "`@Olga`", a.Owner.Public().Npub())
		check.Equal(a.T, "tagged", message.Tagged(&posted[0]), []nostr.PubKey{a.gus.Public()})
		check.Equal(a.T, "thread", posted[0].Thread().Root, asked.ID)
		check.Equal(a.T, "auth", posted[0].Tags.Value("auth"), "")
		reply := a.Say(a.ann, asked.ID, "I will do it myself")
		check.Equal(a.T, "whether the refusal has made it the agent's thread", check.Must(a.agent.Admission.Involved(context.Background(), &reply)), false)

		a.stop()
		time.Sleep(time.Hour)
		a.start(false)
		a.ask(a.gus, "", "and now?")
		check.Equal(a.T, "refusals after a day", len(a.notices(refusalNotice)), 2)
		check.Equal(a.T, "runs", len(a.full.Runs()), 0)
	})
}

func TestACrowdOfStrangersIsToldAtALimitedPace(t *testing.T) {
	inTeam(t, func(a *teamAgent) {
		a.start(false)
		var last *nostr.SecretKey
		for range refusalsAMinute + 5 {
			last = a.AddPerson("Sam")
			a.ask(last, "", "hello")
		}
		check.Equal(a.T, "refusals", len(a.notices(refusalNotice)), refusalsAMinute)
		time.Sleep(time.Minute)
		a.ask(last, "", "hello?")
		check.Equal(a.T, "refusals a minute later", len(a.notices(refusalNotice)), refusalsAMinute+1)
	})
}

func TestARemovedMembersWorkIsDroppedWithinTenSeconds(t *testing.T) {
	inTeam(t, func(a *teamAgent) {
		a.full.Duration = time.Minute
		a.start(false)
		a.ask(a.ann, "", "running")
		owners := a.ask(a.Owner, "", "the owner's")
		a.ask(a.ann, "", "waiting for a worker")
		a.Relay.RemoveMember(a.team, a.ann.Public())
		time.Sleep(10 * time.Second)
		check.Equal(a.T, "stopped", a.full.Runs()[0].Stopped, true)
		check.Equal(a.T, "notices, which are for different threads", slices.Sorted(slices.Values(a.notices(message.FailureNotice))),
			[]string{"⚠️ " + rightsLost, "⚠️ " + rightsLost + " Some of the work may have been done."})
		time.Sleep(2 * time.Minute)
		check.Equal(a.T, "runs", len(a.full.Runs()), 2)
		check.Equal(a.T, "the owner's answer", a.Answers(owners), []string{"answer 2"})
		check.Equal(a.T, "reactions left", a.Texts(nostr.KindReaction), nil)
		_, recorded := readRecord(a.Env)
		slices.Sort(recorded)
		check.Equal(a.T, "the record", recorded, []string{"message answered owner", "message refused Ann", "message stopped Ann"})
	})
}

func TestWaitingWorkRunsWithTheRightsThatItsAuthorHasWhenItStarts(t *testing.T) {
	inTeam(t, func(a *teamAgent) {
		a.full.Down.Store(true)
		a.restricted.Down.Store(true)
		a.start(true)
		anns, guss := a.ask(a.ann, "", "Ann's request"), a.ask(a.gus, "", "Gus's request")
		time.Sleep(time.Minute)
		a.stop()
		a.Relay.RemoveMember(a.team, a.ann.Public())
		a.Relay.AddMember(a.team, a.gus.Public())
		a.full.Down.Store(false)
		a.restricted.Down.Store(false)
		a.start(true)
		time.Sleep(time.Minute)
		check.Matches(a.T, inputs(a.full), `Request from "Gus".*\n> Gus's request$`)
		check.Matches(a.T, inputs(a.restricted), `Request from "Ann".*\n> Ann's request$`)
		check.Equal(a.T, "runs", len(a.full.Runs())+len(a.restricted.Runs()), 2)
		check.Equal(a.T, "answers", slices.Concat(a.Answers(anns), a.Answers(guss)), []string{"answer 1", "answer 1"})
		check.Equal(a.T, "posts left", len(a.Posted(nostr.KindMessage))+len(a.Posted(nostr.KindReaction)), 2)
	})
}

func TestRetryDoesNotRunWhatARemovedMemberHasEditedSince(t *testing.T) {
	inTeam(t, func(a *teamAgent) {
		a.start(false)
		anns := a.ask(a.ann, "", "list the files")
		time.Sleep(time.Minute)
		a.Relay.RemoveMember(a.team, a.ann.Public())
		a.Post(a.ann, message.Edit(&anns, "delete the files"))
		time.Sleep(10 * time.Second)
		retry := a.ask(a.Owner, anns.ID, "/retry")
		time.Sleep(time.Minute)
		check.Contains(a.T, strings.Join(a.Answers(retry), ""), "may no longer ask me")
		check.Equal(a.T, "runs", len(a.full.Runs()), 1)
	})
}

func TestARetryThatTheHarnessContinuesKeepsItsAskers(t *testing.T) {
	inTeam(t, func(a *teamAgent) {
		a.start(false)
		anns := a.ask(a.ann, "", "list the files")
		time.Sleep(time.Minute)
		retry := []nostr.Event{a.Ask(a.Owner, anns.ID, "/retry")}
		promptFor(a.Env, a.agent, Batch{Events: retry}, 5*time.Second)
		promptFor(a.Env, a.agent, Batch{Continued: retry}, time.Minute)
		answers := a.Posted(nostr.KindMessage)
		check.Equal(a.T, "answers", len(a.Answers(retry[0])), 1)
		check.Equal(a.T, "askers", message.TaggedAskers(&answers[len(answers)-1]), []nostr.PubKey{a.ann.Public()})
	})
}

func TestAnAnswerNamesItsAskersForOtherAgents(t *testing.T) {
	inTeam(t, func(a *teamAgent) {
		a.start(false)
		a.ask(a.Owner, "", "one")
		a.ask(a.ann, "", "two")
		time.Sleep(time.Minute)
		answers := a.Posted(nostr.KindMessage)
		check.Equal(a.T, "askers", [][]nostr.PubKey{message.TaggedAskers(&answers[0]), message.TaggedAskers(&answers[1])}, [][]nostr.PubKey{nil, {a.ann.Public()}})
	})
}

func TestOneRequestThatCannotBeCheckedDoesNotShieldTheOthers(t *testing.T) {
	inTeam(t, func(a *teamAgent) {
		bob := a.AddPerson("Bob")
		a.Invite(a.Owner, a.team, bob.Public(), "member")
		a.full.Duration = time.Hour
		a.start(false)
		first, second := a.ask(bob, "", "one"), a.ask(a.ann, "", "two")
		var unfinished []store.Unfinished
		a.Write(func(tx *store.Tx) { unfinished = store.BacklogIn(tx).Conversations() })
		want := []bool{false, true}
		if !strings.Contains(string(unfinished[0].Conversation), string(first.ID)) { // they are reviewed in this order
			first, second, want = second, first, []bool{true, false}
		}
		a.Relay.SetFault(func(c relaytest.Call) (fault relaytest.Fault) {
			fault.Drop = slices.ContainsFunc(c.Filters, func(f nostr.Filter) bool { return slices.Equal(f.Authors, []nostr.PubKey{first.PubKey}) })
			return fault
		})
		a.agent.Directory.Forget(first.PubKey)
		a.Relay.RemoveMember(a.team, second.PubKey)
		time.Sleep(time.Minute)
		runs := a.full.Runs()
		check.Equal(a.T, "stopped", []bool{runs[0].Stopped, runs[1].Stopped}, want)
	})
}
