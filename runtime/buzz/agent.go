// Package buzz is the agent in Buzz: it turns messages into turns, and turns into signed replies.
// The harness, the relay listener and the webhook all feed it, so each promise is kept in one place.
//
// A message passes through six files:
//
//	router.go     decides where it is answered, with placement.go, and whether as a member's or a guest's
//	intake.go     decides whether it is a command or asks for a turn
//	claims.go     records it, and holds the lifecycle that makes it run at most once
//	scheduler.go  gives its conversation a worker
//	turn.go       runs the turn
//	reply.go      decides how the turn ended, and queues what is to be posted
package buzz

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/activity"
	"buzz-hermes-acp/runtime/buzz/approval"
	"buzz-hermes-acp/runtime/buzz/channel"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/files"
	"buzz-hermes-acp/runtime/buzz/hires"
	"buzz-hermes-acp/runtime/buzz/hops"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/outbox"
	"buzz-hermes-acp/runtime/buzz/profile"
	"buzz-hermes-acp/runtime/buzz/prompt"
	"buzz-hermes-acp/runtime/buzz/questions"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/buzz/status"
	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/store"
)

// Options configure an [Agent].
type Options struct {
	// Runtime must use Store, which is the directory that [message.StateName] names.
	Runtime *runtime.Runtime
	Store   *store.Store
	// Key and Relay may be nil only if StreamOnly is set.
	Key   *nostr.SecretKey
	Relay *relay.Client
	Auth  *nostr.Attestation // may be nil
	// Handle is what people may type after @, beside the names in the agent's profile. DefaultName
	// serves for an agent that has neither.
	Handle, DefaultName string
	// HearAll makes every message of a person in a group DM one for the agent.
	HearAll   bool
	Owner     nostr.PubKey // "" if unknown
	Approvers []nostr.PubKey
	Rights    rights.Policy
	// Guests is required if Rights has guests. It does not go with StreamOnly.
	Guests *Guests

	// Hires is nil unless an ARC-402 daemon is followed. It does not go with StreamOnly.
	Hires *Hires

	// Group is a channel that is known by its id even if the relay lists no members.
	Group nostr.ChannelID

	// StreamOnly posts nothing, for a harness that posts the streamed text itself.
	StreamOnly bool
	// ChannelScope gives a whole channel one conversation.
	ChannelScope bool
	// ReplyAtTop answers a top-level message at the top level, unless it asks for its thread.
	ReplyAtTop bool
	// Heard are the channels in which messages are taken.
	Heard directory.Selection
	// Signals shows 👀 and typing, which the harness otherwise does.
	Signals bool
	// HearsDeletions says that deletions are submitted as they happen, so running turns need not poll for them.
	HearsDeletions bool
	// Activity shows turns to the Owner, if there is one, and takes their commands. It needs an open socket.
	Activity bool
	// MaxHops is how many turns in a row agents may ask for in a channel.
	MaxHops int
	// Transcriber is nil if voice notes are not transcribed.
	Transcriber *files.Transcriber

	// Tools, if set, gives a backend that runs the tool loop the tools of one conversation.
	Tools func(*channel.Client) runtime.Toolbox
	// ToolTokens tells the model its conversation's token, for the tools that we offer over MCP.
	ToolTokens bool

	// TurnsAhead is how many of the members' turns may start beyond the limit, in a backlog of short ones.
	// It is ignored under the harness and with StreamOnly, where prompts decide how many turns run.
	TurnsAhead int
	// MaxWait is how long a request waits for a backend that is down or busy. With zero it does not wait.
	MaxWait time.Duration
	// CheckBackend, if set, is called before a request is sent, or sent again. If it fails, nothing is
	// sent, and the thread is told what [runtime.Explain] gives for the error.
	CheckBackend func() error

	// ApprovalTimeout is how long a command waits for an approver, if the backend waits that long.
	ApprovalTimeout time.Duration
	// Progress says what a turn's status message shows. With "" there is none.
	Progress status.Mode
	// UnderHarness says that a turn holds one of the harness's processes, for which other messages may wait unseen.
	UnderHarness bool
	// SharedQuota is as in [status.Options].
	SharedQuota bool
	Log         *slog.Logger
}

