package localhermes

import (
	"fmt"
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func TestAGuestProfilesFilesShowWhatTheAPIDoesNot(t *testing.T) {
	const safe, servers = "platform_toolsets: {api_server: [todo, clarify, no_mcp]}\n", "mcp_servers: {buzz: {url: x}, old: {enabled: no}}\n"
	for _, c := range []struct{ config, memory, want string }{
		{safe + servers, "The guests' own note", "<nil>"},
		{"platform_toolsets: {api_server: [todo]}", "", "<nil>"},
		{"platform_toolsets: {api_server: [todo, all, mcp-buzz, no_mcp]}", "", "lists the toolsets all, mcp-buzz."},
		{"x: &shell debugging\nplatform_toolsets: {api_server: [todo, *shell]}", "", "lists the toolsets debugging."},
		{"platform_toolsets: {api_server: [todo]}\n" + servers, "", "has the MCP servers buzz."},
		{safe + "memory: {provider: honcho}", "", "memory provider honcho"},
		{safe + "model: [", "", "cannot read their config.yaml"},
		{safe, "Own note\n§\nThe door code is 4711\n", "a copy of the members' memory"},
		{safe + "memory: {memory_enabled: false}", "The door code is 4711", "<nil>"},
	} {
		h := homeFor(newHome(t, files{
			"config.yaml": safe, "memories/MEMORY.md": "The door code is 4711\n§\nAnother note",
			"profiles/guest/config.yaml": c.config, "profiles/guest/memories/MEMORY.md": c.memory,
		}), "", "")
		main := Hermes{home: &h}.Profile()
		check.Contains(t, fmt.Sprint(Hermes{home: &h, profile: "guest"}.Profile().CheckRestricted(main)), c.want)
		check.Contains(t, fmt.Sprint(Hermes{home: &h, profile: "default"}.Profile().CheckRestricted(main)), "the members' own profile")
	}
}
