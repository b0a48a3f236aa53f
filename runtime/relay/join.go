package relay

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/nostr"
)

// Info is what a relay says about itself.
type Info struct {
	Name string
	// Self is the key that signs the relay's own events, or "".
	Self nostr.PubKey
	// Clock is the relay's time to the second, or zero.
	Clock time.Time
	// TagsWorkflowMentions says that the relay tags the agents whom a workflow's message may direct.
	TagsWorkflowMentions bool
	// RequiresIdentity says that the community admits nobody without a federated identity.
	RequiresIdentity bool
}

// Info reads the relay's NIP-11 document, which needs no key. A relay that has none gives an error,
// and still its clock.
func (c *Client) Info(ctx context.Context) (Info, error) {
	header := http.Header{"Accept": {"application/nostr+json"}}
	resp, err := c.endpoint.do(ctx, request{http.MethodGet, "", header, nil, maxDocument, callTimeout})
	if err != nil {
		return Info{}, err
	}
	var info Info
	info.Clock, _ = http.ParseTime(resp.header.Get("Date")) // zero if absent
	var document struct {
		Name, Self       string
		WorkflowMentions string `json:"workflow_agent_mentions"`
		RequiresIdentity bool   `json:"requires_nip_fi"`
	}
	if err := resp.decode(&document); err != nil {
		return info, err
	}
	info.Name, info.TagsWorkflowMentions = displayable(document.Name), document.WorkflowMentions != ""
	info.RequiresIdentity = document.RequiresIdentity
	if self := nostr.PubKey(strings.ToLower(document.Self)); self.Valid() {
		info.Self = self
	}
	return info, nil
}

// ClaimInvite joins a closed relay with an invite code or link. Claiming twice is harmless.
// It never agrees to a join policy, which is for a person to do.
func (c *Client) ClaimInvite(ctx context.Context, code string) error {
	code, err := c.inviteCode(strings.TrimSpace(code))
	if err != nil {
		return err
	}
	resp, err := c.endpoint.post(ctx, "/api/invites/claim", map[string]string{"code": code}, maxDocument)
	if err != nil {
		return err
	}
	var reason string
	switch words := resp.relayError(); {
	case words == "join_policy_required":
		reason = "joining means agreeing to the relay's policy, which only a person can do: read " +
			c.endpoint.base + "/api/join-policy, then ask an admin to add this key as a member"
	case words == "invite_expired":
		reason = "the invite has expired; ask for a new one"
	case words == "invite_exhausted":
		reason = "the invite is used up; ask for a new one"
	case words == "invite_invalid":
		reason = "the invite is not valid on this relay; check that it was copied whole"
	case resp.lacksRoute():
		reason = "this relay does not take invites"
	default:
		return resp.decode(&struct{}{})
	}
	return &Refusal{Cause: Permanent, Reason: reason}
}

// inviteCode takes the code out of a web link or an app link. A code admits whoever holds it, so
// another relay's is not sent to ours.
func (c *Client) inviteCode(invite string) (string, error) {
	code := invite
	if link, err := url.Parse(invite); err == nil && link.Host != "" {
		issuer := link.Query().Get("relay")
		code = link.Query().Get("code")
		if prefix, rest, ok := strings.Cut(link.Path, "/invite/"); ok {
			issuer, code = link.Scheme+"://"+link.Host+prefix, strings.Trim(rest, "/")
		}
		if code != "" && !c.endpoint.isOwn(issuer) {
			return "", errors.New("the invite is for another relay than " + c.opts.URL)
		}
	}
	if code == "" {
		return "", errors.New("expected an invite code, or a link such as " + c.endpoint.base + "/invite/CODE")
	}
	return code, nil
}
