package setup

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/textutil"
)

const authorizeSteps = `
To have Buzz show the agent as yours:
  1. In Buzz, open Settings, Security, "Authorize external identity".
  2. Paste this as the application's public key, and authorize it:

       %s

  3. Press "Copy ownership proof". That is the agent's auth tag. It cannot be revoked.
`

// chooseOwner shows how the owner vouches for the agent, unless they have. If no owner is known, it asks
// for that tag or for an npub.
func (c *identityChooser) chooseOwner(agent nostr.PubKey) {
	s := c.app.Source
	if s.Get(settings.AuthTag) != "" {
		return
	}
	asks := c.ui.CanAsk() && s.Get(settings.Owner) == ""
	question := "Your own npub"
	if s.Get("BUZZ_GROUP_ID") == "" { // a plain relay's users have no Buzz app
		c.ui.Printf(authorizeSteps, agent)
		if !asks {
			c.ui.Printf("  4. Run `%s --auth-tag 'TAG'`.\n", c.app.Source.Command("init"))
		}
		c.ui.Print("The legacy app has no such page, and your npub is enough for the agent to know you.\n\n")
		question = "Paste the tag, or your own npub"
	}
	if !asks {
		return
	}
	c.ui.Accepted(question, func(firstLine string) error {
		name, value, err := ownerSetting(c.ui.Continue(firstLine, isUnfinished), agent)
		if err == nil {
			s.Env[name] = value
		}
		return err
	})
}

// isUnfinished reports whether a pasted text has a bracket or a code fence that is still open.
func isUnfinished(text string) bool {
	return strings.Count(text, "[") > strings.Count(text, "]") || strings.Count(text, "```")%2 == 1
}

// ownerSetting returns the setting that a pasted tag or public key stands for.
func ownerSetting(text string, agent nostr.PubKey) (settings.Name, string, error) {
	if auth, ok := findTag(text); ok {
		if err := auth.Verify(agent); err != nil {
			return "", "", fmt.Errorf("%w; authorize %s, and copy the tag again", err, agent)
		}
		return settings.AuthTag, auth.String(), nil
	}
	if strings.ContainsAny(text, "[],") {
		return "", "", errors.New(`that is not a whole tag, which looks like ["auth","<64 digits>","","<128 digits>"]`)
	}
	owner, err := nostr.ParsePubKey(bare(text))
	if err != nil {
		return "", "", err
	}
	if owner == agent {
		return "", "", errors.New("that is the agent's key, which goes into Buzz; paste here what Buzz gives for it")
	}
	return settings.Owner, owner.Npub(), nil
}

var bareTag = textutil.Pattern(`\[auth,([0-9a-f]{64}),([^,]*),([0-9a-f]{128})\]`)

// findTag finds an auth tag in a text, however a terminal, a shell or a chat has wrapped and quoted it. It does not verify the tag.
func findTag(text string) (nostr.Attestation, bool) {
	m := bareTag().FindStringSubmatch(bare(text))
	if m == nil {
		return nostr.Attestation{}, false
	}
	return nostr.Attestation{Owner: nostr.PubKey(m[1]), Conditions: m[2], Sig: m[3]}, true
}

// bare removes white space, invisible characters, quotes and backslashes, none of which a key or a tag's value has.
func bare(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.White_Space, unicode.Cf, unicode.Quotation_Mark) || r == '\\' || r == '`' {
			return -1
		}
		return r
	}, text)
}
