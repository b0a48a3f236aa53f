package runtime

import (
	"slices"
	"strings"

	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/store"
)

// A grant is a yes to all commands of one kind for the rest of a turn. The backend never learns of it,
// and gets a single yes for each command. It is stored with the turn, so it survives a takeover and
// ends when the turn is closed. A correction ends it too, by pausing the turn.

// maxCoveredCommand is the length of the longest command that a grant covers. Each is shown whole, on one line.
const maxCoveredCommand = 2000

// grants keeps and applies the grants of one turn.
type grants struct {
	opts         *Options
	conversation ConversationID
	front        Front
	emit         func(Event)
}

func (o *observer) grants() grants {
	return grants{opts: &o.lease.rt.opts, conversation: o.lease.id, front: o.opts.Front, emit: o.Emit}
}

// canBeCovered reports whether a request may give a grant, or be covered by one.
func (a Approval) canBeCovered() bool {
	return a.Kind != "" && a.Refusal == "" && len(a.Command) <= maxCoveredCommand && !strings.ContainsAny(a.Command, "\r\n")
}

// all returns no grants if the state cannot be read, so that a person is asked.
func (g grants) all() (all []store.Grant) {
	_ = g.opts.Store.Read(func(tx *store.Tx) { all = store.GrantsOf(tx, g.conversation).All() })
	return all
}

// give stores the grant that an answer makes, and reports whether it could.
func (g grants) give(a Approval, by string) bool {
	err := g.opts.Store.Write(func(tx *store.Tx) {
		store.GrantsOf(tx, g.conversation).Add(store.Grant{Kind: a.Kind, By: by, Request: a.ID})
	})
	if err != nil {
		g.opts.Log.Warn("cannot keep a grant, so the next command will be asked about", "err", err)
	}
	return err == nil
}

// grantor returns who gave the grant that covers a request, if there is one.
func (g grants) grantor(a Approval) (by string, found bool) {
	given := g.all()
	// The request that gave the grant comes again after a takeover. The front end then has its question to close.
	i := slices.IndexFunc(given, func(grant store.Grant) bool { return grant.Kind == a.Kind && (a.ID == "" || grant.Request != a.ID) })
	if i < 0 {
		return "", false
	}
	return given[i].By, true
}

// cover shows a request and answers it with a yes, if a grant covers it. It reports whether it did.
func (g grants) cover(a Approval) bool {
	by, found := a.Grantor()
	if !found {
		return false
	}
	command := markdown.Code(markdown.Visible(a.Command))
	if g.front.ShowCovered == nil {
		g.emit(Notice("Allowed by your yes to all of this kind: " + command))
	} else if err := g.front.ShowCovered(a, by); err != nil {
		g.opts.Log.Warn("cannot show a command that a grant covers, so I ask about it", "err", err)
		return false
	}
	switch a.Settle(Answer{Yes: true, By: by, How: ByGrant}).Release {
	case Withheld:
		g.emit(Notice("Although it was allowed, " + command + " was not run."))
	case MaybeReleased:
		g.emit(Notice("It was allowed, but I cannot tell whether " + command + " ran."))
	}
	return true
}
