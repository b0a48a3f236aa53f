package acp

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"

	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/markdown"
)

const allowOnce sdk.PermissionOptionId = "allow_once"

// permission is the params of session/request_permission in version 1.
type permission struct {
	sessionRef
	Call    toolCall               `json:"toolCall"`
	Options []sdk.PermissionOption `json:"options"`
}

// approve is a [runtime.Front]'s Approve. Anything but a person's choice of allowOnce denies.
func (t *turn) approve(ctx context.Context, a runtime.Approval) bool {
	if t.session.client.unattended {
		a.Refusal = cmp.Or(a.Refusal, "it needs approval, and there is nobody here to ask")
	}
	if a.Refusal != "" {
		t.out.emit(runtime.Notice(fmt.Sprintf("I denied a command because %s.\n\n%s", a.Refusal, markdown.Fence(markdown.Visible(a.Command), ""))))
		return false
	}
	if a.CallID != "" {
		return t.askPermission(ctx, a)
	}
	// The client shows the request as a tool call, so it needs one that ends.
	call := runtime.ToolCall{ID: "approval_" + rand.Text(), Title: "Approval", Kind: runtime.ToolExecute}
	t.out.emit(call)
	a.CallID = call.ID
	allowed := t.askPermission(ctx, a)
	if call.Status = runtime.Failed; allowed {
		call.Status = runtime.Done
	}
	t.out.emit(call)
	return allowed
}

func (t *turn) askPermission(ctx context.Context, a runtime.Approval) bool {
	s := t.session
	t.out.send(s.client.state(sessionState{State: stateAsking}))
	defer t.out.send(s.client.state(sessionState{State: stateRunning}))
	select {
	case <-t.out.caughtUp():
	case <-ctx.Done():
	}
	answer, err := ask[sdk.RequestPermissionResponse](ctx, s.server.link, sdk.ClientMethodSessionRequestPermission, s.client.permission(permission{
		sessionRef: s.ref(), Call: describeApproval(a),
		// There is no "always": the backend would apply it to more than this command and this user.
		Options: []sdk.PermissionOption{
			{OptionId: allowOnce, Kind: sdk.PermissionOptionKindAllowOnce, Name: "Allow once"},
			{OptionId: "deny", Kind: sdk.PermissionOptionKindRejectOnce, Name: "Deny"},
		},
	}))
	if void, ok := errors.AsType[*runtime.Failure](context.Cause(ctx)); ok && err != nil && t.ctx.Err() == nil {
		t.out.emit(runtime.Notice("The command was not approved. " + void.Notice))
	}
	return err == nil && answer.Outcome.Selected != nil && answer.Outcome.Selected.OptionId == allowOnce
}

// describeApproval shows the whole command, wherever a client may look. Its kind is always
// execute, because clients grant reads and searches by themselves.
func describeApproval(a runtime.Approval) toolCall {
	shown := markdown.Visible(a.Command)
	call := toolCall{
		ID: a.CallID, Title: shown, ToolKind: runtime.ToolExecute, Status: sdk.ToolCallStatusPending,
		Content: []toolContent{textContent(markdown.Fence(shown, ""))},
	}
	if a.Reason != "" {
		call.Content = append(call.Content, textContent("This needs approval: "+markdown.Code(a.Reason)))
	}
	call.RawInput, _ = json.Marshal(map[string]string{"command": a.Command}) // strings always encode
	return call
}
