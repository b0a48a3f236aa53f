package acp

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"

	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/acp/update"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/tools/project/workspace"
)

// The options that allow a command.
const (
	allowOnce sdk.PermissionOptionId = "allow_once"
	allowKind sdk.PermissionOptionId = "allow_kind"
)

// maxChangeText is beyond any file that a project changes, so that a request for approval cuts nothing.
const maxChangeText = workspace.MaxFile

// permissionParams are the params of session/request_permission in version 1.
type permissionParams struct {
	sessionRef
	Call    update.ToolCall        `json:"toolCall"`
	Options []sdk.PermissionOption `json:"options"`
}

// approve is a [runtime.Front]'s Approve. Anything but a person's choice of allowOnce or allowKind denies.
func (p *prompt) approve(ctx context.Context, a runtime.Approval) bool {
	a.Refusal = cmp.Or(a.Refusal, p.session.dialect.approvalRefusal())
	if a.Refusal != "" {
		a.Settle(runtime.Answer{Refusal: a.Refusal})
		p.updates.emit(runtime.Notice(fmt.Sprintf("I denied a command because %s.\n\n%s", a.Refusal, markdown.Fence(markdown.Visible(a.Command), ""))))
		return false
	}
	if a.CallID != "" {
		return p.askPermission(ctx, a)
	}
	// Clients attach a permission request to a tool call, so one is made up and then ended.
	call := runtime.ToolCall{ID: "approval_" + rand.Text(), Title: "Approval", Kind: runtime.ToolExecute}
	p.updates.emit(call)
	a.CallID = call.ID
	allowed := p.askPermission(ctx, a)
	call.Status = runtime.Failed
	if allowed {
		call.Status = runtime.Done
	}
	p.updates.emit(call)
	return allowed
}

// askUser sends a request that a person answers, once the client has the updates that lead up to it.
func askUser[T any](ctx context.Context, p *prompt, method string, params any) (T, error) {
	s := p.session
	p.updates.send(s.dialect.state(sessionState{State: stateAsking}))
	defer p.updates.send(s.dialect.state(sessionState{State: stateRunning}))
	select {
	case <-p.updates.flushed():
	case <-ctx.Done():
	}
	answer, err := sendRequest[T](ctx, s.server.conn, method, params)
	// An answer that follows a cancel is void, although the cancel may not have reached ctx yet.
	return answer, cmp.Or(err, p.ticket.ctx.Err())
}

func (p *prompt) askPermission(ctx context.Context, a runtime.Approval) bool {
	s := p.session
	call := describeApproval(a)
	if a.Diff != nil {
		call = describeChange(s.dialect, a)
	}
	params := s.dialect.permissionParams(permissionParams{sessionRef: s.ref(), Call: call, Options: permissionOptions(a)})
	answer, err := askUser[sdk.RequestPermissionResponse](ctx, p, sdk.ClientMethodSessionRequestPermission, params)
	// The backend withdraws a request, as when its time is up, by cancelling ctx with the reason.
	if withdrawn, ok := errors.AsType[*runtime.Failure](context.Cause(ctx)); ok && err != nil && p.ticket.ctx.Err() == nil {
		notice := "The command was not approved. "
		if a.Settle(runtime.Answer{}).Release != runtime.Withheld {
			notice = "The command may have run, without your approval. "
		}
		p.updates.emit(runtime.Notice(notice + withdrawn.Message))
	}
	if err != nil || answer.Outcome.Selected == nil {
		return false
	}
	chosen := answer.Outcome.Selected.OptionId
	wholeKind := chosen == allowKind && a.Kind != ""
	allowed := chosen == allowOnce || wholeKind
	a.Settle(runtime.Answer{Yes: allowed, WholeKind: wholeKind, How: runtime.ByEditor})
	return allowed
}

// permissionOptions offers nothing that outlasts the turn, although "always" is ACP's only kind for a wider yes.
func permissionOptions(a runtime.Approval) []sdk.PermissionOption {
	options := []sdk.PermissionOption{{OptionId: allowOnce, Kind: sdk.PermissionOptionKindAllowOnce, Name: "Allow once"}}
	if a.Kind != "" {
		name := "Allow all of this kind for this turn (" + markdown.Visible(a.Kind) + ")"
		options = append(options, sdk.PermissionOption{OptionId: allowKind, Kind: sdk.PermissionOptionKindAllowAlways, Name: name})
	}
	return append(options, sdk.PermissionOption{OptionId: "deny", Kind: sdk.PermissionOptionKindRejectOnce, Name: "Deny"})
}

// describeApproval shows the whole command, wherever a client may look. Its kind is always
// execute, because clients grant reads and searches by themselves.
func describeApproval(a runtime.Approval) update.ToolCall {
	shown := markdown.Visible(a.Command)
	call := update.ToolCall{
		ID: a.CallID, Title: shown, ToolKind: runtime.ToolExecute, Status: sdk.ToolCallStatusPending,
		Content: []update.ToolContent{update.TextContent(markdown.Fence(shown, ""))},
	}
	if a.Reason != "" {
		call.Content = append(call.Content, update.TextContent("This needs approval: "+markdown.Code(a.Reason)))
	}
	if a.Kind != "" {
		call.Content = append(call.Content, update.TextContent("Allowing all of this kind covers later commands whatever their paths and arguments."))
	}
	if !a.Deadline.IsZero() {
		call.Content = append(call.Content, update.TextContent(runtime.DescribeDeadline(a.Deadline)))
	}
	call.RawInput, _ = json.Marshal(map[string]string{"command": a.Command}) // strings always encode
	return call
}

// describeChange shows all of a change to a file.
func describeChange(d dialect, a runtime.Approval) update.ToolCall {
	change := runtime.ToolCall{ID: a.CallID, Title: markdown.Visible(a.Command), Kind: runtime.ToolEdit, Path: a.Diff.Path, Diff: a.Diff}
	call := d.ToolCall(change, true, maxChangeText).(update.ToolCall)
	call.Header = update.Header{}
	call.Content = append(call.Content, update.TextContent("This needs approval: "+markdown.Code(a.Reason)))
	return call
}
