package llmapi

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/openai/openai-go/v3"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/llmapi/llmtest"
	"buzz-hermes-acp/runtime/transport"
)

var chatRequest = openai.ChatCompletionNewParams{Model: "m", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("hi")}}

func endpointFor(t *testing.T, handle http.HandlerFunc) Endpoint {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return Endpoint{Name: "Acme", URL: server.URL, Key: "our-own-key", URLSetting: "ACME_URL", KeySetting: "ACME_KEY"}
}

func TestStreamAssemblesTextReasoningAndCalls(t *testing.T) {
	t.Parallel()
	model := llmtest.StartModel(func(llmtest.Prompt) llmtest.Reply {
		return llmtest.Reply{Reasoning: "hm", Text: []string{"a", "é\n"}, Calls: []llmtest.Call{
			{Name: "one", Args: map[string]any{"x": "ü"}}, {Name: "two"}}}
	})
	defer model.Close()
	var events []runtime.Event
	got, err := Stream(t.Context(), Endpoint{URL: model.URL()}.Client(), chatRequest,
		StreamOptions{Emit: func(e runtime.Event) { events = append(events, e) }})
	want := Completion{Text: "aé\n", Reasoning: "hm", ReasoningField: "reasoning_content", Finish: "tool_calls", Usage: runtime.Usage{Input: 100, Output: 10},
		Calls: []Call{{"call_1", "one", `{"x":"ü"}`, ""}, {"call_2", "two", "{}", ""}}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if !reflect.DeepEqual(events, []runtime.Event{runtime.Thought("hm"), runtime.Text("a"), runtime.Text("é\n")}) {
		t.Errorf("events: %v", events)
	}
}

func TestStreamToleratesProvidersQuirks(t *testing.T) {
	t.Parallel()
	e := endpointFor(t, llmtest.Frames(": keepalive", "event: ping\ndata: 1",
		llmtest.DeltaFrame(`{"content":null,"reasoning":"once","reasoning_content":"once","tool_calls":null}`),
		llmtest.DeltaFrame(`{"tool_calls":[{"id":"a","function":{"name":"f","arguments":"{}"}}]}`),
		llmtest.DeltaFrame(`{"tool_calls":[{"id":"b","function":{"name":"g","arguments":{"n":1}}}]}`),
		`data: {"error":null,"choices":[{"finish_reason":"length"}]}`))
	got, err := Stream(t.Context(), e.Client(), chatRequest, StreamOptions{})
	want := Completion{Reasoning: "once", ReasoningField: "reasoning", Finish: "length", Calls: []Call{{"a", "f", "{}", ""}, {"b", "g", `{"n":1}`, ""}}}
	if err != nil || !reflect.DeepEqual(got, want) || got.Stop() != runtime.TokenLimit {
		t.Errorf("got %+v, %v", got, err)
	}
}

// pipeTransport answers with a stream that the test writes, and that ends with the request's context.
type pipeTransport struct{ body *io.PipeReader }

func (p pipeTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	context.AfterFunc(req.Context(), func() { p.body.CloseWithError(req.Context().Err()) })
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: p.body}, nil
}

func TestKeepaliveCommentsHoldOffTheIdleTimeout(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		body, server := io.Pipe()
		go func() {
			for range 12 {
				_, _ = io.WriteString(server, ": keepalive\n\n")
				time.Sleep(time.Second)
			}
			_, _ = io.WriteString(server, llmtest.DeltaFrame(`{"content":"late"}`)+"\n\n")
		}()
		e, start := Endpoint{URL: "http://127.0.0.1", HTTP: &http.Client{Transport: pipeTransport{body}}}, time.Now()
		got, err := Stream(t.Context(), e.Client(), chatRequest, StreamOptions{Idle: 2 * time.Second})
		check.Equal(t, "text", got.Text, "late")
		check.ErrorIs(t, err, ErrIdle)
		check.Equal(t, "time until it gave up", time.Since(start), 14*time.Second)
	})
}

