package provider

import (
	"net/http"
	"testing"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/llmapi/llmtest"
	"buzz-hermes-acp/tools"
)

func TestARefusalOfToolsChangesTheRequestOnce(t *testing.T) {
	t.Parallel()
	for message, want := range map[string]string{
		"Function tools with reasoning_effort are not supported for gpt-5.6 in /v1/chat/completions.": `[1,"none"]`,
		"registry.ollama.ai/library/small:latest does not support tools":                              `[]`,
	} {
		opts := Options{Tools: []*tools.Tool{fixedTool("f", "ok")}}
		refuse := llmtest.Respond(http.StatusBadRequest, `{"error":{"message":"`+message+`"}}`)
		f, bodies := newHandlerFixture(t, opts, refuse, oneChunk(`{"content":"ok"}`, "stop"))
		f.ask("first")
		f.ask("second")
		_, err := f.execute(runtime.Request{Model: "another"})
		check.NoError(t, err)
		var got []string
		for _, body := range bodies() {
			got = append(got, body.Get("[tools.#,reasoning_effort]").Raw)
		}
		check.Equal(t, message, got, []string{"[1]", want, want, "[1]"})

		f, bodies = newHandlerFixture(t, opts, refuse)
		check.Contains(t, f.failure("hi"), message)
		check.Equal(t, "requests if it does not help", len(bodies()), 2)
	}
}

func TestSignaturesGoBackToTheModelThatMadeThem(t *testing.T) {
	t.Parallel()
	detail := func(piece string) string { return llmtest.DeltaFrame(`{"reasoning_details":[` + piece + `]}`) }
	const (
		encrypted = `{"data":"AA==","id":"a","index":0,"type":"reasoning.encrypted"}`
		extra     = `{"google":{"thought_signature":"E+/="}}`
		signed    = "[messages.2.reasoning_details,messages.2.tool_calls.0.extra_content]"
	)
	f, bodies := newHandlerFixture(t, Options{Tools: []*tools.Tool{fixedTool("f", "ok")}}, llmtest.Frames(
		detail(`{"type":"reasoning.text","text":"Let","signature":"","format":"v1","index":0}`),
		detail(`{"type":"reasoning.text","text":" me.","index":0}`),
		detail(`{"type":"reasoning.text","signature":"one","format":null,"index":0}`),
		detail(`{"type":"reasoning.text","text":"Again.","signature":"two","index":0}`),
		detail(encrypted+","+encrypted),
		llmtest.DeltaFrame(`{"tool_calls":[{"id":"a","extra_content":`+extra+`,"function":{"name":"f"}}]}`),
		"data: [DONE]",
	), oneChunk(`{"content":"ok"}`, "stop"))
	f.ask("go")
	f.ask("and from the store")
	_, err := f.execute(runtime.Request{Model: "another"})
	check.NoError(t, err)
	want := `[[{"format":"v1","index":0,"signature":"one","text":"Let me.","type":"reasoning.text"},` +
		`{"index":0,"signature":"two","text":"Again.","type":"reasoning.text"},` + encrypted + "," + encrypted + "]," + extra + "]"
	for i, want := range []string{want, want, "[]"} {
		check.Equal(t, "signatures", bodies()[i+1].Get(signed).Raw, want)
	}
}
