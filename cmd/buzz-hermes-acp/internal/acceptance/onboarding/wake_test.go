package onboarding_test

import (
	"net/http"
	"slices"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// The reasons that the log gives.
const (
	answered    = ""
	unmentioned = "does not mention the agent"
	forOthers   = "addressed to someone else"
	notAdmitted = "BUZZ_ACP_RESPOND_TO does not admit"
)

func TestWakesOnATagItsNpubOrItsHandleAsAWholeWord(t *testing.T) {
	s := plainStage(t)
	s.Env["BUZZ_AGENT_HANDLE"] = "@bot"
	namesake := s.person("bot two").Public()
	s.connect()
	for text, reason := range map[string]string{
		"@bot hi": answered, "well, @BOT?": answered, "ask nostr:" + s.self.Npub(): answered, `{"text":"@bot hi"}`: answered,
		"@bottle": unmentioned, "me@bot.example": unmentioned, "`@bot`": unmentioned, "bot": unmentioned, "@Hermes": unmentioned,
	} {
		s.expect(s.Post(s.Owner, rig.Message(s.Channel, "", text)), reason)
	}
	s.expect(s.Ask("", "only a tag"), answered)
	s.expect(s.Post(s.Owner, rig.Message(s.Channel, "", "@bot two hi", namesake)), unmentioned)
}

func TestWakesOnItsDefaultNameWithoutAProfile(t *testing.T) {
	s := plainStage(t)
	s.Env["BUZZ_PUBLISH_PROFILE"] = "no"
	s.connect()
	s.expect(s.Post(s.Owner, rig.Message(s.Channel, "", "@hermes hi")), answered)
	if profiles := s.Relay.Events(s.ours(nostr.KindProfile)); len(profiles) != 0 {
		t.Errorf("published %v", profiles)
	}
}

func TestReadsEveryKindOfMessageAndWrappedText(t *testing.T) {
	s := plainStage(t)
	s.connect()
	for i, kind := range []nostr.Kind{nostr.KindMessage, nostr.KindRichMessage, nostr.KindDiff} {
		e := rig.Message(s.Channel, "", `{"text":"say \"hi\""}`, s.self)
		e.Kind, e.Tags = kind, append(e.Tags, nostr.Tag{"repo", "https://example.invalid/r"}, nostr.Tag{"commit", "abcdef1"})
		s.expect(s.Post(s.Owner, e), answered)
		contains(t, s.Hermes.Runs()[i].Input, `say "hi"`)
	}
}

func TestAnEditThatAddsTheMentionWakesItOnce(t *testing.T) {
	s := plainStage(t)
	s.connect()
	typo := s.Post(s.Owner, rig.Message(s.Channel, "", "@Hremes hi"))
	for _, text := range []string{"@Hermes hi", "@Hermes hi!"} {
		s.Post(s.Owner, nostr.Event{Kind: nostr.KindEdit, Content: text, Tags: nostr.Tags{{"h", string(s.Channel)}, {"e", string(typo.ID)}}})
		s.expect(typo, answered)
	}
	s.expect(s.Ask("", "later"), answered)
	s.wantRuns(2)
}

func TestReplyPolicyAllHearsEverythingThatTheGateAdmits(t *testing.T) {
	s := plainStage(t)
	s.Env["BUZZ_REPLY_POLICY"] = "all"
	s.connect()
	s.expect(s.Post(s.Owner, rig.Message(s.Channel, "", "good morning")), answered)
	s.expect(s.Post(s.person("Eve"), rig.Message(s.Channel, "", "good morning")), notAdmitted)
	s.wantRuns(1)
}

func TestAPersonsFollowUpNeedsNoMention(t *testing.T) {
	s := plainStage(t)
	stranger, sibling := s.person("Eve"), s.agentOf(s.Owner)
	s.connect()
	root := s.Ask("", "first")
	s.expect(root, answered)
	// Desktop tags a reply with its own author.
	s.expect(s.Post(s.Owner, rig.Message(s.Channel, root.ID, "and then?", s.Owner.Public())), answered)
	s.expect(s.Post(sibling, rig.Message(s.Channel, root.ID, "me too")), "an agent must mention")
	s.expect(s.Post(stranger, rig.Message(s.Channel, root.ID, "me too")), notAdmitted)
	s.expect(s.Post(s.Owner, rig.Message(s.Channel, root.ID, "what do you think, @Eve?", stranger.Public())), forOthers)
	s.expect(s.Post(s.Owner, rig.Message(s.Channel, root.ID, "@Eve typed by hand")), forOthers)
	s.expect(s.Post(s.Owner, rig.Message(s.Channel, root.ID, "nostr:"+stranger.Public().Npub()+" look")), forOthers)
	other := s.Post(s.Owner, rig.Message(s.Channel, "", "lunch?"))
	s.expect(s.Post(s.Owner, rig.Message(s.Channel, other.ID, "anyone?")), "no part in")
	s.wantRuns(2)
}

func TestADirectMessageOpenedAfterStartIsAnswered(t *testing.T) {
	s := plainStage(t)
	stranger := s.person("Eve")
	s.connect()
	answer := s.AwaitAnswer(s.Post(s.Owner, rig.Message(s.room("DM", "dm", s.Owner), "", "hello")).ID)
	if answer.Thread().Root != "" || !answer.Tags.Has("p", string(s.Owner.Public())) {
		t.Errorf("the answer's tags are %v", answer.Tags)
	}
	s.expect(s.Post(stranger, rig.Message(s.room("DM", "dm", stranger), "", "hello")), notAdmitted)
}

func TestTheGateMeansWhatItMeansInTheHarness(t *testing.T) {
	t.Parallel()
	for gate, admitted := range map[string][]string{
		"":           {"owner", "sibling"},
		"owner-only": {"owner", "sibling"},
		"allowlist":  {"owner", "sibling", "friend"},
		"anyone":     {"owner", "sibling", "friend", "stranger", "friend's agent"},
		"nobody":     nil,
	} {
		t.Run(gate, func(t *testing.T) {
			s := plainStage(t)
			friend := s.person("Friend")
			authors := map[string]*nostr.SecretKey{
				"owner": s.Owner, "sibling": s.agentOf(s.Owner), "friend": friend, "stranger": s.person("Eve"), "friend's agent": s.agentOf(friend),
			}
			s.Env["BUZZ_ACP_RESPOND_TO"], s.Env["BUZZ_ACP_RESPOND_TO_ALLOWLIST"], s.Env["BUZZ_HERMES_PACE"] = gate, friend.Public().Npub(), "false"
			s.connect()
			verdict := map[bool]string{true: answered, false: notAdmitted}
			for who, key := range authors {
				may := slices.Contains(admitted, who)
				s.expect(s.Post(key, rig.Message(s.Channel, "", "from "+who, s.self)), verdict[may])
				s.expect(s.Post(key, rig.Message(s.room("DM", "dm", key), "", "from "+who, s.self)), verdict[may && (who == "owner" || who == "sibling")])
			}
		})
	}
}

func TestAnotherAgentsOwnerTagOpensNoGate(t *testing.T) {
	s := plainStage(t)
	impostor := nostr.GenerateKey()
	tag, err := s.Owner.Attest(s.self, "")
	s.Must(err)
	s.Relay.Seed(impostor.Sign(nostr.Event{Kind: nostr.KindProfile, Content: "{}", Tags: nostr.Tags{tag.Tag()}}))
	s.Relay.AddMember(s.Channel, impostor.Public())
	s.connect()
	s.expect(s.Post(impostor, rig.Message(s.Channel, "", "hi", s.self)), notAdmitted)
}

func TestAnIgnoredMentionIsLoggedByDefault(t *testing.T) {
	s := plainStage(t)
	delete(s.Env, "BUZZ_HERMES_DEBUG")
	s.connect()
	chat := s.Post(s.Owner, rig.Message(s.Channel, "", "lunch?"))
	s.expect(s.Post(s.person("Eve"), rig.Message(s.Channel, "", "hi", s.self)), notAdmitted)
	lacks(t, s.Log.String(), string(chat.ID))
}

func TestWithoutAnOwnerItStartsOnlyWithAnExplicitGate(t *testing.T) {
	s := plainStage(t)
	delete(s.Env, "BUZZ_AUTH_TAG")
	contains(t, s.exits(1, "", "relay").Stderr, "BUZZ_ACP_AGENT_OWNER", "attest", "BUZZ_ACP_RESPOND_TO=")
	s.Env["BUZZ_ACP_AGENT_OWNER"] = s.self.Npub()
	contains(t, s.exits(1, "", "relay").Stderr, "the agent's own key")
	delete(s.Env, "BUZZ_ACP_AGENT_OWNER")
	s.Env["BUZZ_ACP_RESPOND_TO"] = "anyone"
	s.connect()
	s.expect(s.Ask("", "hi"), answered)
	s.expect(s.askIn(s.room("DM", "dm", s.Owner), "hi"), notAdmitted)
}

func (s stage) workflow(text string, tags ...nostr.Tag) nostr.Event {
	e := rig.Message(s.Channel, "", text)
	e.Tags = append(append(e.Tags, nostr.Tag{"buzz:workflow", "true"}), tags...)
	return e
}

func TestAWorkflowWakesItOnlyUnderTheRelaysSignature(t *testing.T) {
	s := plainStage(t)
	stranger := s.person("Eve")
	s.connect()
	byRelay := func(e nostr.Event) nostr.Event { e = s.Relay.Key().Sign(e); s.Relay.Seed(e); return e }
	for owner, reason := range map[nostr.PubKey]string{s.Owner.Public(): answered, stranger.Public(): notAdmitted} {
		for _, e := range []nostr.Event{
			s.workflow("report", nostr.Tag{"buzz:workflow-owner", string(owner)}, nostr.Tag{"buzz:workflow-mention", string(s.self)}),
			s.workflow("report", nostr.Tag{"p", string(owner)}, nostr.Tag{"p", string(s.self)}),
		} {
			s.expect(byRelay(e), reason)
			s.expect(s.Post(stranger, e), notAdmitted)
		}
	}
	s.expect(byRelay(s.workflow("for people", nostr.Tag{"p", string(s.Owner.Public())})), unmentioned)
}

func TestAWorkflowTagDoesNotBlockAChannelWhoseRelayHidesItsKey(t *testing.T) {
	s := plainStage(t)
	s.connect()
	s.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		if c.Path == "/" {
			return relaytest.Fault{Status: http.StatusNotFound}
		}
		return relaytest.Fault{}
	})
	s.expect(s.Post(s.person("Eve"), s.workflow("hi", nostr.Tag{"p", string(s.Owner.Public())}, nostr.Tag{"p", string(s.self)})), notAdmitted)
	s.expect(s.Ask("", "still there?"), answered)
}

