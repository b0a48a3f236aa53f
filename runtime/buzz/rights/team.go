package rights

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

// rosterLife is how long a change to the team may go unnoticed. The relay announces none to a bystander.
const rosterLife = 3 * time.Second

// TeamError says why a channel cannot be the team's.
type TeamError struct {
	Channel nostr.ChannelID
	Cause   string // a clause about the channel
	Fix     string
	// Unseen says that the agent cannot read the channel, as is normal until somebody has added it there.
	Unseen bool
}

func (e *TeamError) Error() string {
	return fmt.Sprintf("BUZZ_HERMES_TEAM: the channel %s %s; %s", e.Channel, e.Cause, e.Fix)
}

// roster is the team at one time.
type roster struct {
	members map[nostr.PubKey]bool
	problem *TeamError // if set, there are no members
	// description and list are the events that it was read from.
	description, list nostr.ID
	fetched           time.Time
}

// team reads the team's channel when somebody asks, and so costs nothing while the agent is idle.
type team struct {
	id    nostr.ChannelID
	owner nostr.PubKey
	dir   *directory.Directory
	log   *slog.Logger

	fetching chan struct{} // is full while somebody fetches, so that callers share one fetch
	latest   atomic.Pointer[roster]
}

func newTeam(p Policy, dir *directory.Directory, log *slog.Logger) *team {
	t := &team{id: p.Team, owner: p.Owner, dir: dir, log: log, fetching: make(chan struct{}, 1)}
	t.latest.Store(&roster{})
	return t
}

// current returns the roster. An older one never stands in while the relay does not answer.
func (t *team) current(ctx context.Context) (roster, error) {
	select {
	case t.fetching <- struct{}{}:
		defer func() { <-t.fetching }()
	case <-ctx.Done():
		return roster{}, context.Cause(ctx)
	}
	latest := *t.latest.Load()
	if time.Since(latest.fetched) < rosterLife {
		return latest, nil
	}
	began := time.Now()
	next, err := t.fetch(ctx, latest)
	if err != nil {
		return roster{}, fmt.Errorf("cannot ask the relay who is in the team: %w", err)
	}
	if next.problem != nil && (latest.problem == nil || *latest.problem != *next.problem) {
		t.log.Warn("nobody counts as one of the team", "err", next.problem)
	}
	next.fetched = began
	t.latest.Store(&next)
	return next, nil
}

func (t *team) fetch(ctx context.Context, latest roster) (roster, error) {
	events, err := t.dir.Query(ctx, nostr.Filter{Kinds: []nostr.Kind{nostr.KindChannel, nostr.KindMembers}, Subjects: []nostr.ChannelID{t.id}})
	if err != nil && !relay.IsFinal(err) {
		return roster{}, err
	}
	description, list := only(events, nostr.KindChannel), only(events, nostr.KindMembers)
	if problem := t.check(description, list); problem != nil {
		return roster{problem: problem}, nil
	}
	if description.ID == latest.description && list.ID == latest.list {
		return latest, nil
	}
	history, err := t.dir.QueryAll(ctx, historyFilters(t.id, list.PubKey)...)
	if err != nil && !relay.IsFinal(err) {
		return roster{}, err
	}
	uninvited := addedWithoutRights(history, t.owner)
	r := roster{members: map[nostr.PubKey]bool{}, description: description.ID, list: list.ID}
	for _, tag := range list.Tags.Named("p") {
		key, role := nostr.PubKey(tag.At(1)), tag.At(3)
		switch {
		case isRestricted(role):
		case uninvited[key] && role != "owner" && role != "admin":
			t.log.Warn("somebody in the team's channel is no member, because a guest or a bot added them; a member can add them again", "person", key)
		default:
			r.members[key] = true
		}
	}
	return r, nil
}

// only returns the one event of a kind, or nil. A relay has one description and one list for a channel,
// so with a second, one of them is somebody else's.
func only(events []nostr.Event, kind nostr.Kind) *nostr.Event {
	found := slices.DeleteFunc(slices.Clone(events), func(e nostr.Event) bool { return e.Kind != kind })
	if len(found) != 1 {
		return nil
	}
	return &found[0]
}

func (t *team) check(description, list *nostr.Event) *TeamError {
	problem := &TeamError{Channel: t.id}
	switch {
	case description == nil || list == nil || description.PubKey != list.PubKey:
		problem.Cause, problem.Fix, problem.Unseen = "cannot be seen by the agent", "check its id, and add the agent to it with the role bot", true
	case len(description.Tags.Named("private")) == 0:
		problem.Cause, problem.Fix = "is open, so anybody could join it and use Hermes's shell", "make it private, or choose a private one"
	case !list.Tags.Has("p", string(t.owner)):
		problem.Cause, problem.Fix = "does not have the agent's owner in it, who would not see who is added", "add the owner, or choose another channel"
	default:
		return nil
	}
	return problem
}

// isRestricted reports whether a role in the team's channel gives no rights.
func isRestricted(role string) bool { return role == "guest" || role == "bot" }
