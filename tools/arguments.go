package tools

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/invopop/jsonschema"
)

// arguments are the members of a call's JSON object. The map is never nil.
type arguments map[string]json.RawMessage

// parseArguments also takes nothing and null, which models send to a tool without parameters.
func parseArguments(raw json.RawMessage) (arguments, error) {
	var args arguments
	if len(bytes.TrimSpace(raw)) > 0 {
		if excess := serverLimits.Check(raw); excess != nil {
			return nil, fmt.Errorf("the arguments have %w", excess)
		}
		err := json.Unmarshal(raw, &args)
		if _, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return nil, errors.New("the arguments must be a JSON object")
		} else if err != nil {
			return nil, fmt.Errorf("the arguments are not valid JSON: %w", err)
		}
	}
	if args == nil {
		args = arguments{}
	}
	return args, nil
}

// take removes a string argument and returns it, or "" if it is absent.
func (args arguments) take(name string) (value string, err error) {
	if raw, ok := args[name]; ok && json.Unmarshal(raw, &value) != nil {
		err = fmt.Errorf("the argument %q must be of type string", name)
	}
	delete(args, name)
	return value, err
}

// decode refuses an argument that the schema lacks, since a misspelt optional one would otherwise
// change what the call does silently.
func decode[A any](args arguments, schema *jsonschema.Schema) (typed A, err error) {
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(args)) {
		if _, known := schema.Properties.Get(name); !known {
			problems = append(problems, fmt.Errorf("there is no argument %.64q, only %q", name, slices.Collect(schema.Properties.KeysFromOldest())))
		}
	}
	for _, name := range schema.Required {
		if raw := args[name]; raw == nil || string(raw) == "null" {
			problems = append(problems, fmt.Errorf("the argument %q is missing", name))
		}
	}
	if problems != nil {
		return typed, errors.Join(problems...)
	}
	object, err := json.Marshal(args)
	if err != nil {
		return typed, err
	}
	err = json.Unmarshal(object, &typed)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		name := mismatch.Field[strings.LastIndexByte(mismatch.Field, '.')+1:] // without the structs that embed it
		if property, ok := schema.Properties.Get(name); ok {
			err = fmt.Errorf("the argument %q must be of type %s, not %s", name, property.Type, mismatch.Value)
		}
	}
	return typed, err
}