func forumPost(forum nostr.ChannelID, text string, mentions ...nostr.PubKey) nostr.Event {
	e := rig.Message(forum, "", text, mentions...)
	e.Kind = nostr.KindForumPost
	return e
}

func TestAForumPostGetsAForumComment(t *testing.T) {
	s := plainStage(t)
	forum, sibling := s.room("ideas", "forum", s.Owner), s.agentOf(s.Owner)
	s.Relay.AddBot(forum, sibling.Public())
	s.connect()
	for _, e := range []nostr.Event{forumPost(forum, "thoughts?", s.self), forumPost(forum, "how do we deploy?")} {
		post := s.Post(s.Owner, e)
		if answer := s.AwaitAnswer(post.ID); answer.Kind != nostr.KindForumComment || answer.Thread().Root != post.ID {
			t.Errorf("the answer is %+v", answer)
		}
	}
	s.expect(s.Post(s.Owner, forumPost(forum, "over to you", sibling.Public())), forOthers)
	s.expect(s.Post(sibling, forumPost(forum, "nightly report")), "an agent must mention")
}

func TestAForgedEventIsNeitherAnsweredNorMarkedAsSeen(t *testing.T) {
	s := plainStage(t)
	s.connect()
	s.expect(s.Ask("", "listening?"), answered)
	unsigned := s.Owner.Sign(rig.Message(s.Channel, "", "not signed by the owner", s.self))
	unsigned.Sig = nostr.GenerateKey().Sign(unsigned).Sig
	genuine := s.Owner.Sign(rig.Message(s.Channel, "", "genuine", s.self))
	altered := genuine
	altered.Content = "altered"
	s.Relay.Seed(unsigned, altered)
	s.expect(s.Ask("", "afterwards"), answered)
	s.unanswered(unsigned, altered)
	s.wantRuns(2)
	s.Relay.Replace(genuine)
	s.expect(genuine, answered)
}
