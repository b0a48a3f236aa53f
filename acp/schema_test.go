package acp_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"
)

// schemas are by method: of the result where the agent serves the method, and of the params
// where it does not. The root of a schema file would take any frame for an extension.
type schemas map[string]*jsonschema.Schema

func loadSchemas(path string) (schemas, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	all := schemas{"error": compiler.MustCompile(path + "#/$defs/Error")}
	for name, def := range gjson.GetBytes(text, "$defs").Map() {
		if method := def.Get("x-method").Str; method != "" && strings.HasSuffix(name, "Response") == (def.Get("x-side").Str == "agent") {
			all[method] = compiler.MustCompile(path + "#/$defs/" + name)
		}
	}
	return all, nil
}

var version1 = sync.OnceValues(func() (schemas, error) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/coder/acp-go-sdk").Output()
	if err != nil {
		return nil, err
	}
	return loadSchemas(filepath.Join(strings.TrimSpace(string(dir)), "schema", "schema.json"))
})

// validate checks what an agent sent in answer to requests, which are lines.
func (s schemas) validate(t testing.TB, requests string, frames []json.RawMessage) {
	t.Helper()
	asked := map[string]string{}
	for line := range strings.Lines(requests) {
		if method := gjson.Get(line, "method").Str; method != "" {
			asked[gjson.Get(line, "id").Raw] = method
		}
	}
	for _, raw := range frames {
		frame := gjson.ParseBytes(raw)
		method, body := frame.Get("method").Str, frame.Get("params")
		if frame.Get("error").Exists() {
			method, body = "error", frame.Get("error")
		} else if method == "" {
			method, body = asked[frame.Get("id").Raw], frame.Get("result")
		}
		if strings.HasPrefix(method, "_") || method == "session/set_model" {
			continue
		}
		if schema := s[method]; schema == nil || frame.Get("jsonrpc").Str != "2.0" {
			t.Errorf("not a frame of this version: %.300s", raw)
		} else if err := schema.Validate(body.Value()); err != nil {
			t.Errorf("%.300s\n%v", raw, err)
		}
	}
}
