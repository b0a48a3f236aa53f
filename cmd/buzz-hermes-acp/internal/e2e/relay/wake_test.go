package relay

import (
	"net/http"
	"slices"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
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
	env := newEnv(t)
	env.Vars["BUZZ_AGENT_HANDLE"] = "@bot"
	namesake := env.Channel.AddPerson("bot two").Public()
	env.StartRelayMode()
	for text, reason := range map[string]string{
		"@bot hi": answered, "well, @BOT?": answered, "ask nostr:" + env.Agent.Public().Npub(): answered, `{"text":"@bot hi"}`: answered,
		"@bottle": unmentioned, "me@bot.example": unmentioned, "`@bot`": unmentioned, "bot": unmentioned, "@Hermes": unmentioned,
	} {
		wantHandled(env, env.Channel.Say(env.Owner, "", text), reason)
	}
	env.Posts.AwaitAnswer(env.Channel.Ask("", "only a tag"))
	wantIgnored(env, env.Channel.Say(env.Owner, "", "@bot two hi", namesake), unmentioned)
}

func TestWakesOnItsDefaultNameWithoutAProfile(t *testing.T) {
	env := newEnv(t)
	env.Vars["BUZZ_PUBLISH_PROFILE"] = "no"
	env.StartRelayMode()
	env.Posts.AwaitAnswer(env.Channel.Say(env.Owner, "", "@hermes hi"))
	if profiles := env.Posts.OfKind(nostr.KindProfile); len(profiles) != 0 {
		t.Errorf("published %v", profiles)
	}
}

func TestReadsEveryKindOfMessageAndWrappedText(t *testing.T) {
	env := newEnv(t)
	env.StartRelayMode()
	for i, kind := range []nostr.Kind{nostr.KindMessage, nostr.KindRichMessage, nostr.KindDiff} {
		e := testenv.Message(env.Channel.ID, "", `{"text":"say \"hi\""}`, env.Agent.Public())
		e.Kind, e.Tags = kind, append(e.Tags, nostr.Tag{"repo", "https://example.invalid/r"}, nostr.Tag{"commit", "abcdef1"})
		env.Posts.AwaitAnswer(env.Post(env.Owner, e))
		check.Contains(t, env.Hermes.Runs()[i].Input, `say "hi"`)
	}
}

func TestAnEditThatAddsTheMentionWakesItOnce(t *testing.T) {
	env := newEnv(t)
	env.StartRelayMode()
	typo := env.Channel.Say(env.Owner, "", "@Hremes hi")
	for _, text := range []string{"@Hermes hi", "@Hermes hi!"} {
		env.Post(env.Owner, nostr.Event{Kind: nostr.KindEdit, Content: text, Tags: nostr.Tags{{"h", string(env.Channel.ID)}, {"e", string(typo.ID)}}})
		env.Posts.AwaitAnswer(typo)
	}
	env.Posts.AwaitAnswer(env.Channel.Ask("", "later"))
	env.Model.WantRuns(2)
}

func TestReplyPolicyAllHearsEverythingThatTheGateAdmits(t *testing.T) {
	env := newEnv(t)
	env.Vars["BUZZ_REPLY_POLICY"] = "all"
	env.StartRelayMode()
	env.Posts.AwaitAnswer(env.Channel.Say(env.Owner, "", "good morning"))
	wantIgnored(env, env.Channel.Say(env.Channel.AddPerson("Eve"), "", "good morning"), notAdmitted)
	env.Model.WantRuns(1)
}

func TestAPersonsFollowUpNeedsNoMention(t *testing.T) {
	env := newEnv(t)
	stranger, sibling := env.Channel.AddPerson("Eve"), env.Channel.AddAgentOf(env.Owner)
	env.StartRelayMode()
	root := env.Channel.Ask("", "first")
	env.Posts.AwaitAnswer(root)
	// Desktop tags a reply with its own author.
	env.Posts.AwaitAnswer(env.Channel.Say(env.Owner, root.ID, "and then?", env.Owner.Public()))
	wantIgnored(env, env.Channel.Say(sibling, root.ID, "me too"), "an agent must mention")
	wantIgnored(env, env.Channel.Say(stranger, root.ID, "me too"), notAdmitted)
	wantIgnored(env, env.Channel.Say(env.Owner, root.ID, "what do you think, @Eve?", stranger.Public()), forOthers)
	wantIgnored(env, env.Channel.Say(env.Owner, root.ID, "@Eve typed by hand"), forOthers)
	wantIgnored(env, env.Channel.Say(env.Owner, root.ID, "nostr:"+stranger.Public().Npub()+" look"), forOthers)
	other := env.Channel.Say(env.Owner, "", "lunch?")
	wantIgnored(env, env.Channel.Say(env.Owner, other.ID, "anyone?"), "no part in")
	env.Model.WantRuns(2)
}

