package settings

import (
	"strings"

	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/textutil"
)

// team reads the id of the team's channel, which may be pasted in capitals or as part of a link.
func (r *reader) team() nostr.ChannelID {
	text := r.text(Team)
	if ids := channelID().FindAllString(text, 2); len(ids) == 1 {
		return nostr.ChannelID(strings.ToLower(ids[0]))
	}
	// A plain relay's groups have any id. Anybody can give a Buzz channel a name, so that never stands for one.
	if text != "" && r.text("BUZZ_GROUP_ID") == "" {
		r.fail(Team, "expected a channel's id, got %q; `%s init --team NAME` looks it up", text, Program)
		return ""
	}
	return nostr.ChannelID(text)
}

var channelID = textutil.Pattern(`(?i)\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b`)

// policy reads who may ask an agent whose owner is known already.
func (r *reader) policy(b *Buzz) rights.Policy {
	audience := r.oneOf(RespondTo, string(rights.OwnerOnly), string(rights.Allowlist), string(rights.Anyone), string(rights.Nobody))
	policy := b.Rights
	policy.Audience, policy.Allow, policy.Owner, policy.Group = rights.Audience(audience), r.keys(Allowlist), b.Owner, b.Group
	return policy
}

// standaloneRights reads who may ask an agent that has no harness.
func (r *reader) standaloneRights(b *Buzz, takesRequests bool) {
	b.Rights = r.policy(b)
	if takesRequests && b.Rights.Audience == rights.OwnerOnly && b.Owner == "" && r.text(Owner) == "" {
		r.fail(Owner, "is not set, and only the owner may ask, since Hermes has a shell. Set it to your npub (the public key in your Buzz profile), or set %s "+
			"from `%s attest`, or choose %s=allowlist or anyone", AuthTag, Program, RespondTo)
	}
	if b.Rights.Team != "" && b.Owner == "" && r.text(Owner) == "" && b.Rights.Audience != rights.OwnerOnly {
		r.fail(Owner, "is not set, and %s must be a channel that has the owner in it", Team)
	}
	if b.Rights.Audience == rights.Allowlist && r.given(Allowlist) == "" {
		r.fail(Allowlist, "is empty, but %s is allowlist", RespondTo)
	}
	if takesRequests && b.Key != nil && b.Owner == b.Key.Public() {
		r.fail(Owner, "is the agent's own key; give the npub of the person who owns it")
	}
}

// harnessRights reads who may ask under a harness, once a team or guests are set. The harness must forward
// everybody's messages for that, so its "anyone" gives nobody rights.
func (r *reader) harnessRights(b *Buzz) {
	if b.Rights = r.policy(b); b.Rights.Audience != rights.Allowlist {
		b.Rights.Audience = rights.OwnerOnly
	}
	switch {
	case b.Owner == "":
		r.fail(Owner, "is not set, so members cannot be told from others; give it or %s to buzz-acp in its environment, not as a flag", AuthTag)
	case b.Key == nil && !b.Publish:
		r.fail(PrivateKey, "is not set, so the relay cannot be asked who is a member; give it to buzz-acp in its environment, not as a flag")
	case b.Rights.Guests && !b.Publish:
		r.fail(GuestURL, "does not go with BUZZ_HERMES_PUBLISH=false, since the harness would post guests' answers with the owner's attestation")
	}
}
