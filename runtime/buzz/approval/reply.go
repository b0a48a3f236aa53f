package approval

import (
	"slices"
	"strings"

	"buzz-hermes-acp/runtime/buzz/address"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// reply is a message, read as a possible answer to a request for approval.
type reply struct {
	*nostr.Event
	text      string // without its leading mentions
	forUs     bool   // it tags the agent, or begins with its name
	forOthers bool   // it is addressed to somebody, and does not tag the agent
}

func readReply(dir *directory.Directory, e *nostr.Event) reply {
	r := reply{Event: e, text: dir.StripMentions(e)}
	// A name that is typed by hand makes no tag.
	typed := strings.HasPrefix(strings.ToLower(strings.TrimSpace(e.Content)), "@"+strings.ToLower(dir.OwnName()))
	r.forUs = e.Tags.Has("p", string(dir.Self())) || typed
	r.forOthers = address.IsForSomeone(e) && !r.forUs
	return r
}

// decision returns the answer that the message gives to a post: with its code, or in plain words if the
// post is its parent. Being in the same thread is not enough, since the author may have seen another request.
func (r reply) decision(p store.PostedApproval) (Decision, bool) {
	if r.Channel() != p.Channel || !slices.Contains(nostr.MessageKinds(), r.Kind) {
		return Decision{}, false
	}
	if d, ok := ParseDecision(r.text); ok && d.Code == p.Code {
		return d, true
	}
	d, ok := parsePlain(r.text)
	return d, ok && r.Thread().Parent == p.Event
}

// codes returns the words of a short message that have the form of a code.
func (r reply) codes() []string {
	return slices.DeleteFunc(looseWords(r.text), func(word string) bool { return !isCode(word) })
}

// mayAnswer reports whether the message could be an answer or a near miss, whatever requests there are.
func (r reply) mayAnswer(dm bool) bool {
	_, decides := ParseDecision(r.text)
	return decides || len(r.codes()) > 0 || soundsLikeAnswer(r.text) || dm && (r.Thread().Root != "" || beginsWithAnswer(r.text))
}

// isAbout reports whether the message is certainly about a post.
func (r reply) isAbout(p store.PostedApproval) bool {
	onPost := r.Thread().Parent == p.Event
	return slices.Contains(r.codes(), p.Code) || onPost && soundsLikeAnswer(r.text) || p.Copy && r.Thread().Root == p.Event
}

// mayBeAbout reports whether the message is near a post, and reads like an attempt to answer it.
func (r reply) mayBeAbout(p store.PostedApproval) bool {
	// Much is said at a channel's top level, so there a message must be addressed to the agent.
	root := r.Thread().Root
	near := p.DM || root == p.Event || root == p.Thread && (root != "" || r.forUs)
	if r.forOthers || !near {
		return false
	}
	// "approve G2G" is a mistyped code while a request waits, and "approve invoices" is ordinary words after it.
	d, decides := ParseDecision(r.text)
	return decides && (p.ClosedDate == 0 || d.HasCode()) || soundsLikeAnswer(r.text) || p.Copy && beginsWithAnswer(r.text)
}
