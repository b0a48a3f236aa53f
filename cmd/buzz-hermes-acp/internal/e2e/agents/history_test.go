package agents

import (
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func TestEachAgentHasItsOwnHistoryAndCounts(t *testing.T) {
	in := newInstall(t, nil)
	in.addDefault()
	in.add("scout")
	in.openChannel()
	in.MustRun("", "chat", "hello")
	server := in.startAll("default", "scout")
	in.wantAnswer(in.ask("scout", "hello"), "scout")
	check.Eventually(t, "the turn to be counted", func() bool { return server.Metric(`turns_total{agent="scout",outcome="answered"}`) == "1" })
	check.Equal(t, "the other's turns", server.Metric(`turns_total{agent="default",outcome="answered"}`), "0")
	check.Matches(t, in.MustRun("", "history", "--agent", "scout", "--csv").Stdout, `^kind,.*\nturn,.*,buzz,.*\n$`)
	check.Matches(t, in.MustRun("", "history", "--csv").Stdout, `^kind,.*\nturn,.*,chat,.*\n$`)
	check.Matches(t, in.MustRun("", "history", "--all").Stdout, `(?i)^WHEN.*\n.* chat .*\n.* @scout .*\n$`)
}
