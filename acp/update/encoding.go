package update

import (
	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/runtime"
)

// Encoding makes the updates that differ between the versions of ACP.
type Encoding interface {
	Keepalive() Update
	Chunk(Chunk) Update
	// ToolCall reports a call as [DescribeCall] does. Known says that the client has been told of it before.
	ToolCall(call runtime.ToolCall, known bool, maxText int) Update
	Plan([]sdk.PlanEntry) Update
}

// V1 is the [Encoding] of version 1.
type V1 struct{}

// Keepalive is an update that changes nothing, since version 1 has no message for the purpose.
func (V1) Keepalive() Update { return SessionInfo(sdk.SessionSessionInfoUpdate{}) }

// Chunk leaves out the message's id.
func (V1) Chunk(c Chunk) Update {
	c.MessageID = ""
	return c
}

// ToolCall returns a [ToolCall].
func (V1) ToolCall(call runtime.ToolCall, known bool, maxText int) Update {
	u := DescribeCall(call, maxText, func(d runtime.Diff) []ToolContent {
		content := ToolContent{Type: "diff", Path: d.Path, New: &d.New}
		if !d.Created {
			content.Old = &d.Old
		}
		return []ToolContent{content}
	})
	if !known {
		u.Kind = "tool_call"
	}
	return u
}

// Plan replaces the whole plan.
func (V1) Plan(entries []sdk.PlanEntry) Update { return FromSDK(sdk.UpdatePlan(entries...)) }
