package buzz

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// router makes requests of messages, and decides by their askers' rights who deals with each: the
// members' intake, the guests', or nobody. It is the only way to either intake.
type router struct {
	db        *store.Store
	dir       *directory.Directory
	admission *Admission
	placer    *placer
	members   *intake
	guests    *guestIntake // nil if there are no guests
	notices   *accessNotices
	log       *slog.Logger
}

// routes are requests by their tier, each in their order.
type routes map[rights.Tier][]message.Request

// intakeAt returns the intake that has the requests of a place, or nil if that is a guests' and there are none.
func (ro *router) intakeAt(p message.Place) *intake {
	switch {
	case !p.Guest:
		return ro.members
	case ro.guests != nil:
		return ro.guests.intake
	}
	return nil
}

func (ro *router) submit(ctx context.Context, b Batch) error {
	for _, e := range b.Events {
		if err := ro.handleDeletion(ctx, e); err != nil {
			return err
		}
	}
	routed, err := ro.route(ctx, &b, b.Events)
	if err != nil {
		return err
	}
	if _, err := ro.takeOthers(ctx, routed, b.Expired); err != nil {
		return err
	}
	take := ro.members.take
	if b.Expired {
		take = ro.members.takeExpired
	}
	for _, r := range routed[rights.Member] {
		if err := take(ctx, r, ro.members.read(ctx, &r.Event)); err != nil {
			return err
		}
	}
	return nil
}

// takeOthers does all that some requests need beside the members' intake. It returns the refusals that it has posted.
func (ro *router) takeOthers(ctx context.Context, routed routes, expired bool) (refusals []string, _ error) {
	for _, r := range routed[rights.None] {
		refusal, err := ro.notices.refuse(ctx, r)
		if err != nil {
			return nil, err
		} else if refusal != "" {
			refusals = append(refusals, refusal)
		}
	}
	for _, r := range routed[rights.Guest] {
		if err := ro.guests.take(ctx, r, expired); err != nil {
			return nil, err
		}
	}
	for _, r := range routed[rights.Member] {
		if err := ro.notices.explainMemory(r); err != nil {
			return nil, err
		}
	}
	return refusals, nil
}

// route decides where each event is answered, and with which rights. It changes nothing.
func (ro *router) route(ctx context.Context, b *Batch, events []nostr.Event) (routes, error) {
	for key, name := range b.Names {
		ro.dir.AddAlias(key, name)
	}
	routed := routes{}
	for _, e := range events {
		if e.Channel() == "" {
			return nil, fmt.Errorf("event %s names no channel", e.ID)
		}
		if e.PubKey == ro.dir.Self() || message.WakesNobody(&e) || message.IsDeletion(&e) {
			continue
		}
		if b.Channel != UnknownChannel {
			ro.dir.SetDM(e.Channel(), b.Channel == DirectChannel)
		}
		r, tier, err := ro.routeEvent(ctx, b, &e)
		if err != nil {
			return nil, err
		} else if r != nil {
			routed[tier] = append(routed[tier], *r)
		}
	}
	return routed, nil
}

// routeEvent returns nil for an event to ignore.
func (ro *router) routeEvent(ctx context.Context, b *Batch, e *nostr.Event) (*message.Request, rights.Tier, error) {
	dm, err := ro.dir.FetchIsDM(ctx, e.Channel())
	if err != nil {
		return nil, rights.None, err
	}
	if admitted, err := ro.admits(ctx, b, e, dm); !admitted {
		return nil, rights.None, err
	}
	original, err := ro.original(ctx, e, b.Unconfirmed)
	if original == nil || message.WakesNobody(original) {
		return nil, rights.None, err
	}
	mask := ro.members.rt.Mask
	r := &message.Request{
		ID: original.ID, PostedAt: original.CreatedAt, Place: message.ReplyPlace(original, dm), Event: *e,
		Name: b.Names[e.PubKey], Persona: mask(b.Persona), Choice: b.Choice,
	}
	r.Event.Content, r.Event.Sig = mask(message.Text(e)), ""
	if r.Askers, err = ro.admission.askers(ctx, e); err != nil {
		return nil, rights.None, err
	}
	tier, err := ro.admission.Rights.Tier(ctx, rightsOf(*r))
	r.Place.Guest = tier != rights.Member
	if tier == rights.Member && message.IsWorkflow(e) && !ro.dir.Offline() {
		r.Template = mask(ro.admission.Workflows.Template(ctx, e, r.Askers[0]))
	}
	if err != nil || r.Place.Guest && original.PubKey != e.PubKey { // a plain relay lets anybody edit anything
		return nil, rights.None, err
	}
	again := e.Kind == nostr.KindEdit || len(b.Continued)+len(b.Superseded) > 0
	r.Place, err = ro.placer.place(ctx, r, original, again)
	return r, tier, err
}

// rightsOf returns what decides a request's tier.
func rightsOf(r message.Request) rights.Request {
	return rights.Request{Askers: r.Askers, Channel: r.Place.Channel, DM: r.Place.DM, Automated: r.FollowUp != "" || message.IsAutomated(&r.Event)}
}

// admits applies [Admission.Refusal] to an event whose source has not. A request that was admitted
// once stays so when the harness offers it again.
func (ro *router) admits(ctx context.Context, b *Batch, e *nostr.Event, dm bool) (bool, error) {
	if b.Admitted || message.IsDeletion(e) {
		return true, nil
	}
	refusal, err := ro.admission.channelRefusal(ctx, e.Channel(), dm)
	if refusal == "" && err == nil {
		if taken, err := ro.admission.TakeApprovalAnswer(ctx, e, dm); taken || err != nil {
			return false, err
		}
		refusal, err = ro.admission.Refusal(ctx, e, dm)
	}
	if refusal == "" && err == nil {
		return true, nil
	}
	state, readErr := readClaimState(ro.db, e.ID)
	if claimed := state != store.Unclaimed; claimed || readErr != nil {
		return claimed, readErr
	}
	if err == nil {
		ro.log.Info("ignored a message", "reason", refusal, "channel", e.Channel(), "author", e.PubKey, "event", e.ID)
	}
	return false, err
}

// original returns the message that e edits, or e itself if it is no edit. It returns nil for an edit to ignore.
func (ro *router) original(ctx context.Context, e *nostr.Event, unconfirmed bool) (*nostr.Event, error) {
	id := message.Target(e)
	if id == "" {
		return e, nil
	}
	if ro.dir.Offline() {
		return &nostr.Event{ID: id, PubKey: e.PubKey, CreatedAt: e.CreatedAt, Tags: e.Tags.Named("h")}, nil
	}
	edited, err := ro.dir.FetchEvent(ctx, e.Channel(), id)
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot fetch the edited message from the relay: %w", err)
	case edited == nil:
		ro.log.Info("ignored an edit of a message that is gone", "event", e.ID)
		return nil, nil
	case edited.PubKey != e.PubKey && len(e.Tags.Named("e")) > 1:
		// The relay checks the right to edit only one of the messages that an edit names.
		ro.log.Info("ignored an edit that names another person's message", "event", e.ID)
		return nil, nil
	case unconfirmed && strings.Contains(fmt.Sprint(edited.Tags), "\n"):
		// The harness prints these tags raw, so a line break in one could forge the next record.
		return nil, fmt.Errorf("message %s has a line break in a tag, so the prompt cannot be read safely", id)
	}
	return edited, nil
}
