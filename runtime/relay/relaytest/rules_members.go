package relaytest

import (
	"slices"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/nostr"
)

// checkMembers applies the rules for adding a member to a channel, changing a role, and removing a member.
func (r eventRules) checkMembers(e *nostr.Event) string {
	ch, subject := r.st.channels[e.Channel()], nostr.PubKey(e.Tags.Value("p"))
	switch {
	case e.Kind != nostr.KindAddMember && e.Kind != kindRemoveMember:
		return ""
	case !subject.Valid():
		return "invalid: missing p tag"
	case e.Kind == kindRemoveMember:
		return checkRemoval(ch, e.PubKey, subject)
	}
	if refusal := checkRole(ch, e.PubKey, subject, e.Tags.Value("role")); refusal != "" {
		return refusal
	}
	return r.checkAddPolicy(e.PubKey, subject)
}

func isElevated(role string) bool { return role == roleOwner || role == roleAdmin }

func (ch *channel) isLastOwner(key nostr.PubKey) bool {
	for other, role := range ch.roles {
		if role == roleOwner && other != key {
			return false
		}
	}
	return ch.role(key) == roleOwner
}

func checkRemoval(ch *channel, actor, subject nostr.PubKey) string {
	switch {
	case actor != subject && ch.role(actor) != roleOwner:
		return "invalid: actor not authorized"
	case ch.role(actor) == "":
		return "invalid: actor is not an active member"
	case ch.isLastOwner(subject):
		return "invalid: cannot remove the last owner"
	}
	return ""
}

// checkRole decides whether actor may give subject a role. The role "" keeps the one that subject has.
func checkRole(ch *channel, actor, subject nostr.PubKey, role string) string {
	changes := ch.role(subject) != "" && ch.role(subject) != role
	switch {
	case role == "":
		return ""
	case !slices.Contains([]string{roleOwner, roleAdmin, roleMember, roleGuest, roleBot}, role):
		return "invalid: invalid role: " + role
	case !ch.open && isElevated(role) && !isElevated(ch.role(actor)):
		return "invalid: only owners/admins may grant elevated roles"
	case changes && !isElevated(ch.role(actor)):
		return "invalid: only owners/admins may change an active member's role"
	case changes && ch.isLastOwner(subject):
		return "invalid: cannot demote the last owner — transfer ownership first"
	}
	return ""
}

// checkAddPolicy applies the channel_add_policy of an agent's record, which says who else may add it to a channel.
func (r eventRules) checkAddPolicy(actor, agent nostr.PubKey) string {
	current := r.st.currentVersion(&nostr.Event{Kind: nostr.KindAgentRecord, PubKey: agent})
	if current == nil || actor == agent {
		return ""
	}
	switch policy := gjson.Get(current.Content, "channel_add_policy").Str; {
	case policy == "nobody":
		return "invalid: policy:nobody — this agent has disabled external channel additions"
	case policy == "owner_only" && actor != r.st.account(agent).owner:
		return "invalid: policy:owner_only — only the agent owner can add this agent"
	}
	return ""
}
