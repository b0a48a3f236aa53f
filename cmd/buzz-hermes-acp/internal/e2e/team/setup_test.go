package team

import (
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestAChannelThatIsOpenOrLacksTheOwnerIsRefusedAsTheTeam(t *testing.T) {
	t.Parallel()
	env := testenv.New(t, testenv.Options{})
	owner, agent := []nostr.PubKey{env.Owner.Public()}, []nostr.PubKey{env.Agent.Public()}
	for cause, channel := range map[string]relaytest.Channel{
		"is open":                         {Name: "all", Open: true, Members: owner, Bots: agent},
		"does not have the agent's owner": {Name: "others", Bots: agent},
	} {
		id := env.Relay.AddChannel(channel)
		delete(env.Vars, "BUZZ_HERMES_TEAM")
		check.Contains(t, env.WantExit(1, "", "init", "--team", channel.Name).Stderr, "the team is not saved", cause)
		env.Vars["BUZZ_HERMES_TEAM"] = string(id)
		check.Contains(t, env.WantExit(1, "", "relay").Stderr, "BUZZ_HERMES_TEAM", string(id), cause)
		check.Contains(t, env.WantExit(1, "", "doctor").Stdout, string(id)+" "+cause)
	}
	env.Vars["BUZZ_HERMES_TEAM"] = "#core"
	check.Contains(t, env.WantExit(1, "", "relay").Stderr, `expected a channel's id, got "#core"`, "init --team")
}

func TestInitFindsTheTeamByNameAndItsPeopleAreThenAnswered(t *testing.T) {
	t.Parallel()
	env := testenv.New(t, testenv.Options{})
	ann, sam := env.Channel.AddPerson("Ann"), env.Channel.AddPerson("Sam")
	check.Contains(t, env.WantExit(1, "", "init", "--team", "#Core").Stderr, `none called "Core"`, env.Agent.Public().Npub())
	team := env.AddChannelWith("core", "stream", env.Owner)
	env.Relay.AddBot(team, env.Agent.Public())
	env.Relay.AddMember(team, ann.Public())
	check.Contains(t, env.MustRun("", "init", "--team", "#Core").Stdout, string(team), "members: 2")
	check.Contains(t, env.MustRun("", "doctor").Stdout, `the private channel "core"; members: 2`)

	env.StartRelayMode()
	env.Channel.AskAs(sam, "", "hello")
	check.Contains(t, env.Posts.AwaitNotice("refusal", 1).Content, "only from my team", "`Owner`")
	env.Posts.AwaitAnswer(env.Channel.AskAs(ann, "", "hello"))
	env.Model.WantRuns(1)
	check.Eventually(t, "the agent to be offered to members", func() bool { return env.Posts.DirectoryRecord().RespondTo == "anyone" })
	check.Lacks(t, env.Posts.Current(nostr.KindAgentRecord), string(ann.Public()))
}

func TestUnderTheHarnessTiersApplyOnlyOnceATeamIsSet(t *testing.T) {
	t.Parallel()
	env := testenv.New(t, testenv.Options{})
	ann, sam := env.Channel.AddPerson("Ann"), env.Channel.AddPerson("Sam")
	env.Vars["BUZZ_ACP_RESPOND_TO"] = "anyone"
	before := env.Channel.AskAs(sam, "", "before")
	env.Spawn().Handle(before)
	env.Posts.Answer(before)

	team := env.AddChannel("core")
	env.Relay.AddMember(team, ann.Public())
	env.Vars["BUZZ_HERMES_TEAM"] = " " + strings.ToUpper(string(team))
	sams, anns := env.Channel.AskAs(sam, "", "after"), env.Channel.AskAs(ann, "", "hello")
	env.Spawn().Handle(sams, anns)
	env.Posts.Answer(anns)
	check.Equal(t, "refusals", len(env.Posts.Notices("refusal")), 1)
	env.Model.WantRuns(2)
}
