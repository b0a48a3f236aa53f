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

// startingToolsets returns the API server's list of toolsets, or else one that means the same as having none. That has
// the usual toolsets and some more.
func startingToolsets(c *localhermes.Config, more []string) []string {
	listed := c.List(toolsetsKey)
	if c.HasList(toolsetsKey) && !slices.ContainsFunc(listed, isBundle) {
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
	if canSearch(c) {
		n.Found, n.Chosen, n.changeList = "on", c.ListsToolsets(), removing(searchToolset)
	}
	return n
}

// canSearch reports whether an API turn has session_search.
func canSearch(c *localhermes.Config) bool {
	listed := c.List(toolsetsKey)
	on := !c.HasList(toolsetsKey) || slices.Contains(listed, searchToolset) || slices.ContainsFunc(listed, isBundle)
	return on && !slices.Contains(c.List(disabledKey), searchToolset)
}

// jobSearch is a need since a job's result is posted in the channel that scheduled it. The model can give a job
// any toolset, whatever the list for jobs says, unless that toolset is disabled everywhere.
func jobSearch(c *localhermes.Config) Need {
	n := Need{
		Name: JobSearch, Found: "off", Wanted: "off",
		Why: "No scheduled job can have session_search, since results are posted in channels. Hermes's terminal and its other chats lose that tool too.",
	}
	if !slices.Contains(c.List(disabledKey), searchToolset) {
		n.Found, n.Chosen, n.changeDisabled = "on", slices.Contains(c.List(jobsKey), searchToolset), adding(searchToolset)
	}
	return n
}

// setDisabled is met if a change leaves the list of disabled toolsets as it is.
func setDisabled(c *localhermes.Config, change func([]string) []string, why string) Need {
	found, wanted := c.List(disabledKey), change(c.List(disabledKey))
	n := Need{Name: Disabled, Found: yamlList(found), Wanted: yamlList(wanted), Why: why}
	if !slices.Equal(found, wanted) {
		n.changeDisabled = change
	}
	return n
}

// notDisabled is for an agent in the main profile, where its server may be disabled from when it had a profile of its own.
func notDisabled(c *localhermes.Config, server string) Need {
	n := setDisabled(c, removing(server), "The model is offered the tools of the MCP server "+server+".")
	n.Chosen = !n.Met()
	return n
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
