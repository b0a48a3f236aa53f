package hires_test

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/arc402"
	"buzz-hermes-acp/runtime/arc402/arc402test"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/record"
	"buzz-hermes-acp/runtime/runtimetest"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/wait"
)

// settle is time enough for all that follows from a change.
const settle = 12 * time.Second

// team is an agent that shows a daemon's hires in the channel ops. Its owner is the approver.
type team struct {
	*buzztest.Env
	t       *testing.T
	daemon  *arc402test.Fake
	backend *runtimetest.Backend
	opts    buzz.Options
	agent   *buzz.Agent
	stop    func()
}

// run runs a test on the fake clock. The agent has yet to be started.
func run(t *testing.T, opts arc402test.Options, test func(*team)) {
	buzztest.Run(t, func(env *buzztest.Env) { test(newTeam(env, env.T.(*testing.T), opts)) })
}

func newTeam(env *buzztest.Env, t *testing.T, opts arc402test.Options) *team {
	tm := &team{Env: env, t: t, daemon: arc402test.StartInMemory(t, opts), backend: &runtimetest.Backend{}}
	tm.opts = buzz.Options{
		Key: env.Signer.Key, Relay: env.Client, MaxHops: 8, Approvers: []nostr.PubKey{env.Owner.Public()}, Log: env.Log,
		Hires: &buzz.Hires{Daemon: tm.daemon.Client(), Channel: "ops"},
	}
	return tm
}

// worksFor returns a worker that takes some time.
func worksFor(d time.Duration) func(context.Context, string) (string, error) {
	return func(ctx context.Context, _ string) (string, error) {
		wait.For(ctx, d)
		return "the report", ctx.Err()
	}
}

// start starts a new process of the agent, and lets it catch up.
func (tm *team) start() {
	tm.startOn(tm.Store)
	time.Sleep(settle)
}

func (tm *team) startOn(db *store.Store) {
	opts := tm.opts
	opts.Runtime, opts.Store = runtimetest.New(tm.backend, db), db
	agent := buzz.New(opts)
	tm.agent, tm.stop = agent, tm.Go(func(ctx context.Context) { agent.Run(ctx, 2) })
}

func (tm *team) send(offer arc402test.Offer) {
	arc402test.Send(tm.t, tm.daemon, offer)
	time.Sleep(settle)
}

// hire sends an ordinary hire, whose id is "h" and the agreement.
func (tm *team) hire(agreement string) {
	tm.send(arc402test.NewOffer(agreement, "Compare three offers."))
}

// status is that of the hire h7.
func (tm *team) status() arc402.Status {
	return check.Must(arc402test.Connect(tm.t, tm.daemon).Hire("h7")).Status
}

func (tm *team) react(by *nostr.SecretKey, to nostr.Event, emoji string) {
	tm.Post(by, nostr.Event{Kind: nostr.KindReaction, Content: emoji, Tags: nostr.Tags{{"e", string(to.ID)}}})
	time.Sleep(settle)
}

// hear gives the agent a message, as the listener would if it is for the agent.
func (tm *team) hear(e nostr.Event) nostr.Event {
	if !check.Must(tm.agent.Admission.TakeApprovalAnswer(tm.t.Context(), &e, false)) && e.Tags.Has("p", string(tm.Self())) {
		check.NoError(tm.t, tm.agent.Submit(tm.t.Context(), buzz.Batch{Events: []nostr.Event{e}, Channel: buzz.SharedChannel}))
	}
	time.Sleep(settle)
	return e
}

func (tm *team) posts(keep func(nostr.Event) bool) []nostr.Event {
	return slices.DeleteFunc(tm.Posted(nostr.KindMessage), func(e nostr.Event) bool { return !keep(e) })
}

// roots returns the first post of each hire's thread.
func (tm *team) roots() []nostr.Event {
	return tm.posts(func(e nostr.Event) bool {
		return message.IsAboutHire(&e) && e.Thread().Root == "" && e.Channel() == tm.Channel
	})
}

func (tm *team) requests() []nostr.Event {
	return tm.posts(func(e nostr.Event) bool { return e.Tags.Has("notice", "approval") })
}

// only ends the test unless there is exactly one event.
func (tm *team) only(events []nostr.Event) nostr.Event {
	tm.t.Helper()
	if len(events) != 1 {
		tm.t.Fatalf("expected one event, got %d; posted: %q", len(events), tm.Texts(nostr.KindMessage))
	}
	return events[0]
}

// steps returns the sentences that follow a root in its thread, other than requests and hints, and checks their dates.
func (tm *team) steps(root nostr.Event) (texts []string) {
	tm.t.Helper()
	last := root.CreatedAt
	for _, e := range tm.posts(func(e nostr.Event) bool { return message.IsAboutHire(&e) && e.Thread().Root == root.ID }) {
		check.Equal(tm.t, e.Content+" is dated after the post before it", e.CreatedAt > last, true)
		last = e.CreatedAt
		if e.Tags.Has("notice", "hire") {
			texts = append(texts, e.Content)
		}
	}
	return texts
}

// wantSteps checks that each step of a thread has the given words.
func (tm *team) wantSteps(root nostr.Event, words ...string) {
	tm.t.Helper()
	steps := tm.steps(root)
	if len(steps) != len(words) {
		tm.t.Fatalf("expected the steps %q, got %q", words, steps)
	}
	for i, step := range steps {
		check.Contains(tm.t, step, words[i])
	}
}

// closing returns the last line of each edit of a request.
func (tm *team) closing(request nostr.Event) (lines []string) {
	for _, e := range tm.Posted(nostr.KindEdit) {
		if message.Target(&e) == request.ID {
			lines = append(lines, e.Content[strings.LastIndex(e.Content, "\n")+1:])
		}
	}
	return lines
}

func codeOf(request nostr.Event) string {
	return regexp.MustCompile("`approve (\\w+)`").FindStringSubmatch(request.Content)[1]
}

// approvals returns the record's entries about approvals.
func (tm *team) approvals() (entries []record.Entry) {
	for body, err := range record.Read([]*store.Store{tm.Store}, time.Time{}) {
		check.NoError(tm.t, err)
		if e := check.Must(record.Decode(body)); e.Approval != nil {
			entries = append(entries, e)
		}
	}
	return entries
}

// history returns the decision, the way and the release of each recorded approval.
func (tm *team) history() (lines []string) {
	for _, e := range tm.approvals() {
		lines = append(lines, string(e.Decision)+" by "+e.How+", "+string(e.Release))
	}
	return lines
}

func (tm *team) followed() (n int) {
	tm.Write(func(tx *store.Tx) { n = len(store.FollowUpsIn(tx).OfKind(store.Hire)) })
	return n
}
