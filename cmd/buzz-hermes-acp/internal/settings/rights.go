package settings

import "buzz-hermes-acp/runtime/buzz/rights"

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
	if takesRequests && b.Rights.Audience == rights.OwnerOnly && b.Owner == "" {
		r.fail(Owner, "is not set, and only the owner may ask, since Hermes has a shell. Set it to your npub, or set %s "+
			"from `%s attest`, or choose %s=allowlist or anyone", AuthTag, Program, RespondTo)
	}
	if b.Rights.Audience == rights.Allowlist && r.given(Allowlist) == "" {
		r.fail(Allowlist, "is empty, but %s is allowlist", RespondTo)
	}
	if takesRequests && b.Key != nil && b.Owner == b.Key.Public() {
		r.fail(Owner, "is the agent's own key; give the npub of the person who owns it")
	}
}
