package acp

import (
	"encoding/json"
	"fmt"
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func TestDialectFollowsInitialize(t *testing.T) {
	const (
		terminal = `,"clientCapabilities":{"auth":{"terminal":true}},"capabilities":{"auth":{"terminal":{}}}}`
		local    = false
		remote   = true
	)
	for _, c := range []struct {
		params string
		remote bool
		want   string
	}{
		{`{"protocolVersion":1,"clientInfo":{"name":"zed"}`, local, "acp.v1 acp.editorRole asked terminal"},
		{`{"protocolVersion":1,"clientInfo":{"name":"zed"}`, remote, "acp.v1 acp.editorRole asked"},
		{`{"protocolVersion":65535`, local, "acp.v1 acp.editorRole asked terminal"},
		{`{"protocolVersion":2,"info":{"name":"zed"}`, local, "acp.v2 acp.editorRole asked terminal"},
		{`{"protocolVersion":2,"info":{"name":"buzz-acp"}`, local, "acp.v2 acp.harnessRole"},
		{`{"protocolVersion":2,"info":{"name":"buzz-acp"}`, remote, "acp.v2 acp.editorRole"},
		{`{"protocolVersion":1,"clientInfo":{"name":"buzz-acp"}`, local, "acp.v1 acp.harnessRole"},
		{`{"protocolVersion":2,"clientInfo":{"name":"fork"}`, local, "acp.hybrid acp.harnessRole"},
		{`{"protocolVersion":3,"clientInfo":{"name":"buzz-acp"}`, local, "acp.hybrid acp.harnessRole"},
		{`{"protocolVersion":2,"clientInfo":{"name":"buzz-acp"}`, remote, "acp.v1 acp.editorRole"},
	} {
		var params initializeParams
		check.NoError(t, json.Unmarshal([]byte(c.params+terminal), &params))
		d := chooseDialect(params, c.remote)
		got := fmt.Sprintf("%T %T", d.protocol, d.role)
		if d.approvalRefusal() == "" {
			got += " asked"
		}
		if d.terminalAuth {
			got += " terminal"
		}
		check.Equal(t, fmt.Sprintf("%s, remote: %t", c.params, c.remote), got, c.want)
	}
}
