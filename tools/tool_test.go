package tools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"buzz-hermes-acp/runtime/textutil"
	"buzz-hermes-acp/skills"
)

type repeatArgs struct {
	Text  string `json:"text" jsonschema_description:"What to say, once or more."`
	Times int    `json:"times,omitempty"`
}

func repeatTool() *Tool {
	return New("repeat", "Repeat a text.", func(_ context.Context, a repeatArgs) (string, error) {
		if a.Text == "fail" {
			return "", errors.New("it failed")
		}
		return strings.Repeat(a.Text, a.Times), nil // panics on a negative count
	})
}

// outcome is a call's result, or "error: " and its error.
func outcome(ctx context.Context, tool *Tool, args string) string {
	result, err := tool.Call(ctx, json.RawMessage(args))
	if err != nil {
		return "error: " + err.Error()
	}
	return result
}

func TestSchemaComesFromTheArgumentType(t *testing.T) {
	for tool, want := range map[*Tool]string{
		repeatTool(): `{"properties":{"text":{"type":"string","description":"What to say, once or more."},"times":{"type":"integer"}},` +
			`"additionalProperties":false,"type":"object","required":["text"]}`,
		New("bare", "", func(context.Context, struct{}) (string, error) { return "", nil }): `{"properties":{},"additionalProperties":false,"type":"object"}`,
	} {
		if got := string(tool.Schema()); got != want || tool.NeedsApproval() {
			t.Errorf("%s: %s", tool.Name(), got)
		}
	}
}

func TestCallSaysWhatWasWrong(t *testing.T) {
	for args, want := range map[string]string{
		`{"text":"<a>","times":2}`:  `"<a><a>"`,
		`{"text":"a","times":null}`: `""`,
		`{"text":"fail"}`:           `error: it failed`,
		`{"text":"a","times":-1}`:   `error: repeat crashed: strings: negative Repeat count`,
		``:                          `error: the argument "text" is missing`,
		`null`:                      `error: the argument "text" is missing`,
		`{"text":null}`:             `error: the argument "text" is missing`,
		`{"text":"a","time":2}`:     `error: there is no argument "time", only ["text" "times"]`,
		`{"text":"a","times":"2"}`:  `error: the argument "times" must be of type integer, not string`,
		`["a"]`:                     `error: the arguments must be a JSON object`,
		`{"text":`:                  `error: the arguments are not valid JSON: unexpected end of JSON input`,
	} {
		if got := outcome(t.Context(), repeatTool(), args); got != want {
			t.Errorf("%s: got %s, want %s", args, got, want)
		}
	}
}

func TestSkillToolsHaveTheAgreedShapesAndStayInTheirDirectory(t *testing.T) {
	root := t.TempDir()
	for _, dir := range []string{"skills/tea", "private"} {
		path := filepath.Join(root, dir)
		if err := errors.Join(os.MkdirAll(path, 0o700),
			os.WriteFile(filepath.Join(path, "SKILL.md"), []byte("---\nname: tea\ndescription: Brew.\n---\nBoil."), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	pair := Skills(skills.Open(filepath.Join(root, "skills")))
	for _, c := range []struct {
		tool       *Tool
		args, want string
	}{
		{pair[0], ``, `{"status":"ok","count":1,"skills":[{"slug":"tea","name":"tea","description":"Brew."}]}`},
		{pair[1], `{"slug":"tea"}`, `{"status":"ok","slug":"tea","content":"---\nname: tea\ndescription: Brew.\n---\nBoil.","truncated":false}`},
		{pair[1], `{"slug":"../private"}`, `error: there is no skill called "../private"`},
		{Skills(skills.Open(t.TempDir()))[0], `{}`, `{"status":"ok","count":0,"skills":[]}`},
	} {
		if got := outcome(t.Context(), c.tool, c.args); got != c.want {
			t.Errorf("%s %s: %s", c.tool.Name(), c.args, got)
		}
	}
}

func TestALargeLibraryIsListedWholeInPagesThatAreNotCut(t *testing.T) {
	all := make([]skills.Skill, 1000)
	for i := range all {
		all[i] = skills.Skill{Slug: fmt.Sprint("skill-", i), Description: strings.Repeat(`"`, 1024)}
	}
	listed := 0
	for offset, more := 0, true; more; more = offset != 0 {
		page := skillPage(all, offset)
		if text, _ := textutil.JSON(page); len(text) > 128<<10 || page.Count != len(all) || page.Skills[0].Slug != all[listed].Slug {
			t.Fatalf("the page at %d has %d bytes: %.100s", offset, len(text), text)
		}
		listed, offset = listed+len(page.Skills), page.NextOffset
	}
	if listed != len(all) {
		t.Errorf("listed %d", listed)
	}
}

func TestHandlerAnswersInPlainJSONBehindAProxy(t *testing.T) {
	server := httptest.NewServer(Handler("test", "1", []*Tool{repeatTool()}))
	defer server.Close()
	for call, want := range map[string]string{
		`"method":"tools/list"`: `"required":["text"]`,
		`"method":"tools/call","params":{"name":"repeat","arguments":{"text":"a","times":2}}`: `"content":[{"type":"text","text":"\"aa\""}]}`,
		`"method":"tools/call","params":{"name":"repeat"}`:                                    `is missing\"}"}],"isError":true`,
	} {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL, strings.NewReader(`{"jsonrpc":"2.0","id":1,`+call+`}`))
		req.Host = "agent.example"
		req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
		res, err := server.Client().Do(req)
		if err != nil {
			t.Fatal(err)
		}
		var reply struct{ Result json.RawMessage }
		err = json.NewDecoder(res.Body).Decode(&reply)
		res.Body.Close()
		if err != nil || !strings.Contains(string(reply.Result), want) || res.Header.Get("Mcp-Session-Id") != "" {
			t.Errorf("%s: %s, %s, %v", call, res.Status, reply.Result, err)
		}
	}
}
