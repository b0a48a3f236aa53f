package doctor

import (
	"fmt"
	"os"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/buzz/profile"
	"buzz-hermes-acp/runtime/buzz/rights"
)

// agentChecks checks who owns the agent, whom it answers and its picture, without asking the relay.
type agentChecks struct {
	out    *results
	source settings.Source
	buzz   settings.Buzz
}

// check is told what is wrong with the owner tag, or "".
func (c agentChecks) check(tagProblem string) {
	c.checkAudience()
	c.checkPicture()
	c.checkOwner(tagProblem)
}

func (c agentChecks) checkOwner(tagProblem string) {
	s := c.buzz
	attest := fmt.Sprintf("have the owner enter %s in Buzz under Settings, Security, \"Authorize external identity\", "+
		"or run `%s attest %s`, and set BUZZ_AUTH_TAG to the tag", s.Key.Public(), settings.Program, s.Key.Public().Npub())
	switch {
	case tagProblem != "":
		problem, _, _ := strings.Cut(tagProblem, ";")
		c.out.add("owner-tag", failed, problem, attest)
	case s.Auth != nil:
		c.out.add("owner-tag", passed, s.Owner.Npub()+" vouches for this key", "")
	case s.Owner == s.Key.Public():
		c.out.add("owner-tag", failed, "BUZZ_ACP_AGENT_OWNER is the agent's own key", "set it to your public key (npub1…), or "+attest)
	case s.Owner != "":
		c.out.add("owner-tag", passed, "there is no tag; the owner is "+s.Owner.Npub(), "")
	case c.source.Get(settings.Owner) != "": // the check of the settings has said what is wrong with it
	case s.Rights.Audience == rights.OwnerOnly:
		c.out.add("owner-tag", failed, "no owner is known, so nobody may ask or approve", "set BUZZ_ACP_AGENT_OWNER to your public key (npub1…), or "+attest)
	case len(s.Approvers) == 0:
		c.out.add("owner-tag", warned, "no owner is known, so every command that needs approval is denied", "set BUZZ_ACP_AGENT_OWNER or BUZZ_HERMES_APPROVERS")
	default:
		c.out.add("owner-tag", passed, "there is no owner, so direct messages are not answered", "")
	}
}

// checkAudience finds settings that keep out people who were probably meant to be answered.
func (c agentChecks) checkAudience() {
	const name = "settings"
	where := whereSet(c.source, settings.RespondTo)
	switch policy := c.buzz.Rights; {
	case policy.Audience == rights.Nobody:
		c.out.add(name, warned, "BUZZ_ACP_RESPOND_TO is nobody, so not even the owner is answered", "unless you want that, remove it from "+where)
	case policy.Audience == rights.OwnerOnly && len(policy.Allow) > 0:
		c.out.add(name, warned, "BUZZ_ACP_RESPOND_TO is owner-only, so "+string(settings.Allowlist)+" is ignored", "set BUZZ_ACP_RESPOND_TO=allowlist in "+where)
	}
}

func (c agentChecks) checkPicture() {
	file := profile.PictureFile(c.buzz.Picture)
	if file == "" {
		return
	}
	if _, err := os.Stat(file); err != nil {
		c.out.add("settings", warned, string(settings.Picture)+": "+err.Error(), "give the path or the URL of an image in "+whereSet(c.source, settings.Picture))
	}
}

// checkKeyPrivacy checks that neither Hermes's shell nor another user can read the agent's key.
func checkKeyPrivacy(out *results, source settings.Source, s settings.Buzz, local localhermes.Hermes) {
	const name, service = "key", "set the agent up as a service, which has a user and a key of its own: `" + app.ServiceCommand + "`"
	how := app.KeyExposure(source, local, s)
	if how != "" && s.GuardKey {
		out.add(name, failed, "Hermes's shell can read the key, because "+how+"; relay and serve refuse to start", app.KeyRemedies)
		return
	}
	for _, file := range source.FilesWithKey(s.Identity) {
		if isShared(file) {
			out.add(name, warned, "other users can read the key in "+file, makePrivate(file))
			return
		}
	}
	switch {
	case how != "":
		fix := service
		if local.User != nil && local.User.ID == 0 {
			fix = "run Hermes as a user other than root, and " + service
		}
		out.add(name, warned, "Hermes is local and its shell can read the key, because "+how+"; "+string(settings.SameUser)+" accepts that", fix)
	case local.InContainer():
		out.add(name, passed, "Hermes is in a container that does not reach the key", "")
	case local.User != nil:
		out.add(name, passed, "Hermes runs as another user", "")
	case local.Place == localhermes.Unseen:
		out.add(name, warned, "if Hermes runs as this user, its shell can read the key", service)
	case local.Place == localhermes.Forwarded:
		out.add(name, passed, "Hermes is in a container or behind a proxy, and is not this user's", "")
	default:
		out.add(name, passed, "Hermes does not run on this machine", "")
	}
}