func TestFailuresAreExplainedWithoutSecretsOrPages(t *testing.T) {
	t.Parallel()
	answer := func(status int, body string) http.HandlerFunc {
		return llmtest.Respond(status, body, "Location", "/elsewhere")
	}
	for want, handle := range map[string]http.HandlerFunc{
		"Acme refused the key (HTTP 401). Check ACME_KEY.":                                                          answer(401, `{"error":{"message":"our-own-key is bad"}}`),
		"Acme answered with a redirect (HTTP 307), which a key must not follow. Set ACME_URL to the final address.": answer(307, ""),
		"Acme has no API at that address (HTTP 404). Check ACME_URL.":                                               answer(404, "404: Not Found"),
		"Acme refused the request (HTTP 404: no such model).":                                                       answer(404, `{"error":"no such model"}`),
		"Acme refused the request (HTTP 400: not [hidden]).":                                                        answer(400, `[{"error":{"message":"not our-own-key"}}]`),
		"Acme is not working properly (HTTP 502). Try again later.":                                                 answer(502, "<html>our-own-key</html>"),
		"Acme's address answers with something other than its API. Check ACME_URL.":                                 answer(200, "<html>Log in</html>"),
		"Acme broke the connection before it had answered.":                                                         llmtest.Frames(llmtest.DeltaFrame(`{"content":"half"}`)),
		"Acme could not finish the turn: bad key [hidden]":                                                          llmtest.Frames(`data: {"error":{"message":"bad key\nour-own-key"}}`),
	} {
		e := endpointFor(t, handle)
		_, err := Stream(t.Context(), e.Client(), chatRequest, StreamOptions{})
		if err = e.Explain(err); err == nil || runtime.Explain(err) != want || strings.Contains(err.Error(), e.Key) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestPlainTextGuardIsQuotedInTheNotice(t *testing.T) {
	t.Parallel()
	guard := transport.CheckPlainText(netip.MustParseAddr("203.0.113.7"))
	err := fmt.Errorf("%w: %w", ErrUnreachable, &url.Error{Op: "Get", URL: "http://example.test/private", Err: &net.OpError{Op: "dial", Err: guard}})
	if notice := runtime.Explain(Endpoint{}.Explain(err)); !strings.Contains(notice, guard.Error()) || strings.Contains(notice, "private") {
		t.Error(notice)
	}
}

func TestQuoteKeepsTheCauseAndDropsKeys(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"HTTP 401: Incorrect API key: sk-proj-ab***wxyz":            "HTTP 401: Incorrect API key: [hidden]",
		"sent Bearer abc to https://me:pw@host/x?key=abc&y=1":       "sent [hidden] to https://host/x?[hidden]&y=1",
		"AIzaSyA1b2C3d4E5f6G7h8I9j0 expired":                        "[hidden] expired",
		"context_length_exceeded on claude-sonnet-4-5-20250929\x1b": "context_length_exceeded on claude-sonnet-4-5-20250929",
		"HTTP 502: <!DOCTYPE html>\n<p>down":                        "HTTP 502:",
		strings.Repeat("é", 500):                                    strings.Repeat("é", maxQuote-1) + "…",
	} {
		if got := (Endpoint{}).Quote(text); got != want {
			t.Errorf("Quote(%q) = %q", text, got)
		}
	}
}

func TestReasoningKeepsTheFirstNameThatHasText(t *testing.T) {
	t.Parallel()
	for delta, want := range map[string]string{
		`{"reasoning":"hm","reasoning_content":"hm"}`: "reasoning",
		`{"reasoning_content":"hm","reasoning":"hm"}`: "reasoning_content",
		`{"reasoning":"","reasoning_content":"hm"}`:   "reasoning_content",
		`{"reasoning_content":null,"reasoning":"hm"}`: "reasoning",
	} {
		var message accumulator
		check.NoError(t, message.add(`{"choices":[{"delta":`+delta+`}]}`, nil))
		check.Equal(t, delta, message.completion(), Completion{Reasoning: "hm", ReasoningField: want})
	}
}

func TestErrorBodiesOfEveryShapeAreRead(t *testing.T) {
	t.Parallel()
	for body, want := range map[string][2]string{
		`{"error":{"message":"no","code":"c"}}`:   {"c", "no"},
		`[{"error":{"message":"no","code":400}}]`: {"", "no"},
		`{"error":"no"}`:                          {"", "no"},
		`{"message":"no","code":"c"}`:             {"c", "no"},
		`"no"`:                                    {"", "no"},
		`{"error":"no"} and a page`:               {},
	} {
		got := decodeErrorBody(body)
		check.Equal(t, body, [2]string{got.code, got.message}, want)
	}
}
