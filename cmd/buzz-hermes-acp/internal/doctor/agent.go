package doctor

import (
	"fmt"
	"os"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/buzz/profile"
	"buzz-hermes-acp/runtime/buzz/rights"
)

func (d *doctor) checkOwner(s settings.Buzz, tagProblem string) {
	attest := fmt.Sprintf("have the owner enter %s in Buzz under Settings, Security, \"Authorize external identity\", "+
		"or run `%s attest %s`, and set BUZZ_AUTH_TAG to the tag", s.Key.Public(), settings.Program, s.Key.Public().Npub())
	switch {
	case tagProblem != "":
		problem, _, _ := strings.Cut(tagProblem, ";")
		d.add("owner-tag", failed, problem, attest)
	case s.Auth != nil:
		d.add("owner-tag", passed, s.Owner.Npub()+" vouches for this key", "")
	case s.Owner == s.Key.Public():
		d.add("owner-tag", failed, "BUZZ_ACP_AGENT_OWNER is the agent's own key", "set it to your public key (npub1…), or "+attest)
	case s.Owner != "":
		d.add("owner-tag", passed, "there is no tag; the owner is "+s.Owner.Npub(), "")
	case d.app.Source.Get(settings.Owner) != "": // the check of the settings has said what is wrong with it
	case s.Rights.Audience == rights.OwnerOnly:
		d.add("owner-tag", failed, "no owner is known, so nobody may ask or approve", "set BUZZ_ACP_AGENT_OWNER to your public key (npub1…), or "+attest)
	case len(s.Approvers) == 0:
		d.add("owner-tag", warned, "no owner is known, so every command that needs approval is denied", "set BUZZ_ACP_AGENT_OWNER or BUZZ_HERMES_APPROVERS")
	default:
		d.add("owner-tag", passed, "there is no owner, so direct messages are not answered", "")
	}
}

// checkAudience finds settings that keep out people who were probably meant to be answered.
func (d *doctor) checkAudience(s settings.Buzz) {
	const name = "settings"
	where := d.whereSet(settings.RespondTo)
	switch policy := s.Rights; {
	case policy.Audience == rights.Nobody:
		d.add(name, warned, "BUZZ_ACP_RESPOND_TO is nobody, so not even the owner is answered", "unless you want that, remove it from "+where)
	case policy.Audience == rights.OwnerOnly && len(policy.Allow) > 0:
		d.add(name, warned, "BUZZ_ACP_RESPOND_TO is owner-only, so "+string(settings.Allowlist)+" is ignored", "set BUZZ_ACP_RESPOND_TO=allowlist in "+where)
	}
}

func (d *doctor) checkPicture(s settings.Buzz) {
	file := profile.PictureFile(s.Picture)
	if file == "" {
		return
	}
	if _, err := os.Stat(file); err != nil {
		d.add("settings", warned, string(settings.Picture)+": "+err.Error(), "give the path or the URL of an image in "+d.whereSet(settings.Picture))
	}
}
