package project

import (
	"context"
	"encoding/json"
	"sync"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/tools"
	"buzz-hermes-acp/tools/project/link"
)

// tokenArgument is the argument by which Hermes's call names its session.
const tokenArgument = "token"

const tokenPrefix = "bzp_"

// definition is one of the five tools.
type definition struct {
	*tools.Tool
	kind runtime.ToolKind
}

// operationKey is the key under which a tool's context has its [operation].
type operationKey struct{}

func define[A any](name string, kind runtime.ToolKind, description string, do func(*operation, context.Context, A) (string, error)) definition {
	return definition{tools.New(name, description, func(ctx context.Context, args A) (tools.Text, error) {
		text, err := do(ctx.Value(operationKey{}).(*operation), ctx, args)
		return tools.Text(text), err
	}), kind}
}

const runTool = "project_run"

var definitions = sync.OnceValue(func() []definition {
	return []definition{
		define("project_read", runtime.ToolRead, "Read a text file of the user's open project, with its unsaved changes.", (*operation).read),
		define("project_search", runtime.ToolSearch,
			"Search the saved files of the user's open project for a regular expression, or list them. Files that git ignores are left out.", (*operation).search),
		define("project_edit", runtime.ToolEdit, "Replace a piece of text in a file of the user's open project.", (*operation).edit),
		define("project_write", runtime.ToolEdit, "Create a file in the user's open project, or replace all of one.", (*operation).write),
		define(runTool, runtime.ToolExecute,
			"Run a shell command in the user's open project, on the user's machine. It gets no input, and nothing that it starts outlives it.", (*operation).run),
	}
})

// directTools returns the tools for a tool loop in this process.
func directTools(handle link.Handler) (offered []runtime.Tool) {
	for _, def := range definitions() {
		offered = append(offered, def.ForwardedTo(func(ctx context.Context, args json.RawMessage) (string, error) {
			return handle(ctx, def.Name(), args)
		}))
	}
	return offered
}

// HubTools returns the tools for an MCP server beside Hermes. Each call goes to the session that its token names.
func HubTools(hub *link.Hub) (offered []*tools.Tool) {
	for _, def := range definitions() {
		token := tools.Selector{Name: tokenArgument, Required: true, Description: "The project's token (bzp_…), from your instructions. Without one you have no project."}
		token.Select = func(_ context.Context, value string) (*tools.Tool, error) {
			return def.ForwardedTo(func(ctx context.Context, args json.RawMessage) (string, error) {
				return hub.Call(ctx, link.Token(value), def.Name(), args)
			}), nil
		}
		offered = append(offered, def.SelectedBy(token))
	}
	return offered
}
