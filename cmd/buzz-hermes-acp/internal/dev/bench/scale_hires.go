package main

import (
	"strconv"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/arc402/arc402test"
	"buzz-hermes-acp/runtime/check"
)

// manyHires sends a daemon hires at once, and approves each as soon as its request is posted.
func manyHires(b *testenv.Program, count int) cost {
	env, daemon := saying(b, ""), arc402test.StartFake(b, arc402test.Options{})
	env.Vars["BUZZ_HERMES_ARC402_URL"], env.Vars["BUZZ_HERMES_ARC402_DIR"] = daemon.Client().URL, daemon.Client().Dir
	env.Vars["BUZZ_HERMES_ARC402_CHANNEL"] = "ops"
	agent := env.StartRelayMode()
	env.Log.Await(b, "following the ARC-402 daemon")
	return costOf(agent.Cmd.Process.Pid, func() {
		for i := range count {
			arc402test.Send(b, daemon, arc402test.NewOffer(strconv.Itoa(i), prose(2)))
		}
		for i := range count {
			env.Post(env.Owner, testenv.Reaction(env.Posts.AwaitNotice("approval", i+1), "✅"))
		}
		env.Posts.AwaitNotice("hire", 2*count) // each thread's first post, and that its hire is accepted
		check.Equal(b, "accepted hires", len(daemon.Accepted()), count)
	})
}
