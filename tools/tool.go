// Package tools holds what a model may call: typed Go functions with generated schemas, the skill
// tools, and MCP in both directions.
package tools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"github.com/invopop/jsonschema"

	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/textutil"
)

// Tool is something that a model may call. It is safe for concurrent use if its function is.
type Tool struct {
	name, description string
	schema            func() *jsonschema.Schema // nil for a tool of an MCP server
	foreignSchema     json.RawMessage
	call              func(context.Context, arguments) (string, error)
}

// New makes a tool of a function. A is a struct, whose fields are required unless they are tagged
// omitempty, and whose schema is generated on first need. R goes to the model as JSON, unless it is [Text].
func New[A, R any](name, description string, fn func(context.Context, A) (R, error)) *Tool {
	schema := sync.OnceValue(func() *jsonschema.Schema {
		reflector := jsonschema.Reflector{Anonymous: true, DoNotReference: true}
		s := reflector.ReflectFromType(reflect.TypeFor[A]())
		s.Version = "" // some providers refuse $schema
		return s
	})
	return &Tool{name: name, description: description, schema: schema, call: func(ctx context.Context, args arguments) (string, error) {
		typed, err := decode[A](args, schema())
		if err != nil {
			return "", err
		}
		result, err := fn(ctx, typed)
		if err != nil {
			return "", err
		}
		if text, plain := any(result).(Text); plain {
			return string(text), nil
		}
		text, err := textutil.JSON(result)
		return string(text), err
	}}
}

// Text is a result that the model gets as it is.
type Text string

// ForwardedTo returns a tool that looks like t, and passes its arguments to call without checking them.
func (t *Tool) ForwardedTo(call func(context.Context, json.RawMessage) (string, error)) *Tool {
	return &Tool{name: t.name, description: t.description, schema: t.schema, call: func(ctx context.Context, args arguments) (string, error) {
		object, err := textutil.JSON(args)
		if err != nil {
			return "", err
		}
		return call(ctx, object)
	}}
}

// Selector is a string argument whose value chooses the tool that handles a call.
type Selector struct {
	Name, Description string
	Required          bool // as the schema shows it; Select is asked even if the argument is absent
	Select            func(ctx context.Context, value string) (*Tool, error)
}

// SelectedBy returns a tool that looks like t, which [New] made, with one more argument. The other
// arguments go to the tool that this one selects; t itself is never called.
func (t *Tool) SelectedBy(s Selector) *Tool {
	schema := sync.OnceValue(func() *jsonschema.Schema {
		wider := *t.schema()
		wider.Properties = jsonschema.NewProperties()
		wider.Properties.Set(s.Name, &jsonschema.Schema{Type: "string", Description: s.Description})
		for name, property := range t.schema().Properties.FromOldest() {
			wider.Properties.Set(name, property)
		}
		if s.Required {
			wider.Required = append([]string{s.Name}, wider.Required...)
		}
		return &wider
	})
	return &Tool{name: t.name, description: t.description, schema: schema, call: func(ctx context.Context, args arguments) (string, error) {
		value, err := args.take(s.Name)
		if err != nil {
			return "", err
		}
		selected, err := s.Select(ctx, value)
		if err != nil {
			return "", err
		}
		return selected.call(ctx, args)
	}}
}

// Name is what the model calls the tool.
func (t *Tool) Name() string { return t.name }

// Description tells the model what the tool does.
func (t *Tool) Description() string { return t.description }

// Schema is the JSON Schema of the arguments.
func (t *Tool) Schema() json.RawMessage {
	if t.foreignSchema != nil {
		return t.foreignSchema
	}
	schema, _ := json.Marshal(t.schema()) // a generated schema holds only JSON values
	return schema
}

// NeedsApproval reports whether a person must allow each call, as for any code that is not ours.
func (t *Tool) NeedsApproval() bool { return t.foreignSchema != nil }

// Call runs the tool on a JSON object, and returns the text for the model. Bad arguments and a
// panic are errors like any other, worded for the model.
func (t *Tool) Call(ctx context.Context, args json.RawMessage) (string, error) {
	parsed, err := parseArguments(args)
	if err != nil {
		return "", err
	}
	result, err := panics.Catch(func() (string, error) { return t.call(ctx, parsed) })
	if crash, ok := errors.AsType[*panics.Error](err); ok {
		return "", fmt.Errorf("%s crashed: %v", t.name, crash.Value) // the model has no use for the stack
	}
	return result, err
}

// maxName is the longest function name that providers accept.
const maxName = 64

// SafeName returns name in the form that every provider accepts: 1 to 64 ASCII letters, digits,
// underscores and hyphens.
func SafeName(name string) string {
	if name == "" {
		return "_"
	}
	name = strings.Map(func(r rune) rune {
		if r == '-' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' {
			return r
		}
		return '_'
	}, name)
	return name[:min(len(name), maxName)]
}
