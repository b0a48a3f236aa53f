package rights_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func newChecker(env *buzztest.Env, policy rights.Policy) *rights.Checker {
	policy.Owner = env.Owner.Public()
	return rights.New(policy, directory.New(directory.Options{Relay: env.Client, Self: env.Self(), Log: env.Log}), env.Log)
}

func tierOf(env *buzztest.Env, c *rights.Checker, dm bool, askers ...nostr.PubKey) rights.Tier {
	env.T.Helper()
	tier, err := c.Tier(context.Background(), rights.Request{Askers: askers, Channel: env.Channel, DM: dm})
	check.NoError(env.T, err)
	return tier
}

// addAgent returns the key of an agent that somebody vouches for.
func addAgent(env *buzztest.Env, owner *nostr.SecretKey) nostr.PubKey {
	key := nostr.GenerateKey()
	env.Relay.Seed(key.Sign(nostr.Event{Kind: nostr.KindProfile, Content: "{}", Tags: nostr.Tags{check.Must(owner.Attest(key.Public(), "")).Tag()}}))
	return key.Public()
}

func TestWhoMayAskWhere(t *testing.T) {
	// Each pair of letters is one person's tier in a channel and in a direct message: member, guest or none.
	const people = "owner, owner's agent, sibling, member, guest role, listed, stranger, a member's agent in the team"
	for _, c := range []struct {
		audience     rights.Audience
		team, guests bool
		want         string
	}{
		{rights.OwnerOnly, false, false, "MM MM MM -- -- -- -- --"},
		{rights.OwnerOnly, true, false, "MM MM MM MM -- -- -- --"},
		{rights.OwnerOnly, false, true, "MM MM MM gg gg gg gg --"},
		{rights.OwnerOnly, true, true, "MM MM MM MM gg gg gg --"},
		{rights.Allowlist, true, false, "MM MM MM MM -- M- -- --"},
		{rights.Allowlist, true, true, "MM MM MM MM gg Mg gg --"},
		{rights.Anyone, true, false, "MM MM MM MM M- M- M- M-"},
		{rights.Anyone, true, true, "MM MM MM MM gg gg gg --"},
		{rights.Nobody, true, true, "-- -- -- -- -- -- -- --"},
		{"", false, false, "MM MM MM MM MM MM MM MM"},
	} {
		buzztest.Run(t, func(env *buzztest.Env) {
			member, sibling := env.AddPerson("Ann"), nostr.GenerateKey().Public()
			visitor, listed, theirAgent := env.AddPerson("Gus").Public(), env.AddPerson("Liz").Public(), addAgent(env, member)
			policy := rights.Policy{Audience: c.audience, Allow: []nostr.PubKey{listed}, Guests: c.guests, Siblings: func() []nostr.PubKey { return []nostr.PubKey{sibling} }}
			if c.team {
				policy.Team = env.AddTeam(member)
				env.Invite(env.Owner, policy.Team, visitor, "guest")
				env.Invite(env.Owner, policy.Team, theirAgent, "member")
			}
			checker, got := newChecker(env, policy), ""
			for _, key := range []nostr.PubKey{env.Owner.Public(), addAgent(env, env.Owner), sibling, member.Public(), visitor, listed, env.AddPerson("Sam").Public(), theirAgent} {
				got += fmt.Sprintf(" %c%c", "-gM"[tierOf(env, checker, false, key)], "-gM"[tierOf(env, checker, true, key)])
			}
			check.Equal(env.T, fmt.Sprintf("%+v for %s", c, people), got[1:], c.want)
		})
	}
}

func TestAnAgentHasNoMoreRightsThanThoseWhoAskedIt(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		member, stranger, agent := env.AddPerson("Ann"), env.AddPerson("Sam").Public(), addAgent(env, env.Owner)
		c := newChecker(env, rights.Policy{Audience: rights.OwnerOnly, Team: env.AddTeam(member), Guests: true})
		check.Equal(env.T, "for a member", tierOf(env, c, false, agent, member.Public()), rights.Member)
		check.Equal(env.T, "for a member and a stranger", tierOf(env, c, false, agent, member.Public(), stranger), rights.None)
		check.Equal(env.T, "a stranger who says that the owner asked", tierOf(env, c, false, stranger, env.Owner.Public()), rights.None)
	})
}

