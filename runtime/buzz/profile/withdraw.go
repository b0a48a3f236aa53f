package profile

import (
	"context"
	"math"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/textutil"
	"buzz-hermes-acp/skills"
)

// The first release wrote a profile's "about" as one line, followed by skillsLine and the names of
// any skills that it knew. With a persona set, that line was the persona's first paragraph. Without
// one it was whatever the profile already said. Its introductions had the same paragraph.
const (
	skillsLine = "\n\nSkills: "
	// maxIntroductions is how many of a channel's search results are looked at.
	maxIntroductions = 100
)

// publicAbout returns a profile's "about" without what the first release added to it, and whether
// that included a persona.
func publicAbout(f fields, p Profile) (kept string, hadPersona bool) {
	kept = f.text("about")
	if kept == p.About {
		return kept, false
	}
	isBot, hadSkills := string(f["bot"]) == "true", false
	isPersona := func(text string) bool {
		return text != "" && textutil.OneLine(text, math.MaxInt) == skills.FirstParagraph(p.Persona)
	}
	// A client that edits the profile may drop its "bot" and keep its "about".
	if i := strings.LastIndex(kept, skillsLine); i >= 0 && (isBot || isPersona(kept[:i])) && !strings.Contains(kept[i+len(skillsLine):], "\n") {
		kept, hadSkills = kept[:i], true
	}
	if kept == "" || kept == p.About || kept == defaultDescription || strings.Contains(kept, "\n") {
		return kept, false
	}
	if isPersona(kept) {
		return "", true
	}
	// The persona may have been changed or removed since. Any one sign also fits a text that the owner wrote.
	signs := 0
	for _, sign := range []bool{hadSkills, p.Persona != "", addressesTheModel(kept)} {
		if sign {
			signs++
		}
	}
	if isBot && signs >= 2 {
		return "", true
	}
	return kept, false
}

func addressesTheModel(text string) bool {
	return slices.ContainsFunc([]string{"You are ", "You're ", "You’re ", "Act as "}, func(start string) bool { return strings.HasPrefix(text, start) })
}

// deleteIntroductions removes the agent's introductions that describe it in other words than the public ones.
func (pub *Publisher) deleteIntroductions(ctx context.Context, p Profile, channels []directory.Channel) error {
	for _, c := range channels {
		found, err := pub.Directory.Query(ctx, nostr.Filter{
			Kinds: []nostr.Kind{nostr.KindMessage, nostr.KindForumPost}, Authors: []nostr.PubKey{pub.Signer.Self()},
			Channels: []nostr.ChannelID{c.ID}, Search: "Hello Mention reach", Limit: maxIntroductions,
		})
		if err != nil {
			return err
		}
		for _, e := range found {
			described := skills.IntroDescription(e.Content)
			if len(message.Triggers(&e)) > 0 || slices.Contains([]string{"", defaultDescription, skills.FirstParagraph(p.About)}, described) {
				continue
			}
			if err := pub.send(ctx, message.Deletion(&e)); err != nil {
				return err
			}
		}
	}
	return nil
}
