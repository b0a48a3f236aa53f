package buzz

import (
	"cmp"
	"slices"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/record"
	"buzz-hermes-acp/runtime/store"
)

// parties is the [runtime.Parties] of a turn that answers some requests. It asks the relay nothing.
type parties struct {
	dir      *directory.Directory
	owner    nostr.PubKey
	requests []message.Request
}

func (p *parts) parties(requests []message.Request) parties {
	return parties{dir: p.dir, owner: p.prompts.Owner, requests: requests}
}

// Source is empty if there are no requests.
func (p parties) Source() record.Source {
	if len(p.requests) == 0 {
		return record.Source{}
	}
	place := p.requests[len(p.requests)-1].Place
	s := record.Source{
		Front: record.Buzz, Trigger: trigger(p.requests), Channel: string(place.Channel), DM: place.DM, Thread: string(place.Thread.Root),
	}
	for _, r := range p.requests {
		key := r.Event.PubKey
		if !slices.ContainsFunc(s.Askers, func(known record.Person) bool { return known.ID == string(key) }) {
			s.Askers = append(s.Askers, record.Person{ID: string(key), Name: r.Name, Role: p.role(r)})
		}
	}
	return p.withNames(s)
}

// withNames gives a source the names that are cached.
func (p parties) withNames(s record.Source) record.Source {
	s.Agent, s.ChannelName = cmp.Or(p.dir.OwnName(), s.Agent), cmp.Or(p.dir.Channel(nostr.ChannelID(s.Channel)).Name, s.ChannelName)
	for i, asker := range s.Askers {
		s.Askers[i].Name = cmp.Or(p.dir.NameOf(nostr.PubKey(asker.ID)), asker.Name)
	}
	return s
}

// role returns the standing with which a request's author asked.
func (p parties) role(r message.Request) record.Role {
	switch {
	case r.Place.Guest:
		return record.Guest
	case r.Event.PubKey == p.owner:
		return record.Owner
	case p.dir.ByAgent(&r.Event):
		return record.Agent
	default:
		return record.Member
	}
}

func (p parties) Approver(by string) record.Person {
	return record.Person{ID: by, Name: p.dir.NameOf(nostr.PubKey(by))}
}

func trigger(requests []message.Request) record.Trigger {
	switch {
	case requests[0].Held != nil:
		return record.Files
	case slices.ContainsFunc(requests, func(r message.Request) bool { return r.Resumed }):
		return record.Continuation
	case onlyFollowUps(requests):
		return record.FollowUp
	default:
		return record.Message
	}
}

// recorded returns the outcome that the record gives a turn which is being closed, or "" if it gets no
// record because it did nothing and its requests are answered by another. Silent says that it had nothing to post.
func (e ending) recorded(silent bool) record.Outcome {
	switch result := e.outcome(); {
	case result == stopped:
		return record.Stopped
	case result == paused:
		return record.Paused
	case result == hopLimit, result == mayNotPost:
		return record.Refused
	case result == shutDown, result == requeued && e.turn.Phase != store.Opened:
		return record.Interrupted
	case result == requeued, result == duplicate, result == postponed && !e.overdue:
		return ""
	case result == answered && silent:
		return record.Silent
	default:
		return runtime.OutcomeOf(runtime.Result{Stop: e.stop}, e.err)
	}
}

// recordTurn writes the record of a turn that is being closed, before its claims are moved.
func (p *parts) recordTurn(tx *store.Tx, lease *runtime.Lease, t *activeTurn, outcome record.Outcome) {
	if outcome == "" {
		return
	}
	if len(t.Requests) == 0 {
		lease.Record(tx, outcome, p.parties(nil).withNames(record.SourceOf(tx, t.Conversation)))
		return
	}
	steered := slices.DeleteFunc(store.ClaimsIn(tx).Held(t.Conversation), func(c store.Claim) bool { return c.State == store.Taken })
	lease.Record(tx, outcome, p.parties(slices.Concat(t.Requests, message.Requests(steered))).Source())
}
