package acp

import (
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/acp/update"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/textutil"
)

// maxQuestionTitle keeps a call's title and an option's name to about a line.
const maxQuestionTitle = 200

// ask is a [runtime.Front]'s Ask. A client with forms gets a form. Any other has only requests for
// permission, which can offer one choice of several. Whatever cannot be asked, or is dismissed, the
// model asks at the end of its turn.
func (p *prompt) ask(ctx context.Context, q runtime.Question) {
	var reply runtime.Reply
	switch d := p.session.dialect; {
	case d.autoApproves:
	case d.showsForms:
		reply = p.askWithForm(ctx, q)
	case len(q.Choices) > 0 && !q.Multiple:
		reply = p.askWithOptions(ctx, q)
	}
	if len(reply) > 0 && q.Answer(reply) != nil && p.ticket.ctx.Err() == nil {
		p.updates.emit(runtime.Notice("I cannot confirm that your answer reached the model."))
	}
}

// formParams are the params of elicitation/create.
type formParams struct {
	sessionRef
	Mode    string     `json:"mode"`
	Message string     `json:"message"`
	Schema  formSchema `json:"requestedSchema"`
}

// formSchema is as much of JSON Schema as a question's form and its fields need.
type formSchema struct {
	Type       string                `json:"type"`
	Title      string                `json:"title,omitempty"`
	Enum       []string              `json:"enum,omitempty"`
	Items      *formSchema           `json:"items,omitempty"`
	Properties map[string]formSchema `json:"properties,omitempty"`
}

type formResult struct {
	Action  string `json:"action"`
	Content struct {
		Choice  string   `json:"choice"`
		Choices []string `json:"choices"`
		Text    string   `json:"text"`
	} `json:"content"`
}

func (p *prompt) askWithForm(ctx context.Context, q runtime.Question) runtime.Reply {
	fields := map[string]formSchema{"text": {Type: "string", Title: "In your own words"}}
	if q.Multiple {
		fields["choices"] = formSchema{Type: "array", Title: "Choices", Items: &formSchema{Type: "string", Enum: q.Choices}}
	} else if len(q.Choices) > 0 {
		fields["choice"] = formSchema{Type: "string", Title: "Choice", Enum: q.Choices}
	}
	params := formParams{p.session.ref(), "form", q.Text, formSchema{Type: "object", Properties: fields}}
	result, err := askUser[formResult](ctx, p, sdk.ClientMethodElicitationCreate, params)
	if err != nil || result.Action != "accept" {
		return nil
	}
	filled := result.Content
	reply := slices.DeleteFunc(append(filled.Choices, filled.Choice, filled.Text), func(text string) bool { return strings.TrimSpace(text) == "" })
	if !q.Multiple && len(reply) > 1 {
		return runtime.Reply{strings.Join(reply, "\n")}
	}
	return reply
}

func (p *prompt) askWithOptions(ctx context.Context, q runtime.Question) (reply runtime.Reply) {
	// Clients attach a request for permission to a tool call, so one is made up and then ended.
	call := runtime.ToolCall{ID: "question_" + rand.Text(), Title: textutil.OneLine(q.Text, maxQuestionTitle), Kind: runtime.ToolOther}
	p.updates.emit(call)
	params := permissionParams{sessionRef: p.session.ref(), Call: update.ToolCall{
		ID: call.ID, Title: call.Title, ToolKind: call.Kind, Status: sdk.ToolCallStatusPending, Content: []update.ToolContent{update.TextContent(markdown.Quote(q.Text))},
	}}
	// A client that grants every permission by itself takes the first option that allows, so that is no choice.
	params.Options = []sdk.PermissionOption{{OptionId: "later", Kind: sdk.PermissionOptionKindAllowOnce, Name: "Let me answer in a message"}}
	for i, choice := range q.Choices {
		params.Options = append(params.Options, sdk.PermissionOption{
			OptionId: sdk.PermissionOptionId(strconv.Itoa(i + 1)), Kind: sdk.PermissionOptionKindAllowOnce, Name: textutil.OneLine(choice, maxQuestionTitle),
		})
	}
	params.Options = append(params.Options, sdk.PermissionOption{OptionId: "other", Kind: sdk.PermissionOptionKindRejectOnce, Name: "None of these"})
	answer, err := askUser[sdk.RequestPermissionResponse](ctx, p, sdk.ClientMethodSessionRequestPermission, p.session.dialect.permissionParams(params))
	call.Status = runtime.Failed
	for i, choice := range q.Choices {
		if err == nil && answer.Outcome.Selected != nil && answer.Outcome.Selected.OptionId == params.Options[i+1].OptionId {
			reply, call.Status = runtime.Reply{choice}, runtime.Done
		}
	}
	p.updates.emit(call)
	return reply
}