func TestADirectMessageOpenedAfterStartIsAnswered(t *testing.T) {
	env := newEnv(t)
	stranger := env.Channel.AddPerson("Eve")
	env.StartRelayMode()
	answer := env.Posts.AwaitAnswer(env.Post(env.Owner, testenv.Message(env.AddChannelWith("DM", "dm", env.Owner), "", "hello")))
	if answer.Thread().Root != "" || !answer.Tags.Has("p", string(env.Owner.Public())) {
		t.Errorf("the answer's tags are %v", answer.Tags)
	}
	wantIgnored(env, env.Post(stranger, testenv.Message(env.AddChannelWith("DM", "dm", stranger), "", "hello")), notAdmitted)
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
			env := newEnv(t)
			friend := env.Channel.AddPerson("Friend")
			authors := map[string]*nostr.SecretKey{
				"owner": env.Owner, "sibling": env.Channel.AddAgentOf(env.Owner), "friend": friend, "stranger": env.Channel.AddPerson("Eve"), "friend's agent": env.Channel.AddAgentOf(friend),
			}
			env.Vars["BUZZ_ACP_RESPOND_TO"], env.Vars["BUZZ_ACP_RESPOND_TO_ALLOWLIST"], env.Vars["BUZZ_HERMES_PACE"] = gate, friend.Public().Npub(), "false"
			env.StartRelayMode()
			reasons := map[bool]string{true: answered, false: notAdmitted}
			for who, key := range authors {
				may := slices.Contains(admitted, who)
				wantHandled(env, env.Channel.AskAs(key, "", "from "+who), reasons[may])
				wantHandled(env, env.Post(key, testenv.Message(env.AddChannelWith("DM", "dm", key), "", "from "+who, env.Agent.Public())), reasons[may && (who == "owner" || who == "sibling")])
			}
		})
	}
}

func TestAnotherAgentsOwnerTagOpensNoGate(t *testing.T) {
	env := newEnv(t)
	impostor := nostr.GenerateKey()
	tag, err := env.Owner.Attest(env.Agent.Public(), "")
	check.NoError(t, err)
	env.Relay.Seed(impostor.Sign(nostr.Event{Kind: nostr.KindProfile, Content: "{}", Tags: nostr.Tags{tag.Tag()}}))
	env.Relay.AddMember(env.Channel.ID, impostor.Public())
	env.StartRelayMode()
	wantIgnored(env, env.Channel.AskAs(impostor, "", "hi"), notAdmitted)
}

func TestAnIgnoredMentionIsLoggedByDefault(t *testing.T) {
	env := newEnv(t)
	delete(env.Vars, "BUZZ_HERMES_DEBUG")
	env.StartRelayMode()
	chat := env.Channel.Say(env.Owner, "", "lunch?")
	wantIgnored(env, env.Channel.AskAs(env.Channel.AddPerson("Eve"), "", "hi"), notAdmitted)
	check.Lacks(t, env.Log.String(), string(chat.ID))
}

func TestWithoutAnOwnerItStartsOnlyWithAnExplicitGate(t *testing.T) {
	env := newEnv(t)
	delete(env.Vars, "BUZZ_AUTH_TAG")
	check.Contains(t, env.WantExit(1, "", "relay").Stderr, "BUZZ_ACP_AGENT_OWNER", "attest", "BUZZ_ACP_RESPOND_TO=")
	env.Vars["BUZZ_ACP_AGENT_OWNER"] = env.Agent.Public().Npub()
	check.Contains(t, env.WantExit(1, "", "relay").Stderr, "the agent's own key")
	delete(env.Vars, "BUZZ_ACP_AGENT_OWNER")
	env.Vars["BUZZ_ACP_RESPOND_TO"] = "anyone"
	env.StartRelayMode()
	env.Posts.AwaitAnswer(env.Channel.Ask("", "hi"))
	wantIgnored(env, env.In(env.AddChannelWith("DM", "dm", env.Owner)).Ask("", "hi"), notAdmitted)
}

