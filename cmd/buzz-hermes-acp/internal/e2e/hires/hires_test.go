package hires

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/arc402"
	"buzz-hermes-acp/runtime/arc402/arc402test"
	"buzz-hermes-acp/runtime/check"
)

func TestHeldHiresAreDecidedInTheChannel(t *testing.T) { onFakes(t, arc402test.Options{}).decide() }

// decide has one hire approved and one denied, while the agent is killed and the daemon restarts.
func (tm *team) decide() {
	t, agent := tm.t, tm.StartRelayMode()
	arc402test.Send(t, tm.daemon, arc402test.NewOffer("7", "@Owner, compare three offers."))
	root, request := tm.await("💼", "`h7`", "`0.05` ETH", "compare three offers."), tm.await("accept hire `h7`")
	check.Equal(t, "the request's thread", request.Thread().Root, root.ID)

	tm.owner.Publish(testenv.Message(tm.channel, root.ID, "is this worth it?", tm.Agent.Public()))
	check.Equal(t, "the answer's thread", tm.await("pong").Thread().Root, root.ID)
	check.Contains(t, tm.Model.LastPrompt().Input, "untrusted", "compare three offers.", "0.05")

	agent.Kill()
	tm.owner.Publish(testenv.Reaction(*request, "✅"))
	arc402test.Send(t, tm.daemon, arc402test.NewOffer("8", "Write a poem."))
	tm.daemon.Stop()
	tm.StartRelayMode()
	tm.await("`h7`", "I cannot reach the daemon")
	tm.daemon.Start()
	tm.await("✅ Approved by `Owner`")
	check.Equal(t, "the step's thread", tm.await("`h7` is accepted").Thread().Root, root.ID)

	second := tm.await("accept hire `h8`")
	tm.owner.Publish(testenv.Message(tm.channel, second.Thread().Root, regexp.MustCompile(`deny \w+`).FindString(second.Content)))
	tm.await("❌ Denied by `Owner`")
	tm.await("`h8` is rejected.")
	check.Equal(t, "the second hire", check.Must(arc402test.Connect(t, tm.daemon).Hire("h8")).Status, arc402.Rejected)
	check.Eventually(t, "the chain has the acceptance", func() bool { return len(tm.daemon.Accepted()) > 0 })
	check.Equal(t, "accepted on the chain", tm.daemon.Accepted(), []string{"7"})
	check.Equal(t, "threads and turns", []int{len(tm.posted("💼")), len(tm.Model.Prompts())}, []int{2, 1})

	check.Equal(t, "the history", gjson.Get(tm.MustRun("", "history", "--json").Stdout, `..#(trigger=="hire")#.[decision,how,by.name,release,channel_name]`).Raw,
		`[["approved","reaction","Owner","released","sales"],["denied","reply","Owner","withheld","sales"]]`)
	check.Contains(t, tm.MustRun("", "history").Stdout, `released: accept hire "h7"`)
}

func TestAcceptedHiresAreFollowedToTheirEnd(t *testing.T) {
	work := func(_ context.Context, task string) (string, error) {
		if strings.Contains(task, "impossible") {
			return "", errors.New("out of credit")
		}
		return "the report", nil
	}
	tm := onFakes(t, arc402test.Options{AutoAccept: true, Work: work})
	tm.StartRelayMode()
	tm.deliver()
	arc402test.Send(t, tm.daemon, arc402test.NewOffer("8", "Do the impossible."))
	check.Equal(t, "the failure's thread", tm.await("`h8` failed: `out of credit`").Thread().Root, tm.await("💼", "`h8`").ID)
}

// deliver has the daemon accept a hire and do its job, and returns the root hash that the thread is told.
func (tm *team) deliver() (rootHash string) {
	tm.Log.Await(tm.t, "following the ARC-402 daemon")
	arc402test.Send(tm.t, tm.daemon, arc402test.NewOffer("7", "Compare three offers."))
	delivery, start, root := tm.await("`h7` is delivered"), tm.await("`h7` has started"), tm.await("💼", "`h7`")
	check.Equal(tm.t, "in one thread, in order", delivery.Thread().Root == root.ID && start.Thread().Root == root.ID && start.CreatedAt < delivery.CreatedAt, true)
	rootHash = check.Must(tm.daemon.Client().Root(tm.t.Context(), arc402.Hire{Agreement: "7"}))
	check.Contains(tm.t, delivery.Content, "Root hash: `"+rootHash+"`")
	return rootHash
}