// Agent is one agent on one relay. It is safe for concurrent use, and any number of processes may
// run the same one over the same state.
type Agent struct {
	// Directory knows the relay's people and channels.
	Directory *directory.Directory
	// Admission decides whom a message is for.
	Admission *Admission
	// Channels and Profile post outside any turn. They are nil with StreamOnly.
	Channels *channel.Opener
	Profile  *profile.Publisher
	// Control takes the owner's commands. It is nil without [Options.Activity] or an owner.
	Control *activity.Controller

	router *router
	intake *intake        // the members'
	hires  *hires.Watcher // may be nil
	pooled bool           // it is one of the harness's processes
}

// parts are what the intake and the turns of one tier have in common.
type parts struct {
	rt      *runtime.Runtime
	db      *store.Store
	dir     *directory.Directory
	scope   message.Scope
	fetcher *prompt.Fetcher
	prompts *prompt.Builder
	sink    sink
	feed    *activity.Feed      // may be nil
	mask    func(string) string // hides secrets and tool tokens
	log     *slog.Logger
	wake    func() // is [scheduler.wake]

	forGuests bool
}

func (p *parts) tier() rights.Tier {
	if p.forGuests {
		return rights.Guest
	}
	return rights.Member
}

// owns reports whether a conversation is this tier's.
func (p *parts) owns(id runtime.ConversationID) bool { return p.scope.IsGuests(id) == p.forGuests }

// New returns an agent. It does no I/O, and answers nothing until [Agent.Run] is called.
func New(opts Options) *Agent {
	p := parts{rt: opts.Runtime, db: opts.Store, scope: message.Scope{ChannelWide: opts.ChannelScope}, log: opts.Log}
	var self nostr.PubKey
	if opts.Key != nil && opts.Relay != nil {
		self = opts.Key.Public()
		p.scope.State = message.StateName(self, opts.Relay.URL())
	}
	name := cmp.Or(opts.Handle, opts.DefaultName)
	p.mask = func(text string) string { return channel.MaskTokens(opts.Runtime.Mask(text)) }
	p.dir = directory.New(directory.Options{Relay: opts.Relay, Self: self, Name: name, Siblings: opts.Rights.Siblings, Log: p.log})
	p.log = p.dir.WithNames(p.log)
	p.feed = newFeed(opts, p)
	carrier := &files.Carrier{Relay: opts.Relay, Exchange: p.rt.Exchange(), Transcriber: opts.Transcriber, Mask: p.mask, UnderHarness: opts.UnderHarness, Log: p.log}
	limiter := &hops.Limiter{Directory: p.dir, Max: opts.MaxHops}
	checker := rights.New(opts.Rights, p.dir, p.log)
	p.fetcher = &prompt.Fetcher{
		Store: p.db, Runtime: p.rt, Directory: p.dir, Scope: p.scope, Rights: checker, Log: p.log,
		IsControl: func(e *nostr.Event) bool { return isControl(p.dir, e) },
	}
	p.prompts = &prompt.Builder{
		Runtime: p.rt, Directory: p.dir, Files: carrier, Scope: p.scope, Owner: opts.Owner, Rights: checker,
		ShowsWork: opts.Progress == status.Full && !opts.StreamOnly,
	}

	a := &Agent{pooled: opts.UnderHarness, Directory: p.dir, Admission: newAdmission(p, checker, opts)}
	places := &placer{db: p.db, dir: p.dir, scope: p.scope, owner: opts.Owner, top: opts.ReplyAtTop, underHarness: opts.UnderHarness}
	p.sink = streamSink{}
	if !opts.StreamOnly {
		signer := &message.Signer{Key: opts.Key, Auth: opts.Auth, Owner: opts.Owner, Mask: p.mask}
		box := outbox.New(outbox.Options{Store: p.db, Relay: opts.Relay, Signer: signer, Log: p.log})
		poster := status.New(status.Options{
			Store: p.db, Relay: opts.Relay, Signer: signer, Outbox: box, Signals: opts.Signals, SharedQuota: opts.SharedQuota, Log: p.log,
		})
		a.Channels = &channel.Opener{
			Store: p.db, Directory: p.dir, Signer: signer, Outbox: box, Files: carrier, Hops: limiter, Rights: checker, Scope: p.scope, Group: opts.Group,
		}
		a.Profile = &profile.Publisher{Relay: opts.Relay, Directory: p.dir, Signer: signer, Skills: p.rt.Skills.List, DefaultName: name, Log: p.log}
		a.Admission.approvals = approval.New(approval.Options{
			Store: p.db, Relay: opts.Relay, Directory: p.dir, Signer: signer, Outbox: box, Status: poster,
			Rights: checker, Scope: p.scope, Approvers: opts.Approvers, Dismiss: dismissAnswer, Place: places.placeHint, Timeout: opts.ApprovalTimeout, Log: p.log,
		})
		p.sink = &relaySink{
			dir: p.dir, signer: signer, outbox: box, status: poster, files: carrier, channels: a.Channels,
			approvals: a.Admission.approvals,
			questions: questions.New(questions.Options{
				Store: p.db, Directory: p.dir, Names: a.Admission.Resolver, Signer: signer, Status: poster,
				IsControl: p.fetcher.IsControl, Dismiss: dismissAnswer, UnderHarness: opts.UnderHarness, Log: p.log,
			}),
			tools: opts.Tools, toolTokens: opts.ToolTokens, progress: progress{mode: opts.Progress, poster: poster, parts: p, style: new(status.ReasoningStyle)},
		}
	}
	a.router = &router{db: p.db, dir: p.dir, admission: a.Admission, placer: places, notices: &accessNotices{parts: p, rights: checker}, log: p.log}
	a.intake = a.newIntake(p, limiter, opts)
	a.router.members = a.intake
	if opts.Guests != nil {
		a.addGuests(p, limiter, opts)
	}
	if opts.Hires != nil {
		a.hires = a.newHireWatcher(p, *opts.Hires)
	}
	if p.feed != nil {
		a.Control = activity.NewController(p.feed, p.db, ownerControl{a.intake, opts.Owner})
	}
	return a
}

