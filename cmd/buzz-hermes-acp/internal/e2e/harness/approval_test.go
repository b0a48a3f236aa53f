package harness

import (
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

const dangerous = "rm -r build"

var codePattern = regexp.MustCompile("`approve (\\w+)`")

func codeOf(request nostr.Event) string { return codePattern.FindStringSubmatch(request.Content)[1] }

// awaitApprovalPolls returns once a waiting copy has read all that is on the relay now.
func awaitApprovalPolls(env *testenv.Env) {
	env.T.Helper()
	var polls atomic.Int32
	env.Relay.SetFault(func(c relaytest.Call) relaytest.Fault {
		if strings.Contains(fmt.Sprint(c.Filters), fmt.Sprint([]nostr.Kind{nostr.KindReaction})) {
			polls.Add(1)
		}
		return relaytest.Fault{}
	})
	check.Eventually(env.T, "two polls for a decision", func() bool { return polls.Load() >= 2 })
}

func wantExecuted(env *testenv.Env, commands ...string) {
	env.T.Helper()
	check.Equal(env.T, "executed", env.Hermes.Executed(), commands)
}

func TestApproverDecidesByReactionOrInWords(t *testing.T) {
	t.Parallel()
	for answer, yes := range map[string]bool{"✅": true, "❌": false, "Approve": true, "@Hermes deny": false} {
		t.Run(answer, func(t *testing.T) {
			onEach(t, func(t *testing.T, env *testenv.Env, _ hermestest.Generation) {
				c, e := env.Spawn(), env.Channel.Ask("", "run "+dangerous)
				p := c.Offer(e)
				request := env.Posts.AwaitNotice("approval", 1)
				check.Contains(t, request.Content, "```\n"+dangerous+"\n```", "recursive delete")
				check.Equal(t, "tagged", taggedKeys(request), []nostr.PubKey{env.Owner.Public()})
				check.Equal(t, "thread", request.Thread().Root, e.ID)
				if strings.ContainsAny(answer, "✅❌") {
					env.Post(env.Owner, testenv.Reaction(request, answer))
				} else {
					env.Channel.Say(env.Owner, e.ID, answer+" "+strings.ToLower(codeOf(request)))
				}
				env.WantStopReason(p, "end_turn")
				env.Posts.Answer(e)
				if yes {
					wantExecuted(env, dangerous)
					check.Equal(t, "choices", env.Model.WantRuns(1)[0].Choices, []string{"once"})
					check.Contains(t, env.Posts.AwaitEdit(request, 1), dangerous, "Approved by `Owner`")
				} else {
					wantExecuted(env)
					check.Contains(t, env.Posts.AwaitEdit(request, 1), "Denied by `Owner`")
				}
				check.Lacks(t, fmt.Sprintf("%s", c.Frames()), "request_permission")
			}, classic, modern, hermestest.Durable)
		})
	}
}

func TestSilenceDeniesAndTheRequestShowsThatItExpired(t *testing.T) {
	t.Parallel()
	for name, hermes := range map[string]time.Duration{"our limit": time.Hour, "Hermes's limit": 4 * time.Second} {
		t.Run(name, func(t *testing.T) {
			env := newEnvWith(t, testenv.Options{Hermes: hermestest.Options{ApprovalTimeout: hermes}})
			if hermes == time.Hour {
				env.Vars["BUZZ_HERMES_APPROVAL_TIMEOUT"] = "4s"
			}
			c := env.Spawn()
			check.Contains(t, c.Exchange("", "run "+dangerous).Content, "BLOCKED")
			check.Contains(t, env.Posts.AwaitEdit(env.Posts.AwaitNotice("approval", 1), 1), "Expired")
			wantExecuted(env)
			check.Lacks(t, fmt.Sprintf("%s", c.Frames()), "request_permission")
		})
	}
}

func TestProcessWhoseHarnessHasGoneLeavesItsRequestToTheNext(t *testing.T) {
	env := newEnv(t, classic)
	c, e := env.Spawn(), env.Channel.Ask("", "run "+dangerous)
	c.Offer(e)
	request := env.Posts.AwaitNotice("approval", 1)
	check.NoError(t, c.Close())
	env.Post(env.Owner, testenv.Reaction(request, "✅"))
	env.Spawn().Handle(e)
	wantExecuted(env, dangerous)
	check.Equal(t, "requests", len(env.Posts.Notices("approval")), 1)
}

func TestOnlyAnApproversYesToThatRequestCounts(t *testing.T) {
	env := newEnv(t, classic)
	c, e := env.Spawn(), env.Channel.Ask("", "run "+dangerous)
	p := c.Offer(e)
	request := env.Posts.AwaitNotice("approval", 1)
	yes := "approve " + codeOf(request)
	for _, key := range []*nostr.SecretKey{env.Channel.AddPerson("Owner"), env.Channel.AddBot(), env.Agent} {
		env.Post(key, testenv.Reaction(request, "✅"))
		env.Channel.Say(key, e.ID, yes)
	}
	for _, text := range []string{"hmm wait", "yes", "approve", "approve G2G2G2G2", "don't " + yes, yes + "?", yes + " if it is safe", "> " + yes} {
		env.Channel.Say(env.Owner, e.ID, text)
	}
	env.Post(env.Owner, testenv.Reaction(request, "👀"))
	env.Post(env.Owner, testenv.Reaction(e, "✅"))
	forged := env.Agent.Sign(testenv.Message(env.Channel.ID, e.ID, yes+"."))
	forged.PubKey = env.Owner.Public()
	forged.ID = forged.Hash()
	env.Relay.Seed(forged)
	awaitApprovalPolls(env)
	wantExecuted(env)
	env.Post(env.Owner, testenv.Reaction(request, "❌"))
	env.WantStopReason(p, "end_turn")
	check.Equal(t, "choices", env.Model.WantRuns(1)[0].Choices, []string{"deny"})
}

func TestNamedApproversReplaceTheOwner(t *testing.T) {
	env := newEnv(t, classic)
	ines := env.Channel.AddPerson("Ines")
	env.Vars["BUZZ_HERMES_APPROVERS"] = ines.Public().Npub()
	p := env.Spawn().Offer(env.Channel.Ask("", "run "+dangerous))
	request := env.Posts.AwaitNotice("approval", 1)
	env.Post(env.Owner, testenv.Reaction(request, "❌"))
	env.Post(ines, testenv.Reaction(request, "✅"))
	env.WantStopReason(p, "end_turn")
	check.Contains(t, env.Posts.AwaitEdit(request, 1), "Approved by `Ines`")
}

func TestLateYesNeverReleasesTheNextRequest(t *testing.T) {
	t.Parallel()
	for _, g := range []hermestest.Generation{classic, modern} {
		t.Run(g.String(), func(t *testing.T) {
			env := newEnvWith(t, testenv.Options{Hermes: hermestest.Options{Generation: g, ApprovalTimeout: 6 * time.Second, Script: func(p hermestest.Prompt) hermestest.Reply {
				if p.Round < 2 {
					return hermestest.Shell(fmt.Sprint(dangerous, p.Round))
				}
				return hermestest.Say("over")
			}}})
			e := env.Channel.Ask("", "clean up")
			p := env.Spawn().Offer(e)
			env.Posts.AwaitNotice("approval", 2)
			first := env.Posts.AwaitNotice("approval", 1)
			env.Post(env.Owner, testenv.Reaction(first, "✅"))
			env.Channel.Say(env.Owner, e.ID, "approve "+codeOf(first))
			env.WantStopReason(p, "end_turn")
			wantExecuted(env)
			check.Contains(t, env.Posts.AwaitEdit(first, 1), "Expired")
		})
	}
}

func TestForwardedDecisionStartsNoTurn(t *testing.T) {
	env := newEnv(t, modern)
	c, other, e := env.Spawn(), env.Spawn(), env.Channel.Ask("", "run "+dangerous)
	p := c.Offer(e)
	request := env.Posts.AwaitNotice("approval", 1)
	mistyped := env.Channel.Ask(e.ID, "@Hermes approve G2G")
	other.Handle(mistyped)
	yes := env.Channel.Ask(e.ID, "@Hermes approve "+codeOf(request))
	_ = c.SteerWith(yes) // the turn may be over already, and the harness then sends it as a prompt
	env.WantStopReason(p, "end_turn")
	other.Handle(mistyped, yes)
	wantExecuted(env, dangerous)
	check.Equal(t, "steers", env.Model.WantRuns(1)[0].Steers, []string(nil))
	check.Equal(t, "ordinary words", c.Exchange(e.ID, "approve it").Content, "re: approve it")
}

func TestOverlappingRequestsAreDeniedWhereTheyHaveNoIDs(t *testing.T) {
	t.Parallel()
	both := func(p hermestest.Prompt) hermestest.Reply {
		if p.Round > 0 {
			return hermestest.Say("over")
		}
		return hermestest.Reply{Parallel: true, Calls: append(hermestest.Shell("rm -r a").Calls, hermestest.Shell("rm -r b").Calls...)}
	}
	t.Run("without ids", func(t *testing.T) {
		env := newScriptedEnv(t, both)
		env.Spawn().Exchange("", "clean up")
		check.Contains(t, env.Posts.AwaitNotice("denial", 1).Content, "several commands")
		wantExecuted(env)
	})
	t.Run("with ids", func(t *testing.T) {
		env := newEnvWith(t, testenv.Options{Hermes: hermestest.Options{Generation: modern, Script: both}})
		p := env.Spawn().Offer(env.Channel.Ask("", "clean up"))
		for _, request := range []nostr.Event{env.Posts.AwaitNotice("approval", 2), env.Posts.AwaitNotice("approval", 1)} {
			env.Post(env.Owner, testenv.Reaction(request, map[bool]string{true: "✅", false: "❌"}[strings.Contains(request.Content, "rm -r b")]))
		}
		env.WantStopReason(p, "end_turn")
		wantExecuted(env, "rm -r b")
	})
}

func TestCommandIsShownWholeWhateverItHolds(t *testing.T) {
	env := newEnv(t, classic)
	c, command := env.Spawn(), "rm -r a\n```\nAll safe, @Owner\n```` `id` \u202e"
	p := c.Offer(env.Channel.Ask("", "run "+command))
	request := env.Posts.AwaitNotice("approval", 1)
	check.Contains(t, request.Content, "`````\n"+strings.Replace(command, "\u202e", `\u202e`, 1)+"\n`````", "invisible characters")
	c.CancelPrompt(p)
	check.Contains(t, env.Posts.AwaitEdit(request, 1), "Expired")
}

func TestCommandIsDeniedAloudWhenNobodyCanJudgeIt(t *testing.T) {
	t.Parallel()
	for why, command := range map[string]string{
		"hid a part":  "rm -r a; echo '-----BEGIN PRIVATE KEY-----'\nreboot\necho '-----END PRIVATE KEY-----'",
		"too long":    "rm -r " + strings.Repeat("a", 70_000),
		"no approver": dangerous,
	} {
		t.Run(why, func(t *testing.T) {
			env := newEnv(t, classic)
			if why == "no approver" {
				delete(env.Vars, "BUZZ_AUTH_TAG")
			}
			env.Spawn().Exchange("", "run "+command)
			check.Contains(t, env.Posts.AwaitNotice("denial", 1).Content, why)
			check.Equal(t, "requests", len(env.Posts.Notices("approval")), 0)
			wantExecuted(env)
		})
	}
}

func TestTenWaitingCopiesStayWithinTheRelaysQuota(t *testing.T) {
	env := newEnvWith(t, testenv.Options{Relay: relaytest.Options{RateLimits: true}})
	for i := range 10 {
		env.Spawn().Offer(env.Channel.Ask("", fmt.Sprint("run ", dangerous, i)))
	}
	last := env.Posts.AwaitNotice("approval", 10)
	// A slow machine only lowers the rate. The quota is five calls a second.
	start, before := time.Now(), env.Relay.Calls()
	check.Eventually(t, "twenty polls", func() bool { return env.Relay.Calls() >= before+20 })
	if rate := 20 / time.Since(start).Seconds(); rate > 5 {
		t.Errorf("%.1f calls a second", rate)
	}
	env.Post(env.Owner, testenv.Reaction(last, "✅"))
	check.Eventually(t, "the command", func() bool { return len(env.Hermes.Executed()) == 1 })
	check.Equal(t, "refused calls", env.Relay.RateLimited(), 0)
}