func workflow(env *testenv.Env, text string, tags ...nostr.Tag) nostr.Event {
	e := testenv.Message(env.Channel.ID, "", text)
	e.Tags = append(append(e.Tags, nostr.Tag{"buzz:workflow", "true"}), tags...)
	return e
}

func TestAWorkflowWakesItOnlyUnderTheRelaysSignature(t *testing.T) {
	env := newEnvWith(t, testenv.Options{Relay: relaytest.Options{August: true}})
	stranger := env.Channel.AddPerson("Eve")
	env.Post(env.Owner, relaytest.Workflow(env.Channel.ID, "steps: [{action: send_message, text: '@Hermes report'}]"))
	env.StartRelayMode()
	byRelay := func(e nostr.Event) nostr.Event { e = env.Relay.Key().Sign(e); env.Relay.Seed(e); return e }
	for owner, reason := range map[nostr.PubKey]string{env.Owner.Public(): answered, stranger.Public(): notAdmitted} {
		for _, e := range []nostr.Event{
			workflow(env, "report", nostr.Tag{"buzz:workflow-owner", string(owner)}, nostr.Tag{"buzz:workflow-mention", string(env.Agent.Public())}),
			workflow(env, "@Hermes report", nostr.Tag{"p", string(owner)}, nostr.Tag{"p", string(env.Agent.Public())}),
		} {
			wantHandled(env, byRelay(e), reason)
			wantIgnored(env, env.Post(stranger, e), notAdmitted)
		}
	}
	wantIgnored(env, byRelay(workflow(env, "for people", nostr.Tag{"p", string(env.Owner.Public())})), unmentioned)
}

func TestAWorkflowTagDoesNotBlockAChannelWhoseRelayHidesItsKey(t *testing.T) {
	env := newEnv(t)
	env.StartRelayMode()
	env.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		if c.Path == "/" {
			return relaytest.Fault{Status: http.StatusNotFound}
		}
		return relaytest.Fault{}
	})
	wantIgnored(env, env.Post(env.Channel.AddPerson("Eve"), workflow(env, "hi", nostr.Tag{"p", string(env.Owner.Public())}, nostr.Tag{"p", string(env.Agent.Public())})), notAdmitted)
	env.Posts.AwaitAnswer(env.Channel.Ask("", "still there?"))
}

func TestAForumPostGetsAForumComment(t *testing.T) {
	env := newEnv(t)
	forum, sibling := env.AddChannelWith("ideas", "forum", env.Owner), env.Channel.AddAgentOf(env.Owner)
	env.Relay.AddBot(forum, sibling.Public())
	env.StartRelayMode()
	for _, e := range []nostr.Event{testenv.ForumPost(forum, "thoughts?", env.Agent.Public()), testenv.ForumPost(forum, "how do we deploy?")} {
		post := env.Post(env.Owner, e)
		if answer := env.Posts.AwaitAnswer(post); answer.Kind != nostr.KindForumComment || answer.Thread().Root != post.ID {
			t.Errorf("the answer is %+v", answer)
		}
	}
	wantIgnored(env, env.Post(env.Owner, testenv.ForumPost(forum, "over to you", sibling.Public())), forOthers)
	wantIgnored(env, env.Post(sibling, testenv.ForumPost(forum, "nightly report")), "an agent must mention")
}

func TestAForgedEventIsNeitherAnsweredNorMarkedAsSeen(t *testing.T) {
	env := newEnv(t)
	env.StartRelayMode()
	env.Posts.AwaitAnswer(env.Channel.Ask("", "listening?"))
	unsigned := env.Owner.Sign(testenv.Message(env.Channel.ID, "", "not signed by the owner", env.Agent.Public()))
	unsigned.Sig = nostr.GenerateKey().Sign(unsigned).Sig
	genuine := env.Owner.Sign(testenv.Message(env.Channel.ID, "", "genuine", env.Agent.Public()))
	altered := genuine
	altered.Content = "altered"
	env.Relay.Seed(unsigned, altered)
	env.Posts.AwaitAnswer(env.Channel.Ask("", "afterwards"))
	wantUnanswered(env, unsigned, altered)
	env.Model.WantRuns(2)
	env.Relay.Replace(genuine)
	env.Posts.AwaitAnswer(genuine)
}
