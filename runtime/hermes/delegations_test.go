package hermes

import (
	"testing"
	"time"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/followup"
)

func TestATurnThatHermesRunsByItselfIsReportedWithTheWorkThatItStarted(t *testing.T) {
	rows := decode[[]row](`[
		{"role":"user","content":"[ASYNC DELEGATION COMPLETE — deleg_1]\n42","timestamp":5},
		{"role":"assistant","tool_calls":[{"id":"a","function":{"name":"delegate_task","arguments":"{}"}}]},
		{"role":"tool","tool_call_id":"a","content":"{\"status\":\"dispatched\",\"delegation_id\":\"deleg_2\"}"},
		{"role":"assistant","content":"It is 42. I am having that checked.","finish_reason":"stop"}]`)
	u, _ := checkDelegation(followup.FollowUp{Subject: "deleg_1", Created: time.Now()}, rows, 5)
	check.Equal(t, "the report", u.Report.Text, "It is 42. I am having that checked.")
	check.Equal(t, "pieces of new work", len(u.Started), 1)
	check.Equal(t, "its id", u.Started[0].Subject, "deleg_2")
}
