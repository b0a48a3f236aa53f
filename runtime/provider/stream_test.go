package provider

import (
	"errors"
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
	"time"

	"github.com/openai/openai-go/v3"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/transport"
)

var greeting = openai.ChatCompletionNewParams{Model: "m", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("hi")}}

func endpointFor(t *testing.T, handle http.HandlerFunc) Endpoint {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return Endpoint{Name: "Acme", URL: server.URL, Key: "our-own-key", URLSetting: "ACME_URL", KeySetting: "ACME_KEY"}
}

func framesOf(frames ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for _, frame := range frames {
			_, _ = io.WriteString(w, frame+"\n\n")
		}
	}
}

func deltaFrame(delta string) string { return `data: {"choices":[{"delta":` + delta + `}]}` }

func TestStreamAssemblesTextReasoningAndCalls(t *testing.T) {
	t.Parallel()
	model := hermestest.StartModel(func(hermestest.Prompt) hermestest.Reply {
		return hermestest.Reply{Reasoning: "hm", Text: []string{"a", "é\n"}, Calls: []hermestest.Call{
			{Name: "one", Args: map[string]any{"x": "ü"}}, {Name: "two"}}}
	})
	defer model.Close()
	var events []runtime.Event
	got, err := Stream(t.Context(), Endpoint{URL: model.URL()}.Client(), greeting,
		StreamOptions{Emit: func(e runtime.Event) { events = append(events, e) }})
	want := Completion{Text: "aé\n", Reasoning: "hm", ReasoningField: "reasoning_content", Finish: "tool_calls", Usage: runtime.Usage{Input: 100, Output: 10},
		Calls: []Call{{"call_1", "one", `{"x":"ü"}`}, {"call_2", "two", "{}"}}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if !reflect.DeepEqual(events, []runtime.Event{runtime.Thought("hm"), runtime.Text("a"), runtime.Text("é\n")}) {
		t.Errorf("events: %v", events)
	}
}

func TestStreamToleratesProvidersQuirks(t *testing.T) {
	t.Parallel()
	e := endpointFor(t, framesOf(": keepalive", "event: ping\ndata: 1",
		deltaFrame(`{"content":null,"reasoning":"once","reasoning_content":"once","tool_calls":null}`),
		deltaFrame(`{"tool_calls":[{"id":"a","function":{"name":"f","arguments":"{}"}}]}`),
		deltaFrame(`{"tool_calls":[{"id":"b","function":{"name":"g","arguments":{"n":1}}}]}`),
		`data: {"error":null,"choices":[{"finish_reason":"length"}]}`))
	var foreign []string
	got, err := Stream(t.Context(), e.Client(), greeting, StreamOptions{Foreign: func(event string, _ []byte) { foreign = append(foreign, event) }})
	want := Completion{Reasoning: "once", ReasoningField: "reasoning", Finish: "length", Calls: []Call{{"a", "f", "{}"}, {"b", "g", `{"n":1}`}}}
	if err != nil || !reflect.DeepEqual(got, want) || got.Stop() != runtime.TokenLimit || !reflect.DeepEqual(foreign, []string{"ping"}) {
		t.Errorf("got %+v, %v, foreign %v", got, err, foreign)
	}
}

func TestKeepaliveCommentsHoldOffTheIdleTimeout(t *testing.T) {
	t.Parallel()
	e := endpointFor(t, func(w http.ResponseWriter, r *http.Request) {
		for range 12 {
			framesOf(": keepalive")(w, r)
			_ = http.NewResponseController(w).Flush()
			time.Sleep(50 * time.Millisecond)
		}
		framesOf(deltaFrame(`{"content":"late"}`))(w, r)
		_ = http.NewResponseController(w).Flush()
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	got, err := Stream(t.Context(), e.Client(), greeting, StreamOptions{Idle: 500 * time.Millisecond})
	if got.Text != "late" || !errors.Is(err, ErrIdle) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestFailuresAreExplainedWithoutSecretsOrPages(t *testing.T) {
	t.Parallel()
	answer := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		}
	}
	for want, handle := range map[string]http.HandlerFunc{
		"Acme refused the key (HTTP 401). Check ACME_KEY.":                                                          answer(401, `{"error":{"message":"our-own-key is bad"}}`),
		"Acme answered with a redirect (HTTP 307), which a key must not follow. Set ACME_URL to the final address.": answer(307, ""),
		"Acme has no API at that address (HTTP 404). Check ACME_URL.":                                               answer(404, "404: Not Found"),
		"Acme refused the request (HTTP 404: no such model).":                                                       answer(404, `{"error":"no such model"}`),
		"Acme refused the request (HTTP 400: not [hidden]).":                                                        answer(400, `[{"error":{"message":"not our-own-key"}}]`),
		"Acme is not working properly (HTTP 502). Try again later.":                                                 answer(502, "<html>our-own-key</html>"),
		"Acme's address answers with something other than its API. Check ACME_URL.":                                 answer(200, "<html>Log in</html>"),
		"Acme broke the connection before it had answered.":                                                         framesOf(deltaFrame(`{"content":"half"}`)),
		"Acme could not finish the turn: bad key [hidden]":                                                          framesOf(`data: {"error":{"message":"bad key\nour-own-key"}}`),
	} {
		e := endpointFor(t, handle)
		_, err := Stream(t.Context(), e.Client(), greeting, StreamOptions{})
		if err = e.Explain(err); err == nil || runtime.Explain(err) != want || strings.Contains(err.Error(), e.Key) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestPlainTextGuardSpeaksForItself(t *testing.T) {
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
		strings.Repeat("é", 500):                                    strings.Repeat("é", maxQuote) + "…",
	} {
		if got := (Endpoint{}).Quote(text); got != want {
			t.Errorf("Quote(%q) = %q", text, got)
		}
	}
}