// newIntake returns the intake of one tier, with its scheduler and its runner.
func (a *Agent) newIntake(p parts, limiter *hops.Limiter, opts Options) *intake {
	in := &intake{admission: a.Admission}
	p.wake = func() { in.scheduler.wake() }
	in.parts, in.turns = p, &runner{
		parts: p, hops: limiter, checkBackend: opts.CheckBackend, outage: newOutage(p.log),
		hearsDeletions: opts.HearsDeletions, review: reviewer{a.router}.reviewRequests,
	}
	in.turns.posting = postingCheck{parts: &in.parts}
	if a.Channels != nil {
		in.turns.posting.signer = a.Channels.Signer
	}
	in.scheduler = newScheduler(p.db, p.rt, in.turns.outage, in.turns.runNext, p.log)
	in.scheduler.owns, in.turns.backendTook = p.owns, in.scheduler.backendTook
	in.turns.isAhead = in.scheduler.isAhead
	in.turns.waiter = &waiter{
		db: p.db, sink: p.sink, outage: in.turns.outage, maxWait: opts.MaxWait, owns: p.owns, backendTook: in.scheduler.backendTook, log: p.log,
	}
	if !p.forGuests && !opts.UnderHarness && !opts.StreamOnly {
		in.scheduler.ahead = opts.TurnsAhead
	}
	in.corrector = &corrector{parts: p, admission: a.Admission, turns: in.turns}
	return in
}

