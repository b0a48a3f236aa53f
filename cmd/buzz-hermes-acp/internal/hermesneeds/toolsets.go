package hermesneeds

import (
	"slices"
	"strconv"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/runtime/textutil"
)

const (
	toolsetsKey   = "platform_toolsets.api_server"
	jobsKey       = "platform_toolsets.cron"
	disabledKey   = "agent.disabled_toolsets"
	searchToolset = "session_search"
	askToolset    = "clarify"
	noMCP         = "no_mcp"
)

// usualToolsets are those of an API turn in a stock Hermes, apart from session_search. Hermes has no
// setting that takes one toolset from one platform, so the others have to be listed.
func usualToolsets() []string {
	return []string{"web", "browser", "terminal", "file", "code_execution", "vision", "image_gen", "skills", "todo", "memory", "delegation", "cronjob"}
}

// isBundle reports whether a name stands for many toolsets, among them session_search.
func isBundle(name string) bool {
	return name == "all" || name == "*" || name == "coding" || strings.HasPrefix(name, "hermes-") && name != "hermes-webhook"
}

// startingToolsets returns the list that is written at a key, or else one that means the same as having none. That has
// the usual toolsets and some more.
func startingToolsets(c *localhermes.Config, key string, more []string) []string {
	listed := c.List(key)
	if c.HasList(key) && !slices.ContainsFunc(listed, isBundle) {
		return listed
	}
	all := slices.Concat(slices.DeleteFunc(listed, isBundle), usualToolsets(), []string{searchToolset}, more)
	// Without a list, Hermes turns these on when it has their keys.
	if c.Variable("HASS_TOKEN") != "" {
		all = append(all, "homeassistant")
	}
	if c.Variable("XAI_API_KEY") != "" {
		all = append(all, "x_search")
	}
	var distinct []string
	for _, name := range all {
		distinct = adding(name)(distinct)
	}
	return distinct
}

func adding(name string) func([]string) []string {
	return func(list []string) []string {
		if slices.Contains(list, name) {
			return list
		}
		return append(list, name)
	}
}

func removing(name string) func([]string) []string {
	return func(list []string) []string {
		return slices.DeleteFunc(list, func(other string) bool { return other == name })
	}
}

func sessionSearch(c *localhermes.Config) Need {
	n := Need{
		Name: SessionSearch, Found: "off", Wanted: "off",
		Why: "The agent has no session_search, which could read one person's direct messages into a channel.",
	}
	if canSearch(c, toolsetsKey) {
		n.Found, n.Chosen, n.changeList = "on", c.ListsToolsets(), removing(searchToolset)
	}
	return n
}

// jobSearch is a need since a job's result is posted in the channel that scheduled it.
func jobSearch(c *localhermes.Config) Need {
	n := Need{Name: JobSearch, Found: "off", Wanted: "off", Why: "Scheduled jobs have no session_search, since their results are posted in channels."}
	if canSearch(c, jobsKey) {
		toolsets := removing(searchToolset)(startingToolsets(c, jobsKey, []string{"tts", "computer_use"}))
		n.Found, n.Chosen, n.edits = "on", c.HasList(jobsKey), []localhermes.Edit{{Key: jobsKey, Value: yamlList(toolsets)}}
	}
	return n
}

// canSearch reports whether the list of toolsets at a key, or the lack of one, gives session_search.
func canSearch(c *localhermes.Config, key string) bool {
	listed := c.List(key)
	on := !c.HasList(key) || slices.Contains(listed, searchToolset) || slices.ContainsFunc(listed, isBundle)
	return on && !slices.Contains(c.List(disabledKey), searchToolset)
}

func questions(c *localhermes.Config) Need {
	n := Need{Name: Questions, Found: "on", Wanted: "on", Why: "The model can ask a question in the middle of its work."}
	if listed := c.List(toolsetsKey); !slices.Contains(listed, askToolset) {
		// A list with all the usual toolsets, such as the one that init writes, was not meant to leave any out.
		shortened := slices.ContainsFunc(usualToolsets(), func(name string) bool { return !slices.Contains(listed, name) })
		n.Found, n.Chosen, n.changeList = "off", c.ListsToolsets() && shortened, adding(askToolset)
	}
	return n
}

// toolsAllowed checks the list of toolsets, which keeps out all MCP servers with no_mcp, or the rest if it names some.
func toolsAllowed(c *localhermes.Config, server string) Need {
	n := Need{Name: ToolsAllowed, Found: "allowed", Wanted: "allowed", Why: "API turns may use the MCP server " + server + "."}
	listed := c.List(toolsetsKey)
	switch {
	case slices.Contains(listed, noMCP):
		n.Found = "kept out by no_mcp in " + toolsetsKey
	case !slices.Contains(listed, server) && slices.ContainsFunc(c.MCPServers(), func(name string) bool { return slices.Contains(listed, name) }):
		n.Found = "limited to the servers in " + toolsetsKey
	default:
		return n
	}
	n.Chosen = true
	n.changeList = func(list []string) []string { return adding(server)(removing(noMCP)(list)) }
	return n
}

var plainWord = textutil.Pattern(`^[a-z][a-z0-9_-]{2,}$`)

// yamlList writes texts as a list on one line.
func yamlList(texts []string) string {
	items := slices.Clone(texts)
	for i, text := range texts {
		if !plainWord().MatchString(text) || slices.Contains([]string{"yes", "off", "true", "false", "null"}, text) {
			items[i] = strconv.Quote(text)
		}
	}
	return "[" + strings.Join(items, ", ") + "]"
}
