package acp_test

import (
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func TestTheBuzzAppIsRefusedFromInitializeOn(t *testing.T) {
	const script = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":1,"clientCapabilities":{},"clientInfo":{"name":"buzz","version":"1"}}}
{"jsonrpc":"2.0","id":2,"method":"session/new","params":{"cwd":"/","mcpServers":[]}}
{"jsonrpc":"2.0","id":3,"method":"session/prompt","params":{"sessionId":"s","prompt":[{"type":"text","text":"hi"}]}}
{"jsonrpc":"2.0","id":4,"method":"initialize","params":{"protocolVersion":1}}
`
	for _, remote := range []bool{false, true} {
		opts := newOptions(t, echoBackend(nil), t.TempDir())
		opts.Remote = remote
		replies := runScript(t, opts, script)
		check.Equal(t, "replies", len(replies), 4)
		for _, reply := range replies {
			check.Contains(t, reply.Get("error.message").Str, "`buzz-hermes-acp relay`")
			check.Equal(t, "code", reply.Get("error.code").Int(), -32600)
		}
	}
}