// addGuests makes the guests' intake from the members' parts.
func (a *Agent) addGuests(p parts, limiter *hops.Limiter, opts Options) {
	fetcher, prompts, carrier := *p.fetcher, *p.prompts, *p.prompts.Files
	p.rt, opts.CheckBackend = opts.Guests.Runtime, opts.Guests.Verify
	carrier.Exchange = exchange.Exchange{NoTools: true}
	fetcher.Runtime, fetcher.ForGuests = p.rt, true
	prompts.Runtime, prompts.Files, prompts.ForGuests = p.rt, &carrier, true
	p.fetcher, p.prompts = &fetcher, &prompts
	p.sink, p.forGuests, p.log = guestSink{p.sink.(*relaySink)}, true, p.log.With("tier", "guests")
	guests := a.newIntake(p, limiter, opts)
	guests.scheduler.slotPrefix = "guests/"
	a.intake.guests, a.router.guests = guests, &guestIntake{intake: guests, turns: opts.Guests.Turns, notices: a.router.notices}
}

// Self returns the agent's key.
func (a *Agent) Self() nostr.PubKey { return a.Directory.Self() }

// Run does the agent's work until ctx ends, and leaves the turns that are running then for the next
// start. Beside the turns that [Agent.Handle] waits for, it runs at most workers of the members' at once,
// and a third as many of the guests'. [Options.TurnsAhead] may add to the first.
func (a *Agent) Run(ctx context.Context, workers int) {
	in := a.intake
	var background sync.WaitGroup
	start := func(loop func()) { background.Go(panics.Contained(ctx, loop)) }
	if in.feed != nil {
		start(func() { in.feed.Run(ctx) })
		defer in.feed.Flush(ctx) // after every turn has been left
	}
	defer background.Wait()
	if in.sink.needsPrompt() {
		workers = 0
	} else {
		start(func() { in.rt.FollowUps.Run(ctx, in.deliverFollowUp, a.pooled) })
	}
	if workers > 0 {
		start(func() { reviewer{a.router}.run(ctx) })
	}
	if guests := in.guests; guests != nil && workers > 0 {
		start(func() { guests.turns.waiter.announceWaits(ctx) })
		start(func() { guests.scheduler.run(ctx, max(workers/membersPerGuest, 1)) })
	}
	if a.hires != nil {
		start(func() { a.hires.Run(ctx) })
	}
	start(func() { in.sink.run(ctx) })
	start(func() { in.turns.waiter.announceWaits(ctx) })
	start(func() { in.announceCancelled(ctx) })
	in.scheduler.run(ctx, workers)
}

// Submit records a batch and returns, leaving the work to [Agent.Run]. A message for a turn that is
// running here is steered into it where the backend allows.
func (a *Agent) Submit(ctx context.Context, b Batch) error { return a.router.submit(ctx, b) }

// Handle is [Agent.Submit] for the harness. It returns when each message has its answer or notice
// on the relay or in the outbox, and has the batch's conversations run one after another. Emit gets
// their events and must not block; it may be nil. The only [runtime.Text] among them is what has been
// delivered, since some harnesses post any text that they do not find on the relay.
//
// An error means that the same batch should be offered again, which never repeats work. When ctx
// ends, the batch is cancelled and nothing more is posted, except that with the cause
// [runtime.ErrShutdown] the thread is told.
func (a *Agent) Handle(ctx context.Context, b Batch, emit func(runtime.Event)) (runtime.Result, error) {
	if emit == nil {
		emit = func(runtime.Event) {}
	}
	return a.router.handle(ctx, b, emit)
}

// Steer takes one message that the harness offers during a turn: a command is carried out, and
// anything else is added to the run of its own thread. After a nil error the message is ours to
// answer. After an error, [runtime.ErrCannotSteer] as a rule, it should be offered again as a prompt,
// though it is answered even if it is not.
func (a *Agent) Steer(ctx context.Context, b Batch) error { return a.router.steer(ctx, b) }

// IsControl reports whether a message is a slash command or an answer to a request for approval.
func (a *Agent) IsControl(ctx context.Context, e *nostr.Event) bool {
	return a.Admission.isControl(ctx, e)
}

// Status returns what the agent has not finished.
func (a *Agent) Status() (Status, error) { return ReadStatus(a.intake.db) }

// IsOpen reports whether a message is a request that waits or runs, or has a correction that does.
func (a *Agent) IsOpen(id nostr.ID) (open bool, err error) {
	err = a.intake.db.Read(func(tx *store.Tx) { open = len(openClaimsOn(tx, id)) > 0 })
	return open, err
}
