package buzz

import (
	"cmp"
	"context"
	"slices"

	"buzz-hermes-acp/runtime/buzz/address"
	"buzz-hermes-acp/runtime/buzz/approval"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/buzz/workflow"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/store"
)

// ownPosts is how many of the agent's latest posts in a thread are searched for one that is no refusal.
const ownPosts = 20

// Admission holds the rules on which messages are for the agent that the harness does not know. The
// listener applies them itself, and intake applies them to what the harness forwards.
type Admission struct {
	*address.Resolver
	Workflows *workflow.Checker
	Rights    *rights.Checker
	Heard     directory.Selection

	db        *store.Store
	scope     message.Scope
	hearAll   bool
	approvals *approval.Asker // nil if nothing is posted
}

func newAdmission(p parts, checker *rights.Checker, opts Options) *Admission {
	names := &address.Resolver{Directory: p.dir, Handle: opts.Handle, DefaultName: opts.DefaultName}
	return &Admission{
		Resolver: names, Workflows: &workflow.Checker{Relay: opts.Relay, Directory: p.dir, Names: names},
		Rights: checker, Heard: opts.Heard,
		db: p.db, scope: p.scope, hearAll: opts.HearAll,
	}
}

// Tier returns how much a message may ask for. After an error nothing was decided.
func (a *Admission) Tier(ctx context.Context, e *nostr.Event, dm bool) (rights.Tier, error) {
	if !a.Rights.Enforced() {
		return rights.Member, nil
	}
	askers, err := a.askers(ctx, e)
	if err != nil {
		return rights.None, err
	}
	return a.Rights.Tier(ctx, rights.Request{Askers: askers, Channel: e.Channel(), DM: dm, Automated: message.IsAutomated(e)})
}

// askers returns [rights.Request.Askers] for a message.
func (a *Admission) askers(ctx context.Context, e *nostr.Event) ([]nostr.PubKey, error) {
	var owner nostr.PubKey
	var err error
	if !a.Directory.Offline() {
		owner, err = a.Workflows.Owner(ctx, e)
	}
	return append([]nostr.PubKey{cmp.Or(owner, e.PubKey)}, message.TaggedAskers(e)...), err
}

// channelRefusal returns why no message of a channel is for the agent, or "". After an error nothing was decided.
func (a *Admission) channelRefusal(ctx context.Context, id nostr.ChannelID, dm bool) (string, error) {
	if a.Heard.Has(directory.Channel{ID: id, DM: dm}) {
		return "", nil
	}
	if !a.Directory.Offline() {
		channel, err := a.Directory.FetchChannel(ctx, id)
		if err != nil && !relay.IsFinal(err) || a.Heard.Has(channel) {
			return "", err
		}
	}
	return "BUZZ_HERMES_CHANNELS does not have its channel", nil
}

// Refusal returns why a message is not for the agent although its author may ask, or "". After an
// error nothing was decided.
func (a *Admission) Refusal(ctx context.Context, e *nostr.Event, dm bool) (string, error) {
	if a.Directory.Offline() {
		if message.IsWorkflow(e) {
			return "a workflow's message cannot be checked without a key and a relay", nil
		}
		return "", nil
	}
	owner, err := a.Workflows.Owner(ctx, e)
	switch {
	case err != nil:
		return "", err
	case owner != "":
		return a.Workflows.Refusal(ctx, e, owner, a.isControl(ctx, e))
	case message.IsWorkflow(e): // the harness may have lent it an owner's rights all the same
		return "it says that a workflow posted it, and the relay's signature does not confirm that", nil
	case !dm:
		return a.ReferenceRefusal(e)
	}
	if ours, err := a.isForUsInDM(ctx, e); !ours {
		return "this direct message has more than two members, and the message does not name the agent", err
	}
	return "", nil
}

// ReferenceRefusal returns a reason if a message in a channel talks about the agent and not to it, or else "".
// The edit of an open request is for the agent all the same, since clients notify nobody a second time.
func (a *Admission) ReferenceRefusal(e *nostr.Event) (string, error) {
	if !message.OnlyRefersTo(e, a.Directory.Self()) {
		return "", nil
	}
	if open, err := a.changesOpenRequest(e); open || err != nil {
		return "", err
	}
	return "it only refers to the agent", nil
}