func TestAChangeToTheTeamIsSeenWithinSecondsAndCostsFewCalls(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		ann, team := env.AddPerson("Ann").Public(), env.AddTeam()
		c := newChecker(env, rights.Policy{Audience: rights.OwnerOnly, Team: team})
		check.Equal(env.T, "before", tierOf(env, c, false, ann), rights.None)
		env.Relay.AddMember(team, ann)
		time.Sleep(3 * time.Second)
		check.Equal(env.T, "added", tierOf(env, c, false, ann), rights.Member)
		calls := env.Relay.Calls()
		for range 100 {
			time.Sleep(30 * time.Millisecond)
			tierOf(env, c, false, ann)
		}
		check.Equal(env.T, "calls in three seconds", env.Relay.Calls()-calls, 1)
		env.Relay.RemoveMember(team, ann)
		time.Sleep(3 * time.Second)
		check.Equal(env.T, "removed", tierOf(env, c, false, ann), rights.None)
	})
}

func TestAnOldRosterDoesNotStandInForARelayThatIsDown(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		ann := env.AddPerson("Ann")
		c := newChecker(env, rights.Policy{Audience: rights.OwnerOnly, Team: env.AddTeam(ann)})
		check.Equal(env.T, "before", tierOf(env, c, false, ann.Public()), rights.Member)
		env.Relay.SetFault(func(relaytest.Call) relaytest.Fault { return relaytest.Fault{Status: 503} })
		time.Sleep(3 * time.Second)
		tier, err := c.Tier(context.Background(), rights.Request{Askers: []nostr.PubKey{ann.Public()}, Channel: env.Channel})
		check.Equal(env.T, "tier", tier, rights.None)
		check.Contains(env.T, fmt.Sprint(err), "cannot ask the relay who is in the team")
		check.Equal(env.T, "the owner", tierOf(env, c, false, env.Owner.Public()), rights.Member)
	})
}

func TestAChannelThatCannotBeATeamGivesNobodyRights(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		ann, owner, self := env.AddPerson("Ann").Public(), env.Owner.Public(), []nostr.PubKey{env.Self()}
		for cause, channel := range map[string]relaytest.Channel{
			"is open":                         {Open: true, Members: []nostr.PubKey{owner, ann}, Bots: self},
			"does not have the agent's owner": {Members: []nostr.PubKey{ann}, Bots: self},
			"cannot be seen by the agent":     {Members: []nostr.PubKey{owner, ann}},
		} {
			c := newChecker(env, rights.Policy{Audience: rights.OwnerOnly, Team: env.Relay.AddChannel(channel)})
			check.Equal(env.T, cause, tierOf(env, c, false, ann), rights.None)
			_, err := c.TeamMembers(context.Background())
			_, isTeamError := errors.AsType[*rights.TeamError](err)
			check.Equal(env.T, "a TeamError", isTeamError, true)
			check.Contains(env.T, err.Error(), "BUZZ_HERMES_TEAM", cause)
		}
	})
}

func TestAGuestCannotAddAMemberToTheTeam(t *testing.T) {
	for _, pause := range []time.Duration{0, 2 * time.Second} {
		buzztest.Run(t, func(env *buzztest.Env) {
			ann, gus, puppet, second, bob := env.AddPerson("Ann"), env.AddPerson("Gus"), env.AddPerson("P1"), env.AddPerson("P2"), env.AddPerson("Bob")
			team := env.AddTeam(ann)
			c := newChecker(env, rights.Policy{Audience: rights.OwnerOnly, Team: team})
			invite := func(by, whom *nostr.SecretKey, role string) {
				time.Sleep(pause)
				env.Invite(by, team, whom.Public(), role)
			}
			want := func(when string, members ...bool) {
				env.T.Helper()
				time.Sleep(3 * time.Second)
				var got []bool
				for _, key := range []*nostr.SecretKey{bob, gus, puppet, second} {
					got = append(got, tierOf(env, c, false, key.Public()) == rights.Member)
				}
				check.Equal(env.T, "whether Bob, Gus and his two keys are members "+when, got, members)
			}
			invite(ann, bob, "")
			invite(env.Owner, gus, "guest")
			invite(gus, puppet, "member")
			invite(puppet, puppet, "")
			invite(puppet, second, "member")
			want("at first", true, false, false, false)

			invite(gus, bob, "")
			env.Post(gus, nostr.Event{Kind: 9001, Tags: nostr.Tags{{"h", string(team)}, {"p", string(gus.Public())}}})
			invite(puppet, gus, "member")
			env.Relay.RemoveMember(team, ann.Public())
			want("once Gus has left and come back, and Ann is gone", true, false, false, false)

			invite(bob, second, "")
			want("once Bob has added one of the keys", true, false, false, true)
		})
	}
}