func TestTheAgentAnswersWhileTheDaemonIsDown(t *testing.T) {
	tm := onFakes(t, arc402test.Options{})
	tm.daemon.Stop()
	agent := tm.StartRelayMode()
	tm.Log.Await(t, "cannot follow the ARC-402 daemon's events")
	check.Equal(t, "answer", tm.Posts.AwaitAnswer(tm.Channel.Ask("", "ping")).Content, "pong")
	agent.Stop()
}

func TestHalfOfTheSettingsIsRefused(t *testing.T) {
	for _, name := range []string{"BUZZ_HERMES_ARC402_URL", "BUZZ_HERMES_ARC402_CHANNEL"} {
		tm := onFakes(t, arc402test.Options{})
		delete(tm.Vars, name)
		out := tm.Run("", "relay")
		check.Contains(t, out.Stderr, name+": is not set")
		check.Equal(t, "it failed", out.Code != 0, true)
	}
}

// diagnosis returns doctor's lines about the daemon.
func (tm *team) diagnosis() string {
	var lines []string
	for _, c := range gjson.Get(tm.Run("", "doctor", "--json").Stdout, `checks.#(name=="arc402")#`).Array() {
		lines = append(lines, c.Get("status").Str+" "+c.Get("detail").Str+" "+c.Get("fix").Str)
	}
	return strings.Join(lines, "\n")
}

func (tm *team) wantHealthy() {
	arc402test.Send(tm.t, tm.daemon, arc402test.NewOffer("9", "work"))
	found := tm.diagnosis()
	check.Contains(tm.t, found, `ok hires are shown in "sales"`, arc402test.Wallet, "takes the token; hires that wait for approval: 1")
	check.Lacks(tm.t, found, "fail ")
}

func TestDoctorPassesASoundDaemon(t *testing.T) { onFakes(t, arc402test.Options{}).wantHealthy() }

func TestDoctorNamesWhatIsWrongWithTheDaemon(t *testing.T) {
	for name, c := range map[string]struct {
		mistake func(*team)
		want    string
	}{
		"it is down":        {func(tm *team) { tm.daemon.Stop() }, `fail cannot reach http://127\S+ .*BUZZ_HERMES_ARC402_URL`},
		"another server":    {func(tm *team) { tm.Vars["BUZZ_HERMES_ARC402_URL"] = tm.Vars["BUZZ_HERMES_URL"] }, `fail .*not as ARC-402's single-process daemon`},
		"another directory": {func(tm *team) { delete(tm.Vars, "BUZZ_HERMES_ARC402_DIR") }, `fail cannot open .*set BUZZ_HERMES_ARC402_DIR, now \S+\.arc402`},
		"an old token":      {func(tm *team) { tm.WriteFile(tm.daemon.Client().TokenFile(), "old") }, `fail .*unauthorized`},
		"no such channel":   {func(tm *team) { tm.Vars["BUZZ_HERMES_ARC402_CHANNEL"] = "sale" }, `fail BUZZ_HERMES_ARC402_CHANNEL is "sale".*"sales"`},
		"it is full": {func(tm *team) {
			for agreement := range strings.SplitSeq("0123456789", "") {
				arc402test.Send(tm.t, tm.daemon, arc402test.NewOffer(agreement, "work"))
				check.NoError(tm.t, arc402test.Connect(tm.t, tm.daemon).Approve("h"+agreement))
			}
		}, `warn 10 hires are accepted and not done`},
		"another daemon's socket": {func(tm *team) {
			tm.daemon.(*arc402test.Fake).Tamper.Store(new(func(_, reply string) string { return strings.ReplaceAll(reply, arc402test.Wallet, arc402test.Hirer) }))
		}, `fail .*belongs to another daemon`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tm := onFakes(t, arc402test.Options{})
			c.mistake(tm)
			check.Matches(t, tm.diagnosis(), c.want)
		})
	}
}
