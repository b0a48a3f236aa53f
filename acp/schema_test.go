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

// published holds the version 1 schemas by method: of the result where the agent serves the
// method, and of the params where it does not. The schema's root would take any frame for an extension.
var published = sync.OnceValues(func() (map[string]*jsonschema.Schema, error) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/coder/acp-go-sdk").Output()
	if err != nil {
		return nil, err
	}
	path := filepath.Join(strings.TrimSpace(string(dir)), "schema", "schema.json")
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	schemas := map[string]*jsonschema.Schema{"error": compiler.MustCompile(path + "#/$defs/Error")}
	for name, def := range gjson.GetBytes(text, "$defs").Map() {
		if method := def.Get("x-method").Str; method != "" && strings.HasSuffix(name, "Response") == (def.Get("x-side").Str == "agent") {
			schemas[method] = compiler.MustCompile(path + "#/$defs/" + name)
		}
	}
	return schemas, nil
})

// validate checks frames against the published schema, unless they were sent in another version.
func validate(t testing.TB, requests string, frames []json.RawMessage) {
	t.Helper()
	schemas, err := published()
	must(t, err)
	asked := map[string]string{}
	for line := range strings.Lines(requests) {
		if method := gjson.Get(line, "method").Str; method != "" {
			asked[gjson.Get(line, "id").Raw] = method
		}
	}
	for _, raw := range frames {
		frame := gjson.ParseBytes(raw)
		if frame.Get("result.protocolVersion").Int() > 1 {
			return
		}
		method, body := frame.Get("method").Str, frame.Get("params")
		if frame.Get("error").Exists() {
			method, body = "error", frame.Get("error")
		} else if method == "" {
			method, body = asked[frame.Get("id").Raw], frame.Get("result")
		}
		if strings.HasPrefix(method, "_") || method == "session/set_model" {
			continue
		}
		if schema := schemas[method]; schema == nil || frame.Get("jsonrpc").Str != "2.0" {
			t.Errorf("not a version 1 frame: %.300s", raw)
		} else if err := schema.Validate(body.Value()); err != nil {
			t.Errorf("%.300s\n%v", raw, err)
		}
	}
}