// isForUsInDM reports whether a message in a direct message is for the agent. With two members it always is.
func (a *Admission) isForUsInDM(ctx context.Context, e *nostr.Event) (bool, error) {
	// A direct message keeps its members, so a list that is cached is never too old.
	dm := a.Directory.Channel(e.Channel())
	if len(dm.Members) == 0 {
		var err error
		if dm, err = a.Directory.FetchChannel(ctx, dm.ID); err != nil && !relay.IsFinal(err) {
			return false, err
		}
	}
	if !address.IsGroupDM(dm) {
		return true, nil
	}
	if open, err := a.changesOpenRequest(e); open || err != nil {
		return open, err
	}
	named, addressed, err := a.NamedInGroupDM(ctx, e, dm)
	switch self := a.Directory.Self(); {
	case err != nil, slices.Contains(named, self):
		return err == nil, err
	case a.Directory.ByAgent(e), e.Kind == nostr.KindEdit:
		return false, nil
	case a.hearAll, addressed:
		return a.hearAll, nil
	}
	if ours, err := a.controlsOurWork(ctx, e, message.ReplyPlace(e, true)); ours || err != nil {
		return ours, err
	}
	agent, err := a.AgentForGroupDM(ctx, e, dm)
	return agent == a.Directory.Self(), err
}

// Involved reports whether the agent has answered, is answering or began the thread that e is in.
func (a *Admission) Involved(ctx context.Context, e *nostr.Event) (bool, error) {
	if e.Thread().Root == "" {
		return false, nil
	}
	place, known := message.ReplyPlace(e, false), false
	err := a.db.Read(func(tx *store.Tx) {
		conv, _ := store.ConversationsIn(tx).Get(a.scope.Conversation(place))
		root := store.ClaimsIn(tx).Get(place.Thread.Root)
		answeredAtTop := root.State != store.Unclaimed && root.Role == store.RequestRole && root.Thread == ""
		known = conv.ReadDate != 0 && !a.scope.WholeChannel(place) || answeredAtTop || a.hasWorkAt(tx, place)
	})
	if err != nil || known {
		return known, err
	}
	ours := nostr.Filter{Kinds: nostr.MessageKinds(), Authors: []nostr.PubKey{a.Directory.Self()}, Channels: []nostr.ChannelID{place.Channel}, Limit: ownPosts}
	root, replies := ours, ours
	root.IDs, replies.Refs = []nostr.ID{place.Thread.Root}, []nostr.ID{place.Thread.Root}
	events, err := a.Directory.Query(ctx, root, replies)
	return slices.ContainsFunc(events, func(e nostr.Event) bool { return !e.Tags.Has("notice", refusalNotice) }), err
}

// TakesReply reports whether a reply that names nobody, in a thread that the agent is involved in,
// is for this agent and not for another.
func (a *Admission) TakesReply(ctx context.Context, e *nostr.Event) (bool, error) {
	if ours, err := a.controlsOurWork(ctx, e, message.ReplyPlace(e, false)); ours || err != nil {
		return ours, err
	}
	agent, err := a.AgentForReply(ctx, e)
	return err == nil && (agent == "" || agent == a.Directory.Self()), err
}

// controlsOurWork reports whether e is a command at a place where the agent has open requests. A
// /stop that names nobody must reach whoever is at work, even if another agent spoke last.
func (a *Admission) controlsOurWork(ctx context.Context, e *nostr.Event, place message.Place) (busy bool, err error) {
	if a.isControl(ctx, e) {
		err = a.db.Read(func(tx *store.Tx) { busy = a.hasWorkAt(tx, place) })
	}
	return busy, err
}

// hasWorkAt reports whether a member or a guest has an open request in a place's thread, or as its root.
func (a *Admission) hasWorkAt(tx *store.Tx, place message.Place) bool {
	ids, root := a.scope.Conversations(place), place.Thread.Root
	if a.Rights.Guests {
		ids = append(ids, a.scope.Conversations(place.ForGuests())...)
	}
	claims := store.ClaimsIn(tx)
	return claims.State(root).Open() || slices.ContainsFunc(ids, func(id store.ConversationID) bool { return claims.HasOpenIn(id, root) })
}

func (a *Admission) changesOpenRequest(e *nostr.Event) (bool, error) {
	target := message.Target(e)
	if target == "" {
		return false, nil
	}
	state, err := readClaimState(a.db, target)
	return state.Open(), err
}

func (a *Admission) isControl(ctx context.Context, e *nostr.Event) bool {
	loadAddressees(ctx, a.Directory, e)
	return isControl(a.Directory, e)
}
