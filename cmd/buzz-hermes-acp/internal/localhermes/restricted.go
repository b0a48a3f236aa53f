package localhermes

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"buzz-hermes-acp/runtime/hermes"
)

const (
	toolsetsPath = "platform_toolsets.api_server"
	// noMCP is the entry of a list of toolsets that keeps all MCP servers out.
	noMCP = "no_mcp"
)

// Profile is the files of the profile that a URL names.
type Profile struct {
	*Config
	gateway home
}

// Profile returns nil if the profile's files cannot be found or read. It takes for granted that the gateway
// honours the URL's prefix, which only the running server can show.
func (h Hermes) Profile() *Profile {
	if h.home == nil {
		return nil
	}
	own := *h.home
	if h.profile != "" {
		own.dir = own.profileDir(h.profile)
	}
	if _, exists := OwnerOf(filepath.Join(own.root, own.dir)); !exists {
		return nil
	}
	config := readConfig(own)
	if config.Unreadable {
		return nil
	}
	return &Profile{config, *h.home}
}

// CheckRestricted looks for what would give a guest more than the safe toolsets, and does not show in Hermes's API.
// Main is the members' profile, or nil.
func (p *Profile) CheckRestricted(main *Profile) *hermes.UnsafeError {
	fix := "set `platform_toolsets: {api_server: [todo, " + noMCP + "]}` in " + p.Path
	listed := p.List(toolsetsPath)
	unsafe := slices.DeleteFunc(slices.Clone(listed), func(name string) bool { return name == noMCP || hermes.IsSafeToolset(name) })
	servers := p.MCPServers()
	switch provider := p.Text("memory.provider"); {
	case main != nil && main.Path == p.Path && main.home.root == p.home.root:
		return &hermes.UnsafeError{Problem: "their URL leads to the members' own profile", Fix: "make a profile for them with `init --guests`"}
	case p.Err != nil:
		return &hermes.UnsafeError{Problem: "Hermes cannot read their config.yaml: " + p.Err.Error(), Fix: "correct " + p.Path}
	case len(unsafe) > 0:
		return &hermes.UnsafeError{Problem: "their profile lists the toolsets " + strings.Join(unsafe, ", "), Fix: fix}
	case len(servers) > 0 && !slices.Contains(listed, noMCP):
		return &hermes.UnsafeError{Problem: "their profile has the MCP servers " + strings.Join(servers, ", "), Fix: fix}
	case provider != "" && provider != "builtin":
		return &hermes.UnsafeError{
			Problem: "their profile has the memory provider " + provider + ", which adds what others have said to each prompt",
			Fix:     "remove memory.provider from " + p.Path,
		}
	}
	return p.checkMemory(main)
}

// ListsToolsets reports whether the profile chooses its toolsets. If not, it has all of Hermes's usual ones.
func (c *Config) ListsToolsets() bool { return c.HasList(toolsetsPath) }

// HasList reports whether config.yaml has a sequence, even an empty one, at a path of keys.
func (c *Config) HasList(path string) bool {
	node := c.node(path)
	return node != nil && node.Kind == yaml.SequenceNode
}

// ShownContextFile returns the gateway's [Config.ContextFile], unless this profile cuts it to a few characters.
func (p *Profile) ShownContextFile() string {
	// Below five, Hermes's arithmetic keeps the whole file.
	if limit, _ := strconv.Atoi(p.Text("context_file_max_chars")); limit >= 5 && limit <= 10 {
		return ""
	}
	return readConfig(p.gateway).ContextFile()
}

// ContextFile returns the notes in a gateway's working directory that go into the prompts of all its profiles, or "".
func (c *Config) ContextFile() string {
	dir := cmp.Or(c.Text("terminal.cwd"), c.env["TERMINAL_CWD"])
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(cmp.Or(c.env["MESSAGING_CWD"], c.env["HOME"]), strings.TrimPrefix(dir, "~"))
	}
	for _, name := range []string{".hermes.md", "HERMES.md", "AGENTS.md", "agents.md", "CLAUDE.md", "claude.md", ".cursorrules"} {
		if _, exists := OwnerOf(filepath.Join(c.home.root, dir, name)); exists && filepath.IsAbs(dir) {
			return filepath.Join(dir, name)
		}
	}
	return ""
}

// checkMemory finds memory that was copied from the main profile, as `hermes profile create --clone` does.
// Hermes puts it into the prompt even if the memory toolset is off.
func (p *Profile) checkMemory(main *Profile) *hermes.UnsafeError {
	for _, kind := range []struct{ file, setting string }{{"MEMORY.md", "memory.memory_enabled"}, {"USER.md", "memory.user_profile_enabled"}} {
		if enabled := p.node(kind.setting); main == nil || enabled != nil && isFalse(enabled) {
			continue
		}
		members := main.memories(kind.file)
		if slices.ContainsFunc(p.memories(kind.file), func(entry string) bool { return slices.Contains(members, entry) }) {
			return &hermes.UnsafeError{
				Problem: "their profile has a copy of the members' memory",
				Fix:     fmt.Sprintf("delete %s, or set %s to false in %s", filepath.Join(p.home.dir, "memories", kind.file), kind.setting, p.Path),
			}
		}
	}
	return nil
}

// memories returns the entries of one of the profile's memory files.
func (p *Profile) memories(file string) (entries []string) {
	text := p.home.readText(filepath.Join(p.home.dir, "memories", file))
	for entry := range strings.SplitSeq(text, "\n§\n") {
		if entry = strings.TrimSpace(entry); entry != "" {
			entries = append(entries, entry)
		}
	}
	return entries
}

// List returns the entries of a sequence. Hermes ignores any other value in the place of one.
func (c *Config) List(path string) (entries []string) {
	if node := c.node(path); node != nil && node.Kind == yaml.SequenceNode {
		for _, entry := range node.Content {
			entries = append(entries, resolve(entry).Value)
		}
	}
	return entries
}

// MCPServers returns the names of the MCP servers that are not turned off.
func (c *Config) MCPServers() (names []string) {
	for _, layer := range c.layers {
		servers := lookup(layer, "mcp_servers")
		for i := 0; servers != nil && servers.Kind == yaml.MappingNode && i < len(servers.Content); i += 2 {
			if enabled := lookup(servers.Content[i+1], "enabled"); enabled == nil || !isFalse(enabled) {
				names = append(names, servers.Content[i].Value)
			}
		}
	}
	return names
}
