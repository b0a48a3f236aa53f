package tools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"buzz-hermes-acp/runtime/check"
)

// TestMain turns the test binary into an MCP server when it is started as one.
func TestMain(m *testing.M) {
	behaviour := os.Getenv("TEST_SERVER")
	if behaviour == "" {
		goleak.VerifyTestMain(m)
		return
	}
	_ = os.WriteFile("pid", []byte(strconv.Itoa(os.Getpid())), 0o600)
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, nil)
	for _, t := range []*Tool{
		repeatTool(),
		New("get.env", "", func(context.Context, struct{}) ([]string, error) { return os.Environ(), nil }),
		New("exit", "", func(context.Context, struct{}) (string, error) { os.Exit(1); return "", nil }),
		New("stall", "", func(context.Context, struct{}) (string, error) {
			signal.Ignore(syscall.SIGTERM)
			_ = os.WriteFile("stalled", nil, 0o600)
			time.Sleep(time.Minute)
			return "", nil
		}),
	} {
		server.AddTool(&mcp.Tool{Name: t.name, InputSchema: t.Schema()}, t.serve)
	}
	switch behaviour {
	case "silent":
		time.Sleep(time.Minute)
	case "working":
		_ = server.Run(context.Background(), &mcp.StdioTransport{})
	}
}

func testServer(t *testing.T, name, behaviour string) Server {
	self, err := os.Executable()
	check.NoError(t, err)
	return Server{Name: name, Command: self, Dir: t.TempDir(), Env: []string{"TEST_SERVER=" + behaviour, "GORACE=atexit_sleep_ms=0"}}
}

func clientsOf(t *testing.T, servers ...Server) *Clients {
	c := NewClients(servers, slog.New(slog.DiscardHandler))
	t.Cleanup(c.Close)
	return c
}

func toolsOf(t *testing.T, c *Clients) map[string]*Tool {
	t.Helper()
	offered, err := c.Tools(t.Context())
	check.NoError(t, err)
	named := map[string]*Tool{}
	for _, tool := range offered {
		named[tool.Name()] = tool
	}
	return named
}

func wrote(s Server, file string) bool {
	_, err := os.Stat(filepath.Join(s.Dir, file))
	return err == nil
}

func expectExited(t *testing.T, s Server) {
	t.Helper()
	text, _ := os.ReadFile(filepath.Join(s.Dir, "pid"))
	pid, err := strconv.Atoi(string(text))
	if err != nil {
		t.Fatalf("%s never ran", s.Name)
	}
	if process, err := os.FindProcess(pid); err == nil && process.Signal(syscall.Signal(0)) == nil {
		t.Errorf("%s is still there", s.Name)
	}
}

func TestServersStartOnFirstNeedWithoutOurSecrets(t *testing.T) {
	t.Setenv("BUZZ_PRIVATE_KEY", "ours")
	t.Setenv("LANG", "C")
	first, second := testServer(t, "my files", "working"), testServer(t, "my/files", "working")
	c := clientsOf(t, first, second)
	if wrote(first, "pid") {
		t.Error("a server started before it was needed")
	}
	abandoned, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := c.Tools(abandoned); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled wait gave %v", err)
	}

	named := toolsOf(t, c)
	repeat := named["mcp__my_files__repeat_2"]
	if len(named) != 8 || repeat == nil || !repeat.NeedsApproval() {
		t.Fatalf("tools: %v", named)
	}
	if got := outcome(t.Context(), repeat, `{"text":"a","times":2}`) + outcome(t.Context(), repeat, `{"text":"fail"}`); got != `"aa"error: {"status":"error","message":"it failed"}` {
		t.Errorf("got %s", got)
	}
	var env []string
	err := json.Unmarshal([]byte(outcome(t.Context(), named["mcp__my_files__get_env"], "")), &env)
	if err != nil || slices.Contains(env, "BUZZ_PRIVATE_KEY=ours") || !slices.Contains(env, "LANG=C") {
		t.Errorf("environment: %q, %v", env, err)
	}
	for _, name := range []string{"mcp__my_files__exit", "mcp__my_files__repeat"} {
		if got := outcome(t.Context(), named[name], "{}"); !strings.HasPrefix(got, "error: the MCP server failed") {
			t.Errorf("%s of a dying server gave %s", name, got)
		}
	}

	c.Close()
	expectExited(t, first)
	expectExited(t, second)
	if offered, err := c.Tools(t.Context()); err == nil || offered != nil {
		t.Errorf("after Close: %v, %v", offered, err)
	}
}

func TestABadServerCostsOnlyItsOwnTools(t *testing.T) {
	t.Parallel()
	mute, quitter := testServer(t, "silent", "silent"), testServer(t, "quitter", "quit")
	c := clientsOf(t, mute, quitter, Server{Name: "absent", Command: filepath.Join(t.TempDir(), "absent")}, testServer(t, "good", "working"))
	c.startTimeout = 3 * time.Second
	offered, err := c.Tools(t.Context())
	for _, want := range []string{`"silent" did not start: it gave no answer within 3s`, `"quitter" did not start`, `"absent" did not start`} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("the error lacks %s: %v", want, err)
		}
	}
	expectExited(t, mute)
	expectExited(t, quitter)
	if later := toolsOf(t, c); len(offered) != 4 || outcome(t.Context(), later["mcp__good__repeat"], `{"text":"a","times":1}`) != `"a"` {
		t.Errorf("tools: %v, then %v", offered, later)
	}
}

func TestCloseEndsAServerThatWillNotStop(t *testing.T) {
	t.Parallel()
	server := testServer(t, "s", "working")
	c := clientsOf(t, server)
	stall, result := toolsOf(t, c)["mcp__s__stall"], make(chan string)
	go func() { result <- outcome(t.Context(), stall, "") }()
	check.Eventually(t, "the call to stall", func() bool { return wrote(server, "stalled") })
	c.Close()
	expectExited(t, server)
	if got := <-result; !strings.HasPrefix(got, "error: ") {
		t.Errorf("the call gave %s", got)
	}
}

func TestLongNamesStayUniqueAndSafe(t *testing.T) {
	taken, long := map[string]bool{}, strings.Repeat("é", 80)
	if a, b := uniqueName(long+"a", taken), uniqueName(long+"b", taken); a != strings.Repeat("_", 64) || b != strings.Repeat("_", 63)+"2" {
		t.Errorf("got %s and %s", a, b)
	}
}

func TestAServersSchemaAndResultAreMadeFitForAModel(t *testing.T) {
	if got := string(objectSchema(&mcp.Tool{})); got != `{"properties":{},"type":"object"}` {
		t.Errorf("schema: %s", got)
	}
	for want, result := range map[string]*mcp.CallToolResult{
		`{"n":1}`: {StructuredContent: map[string]int{"n": 1}},
		"[content that is not text was left out]\n[a link to note:1]\nbody": {Content: []mcp.Content{
			&mcp.ImageContent{}, &mcp.ResourceLink{URI: "note:1"}, &mcp.EmbeddedResource{Resource: &mcp.ResourceContents{Text: "body"}}}},
	} {
		if got := resultText(result); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
