package hermesneeds

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
)

// TokenVariable holds the token of /mcp in the environment of the mcp command.
const TokenVariable settings.Name = "BUZZ_MCP_TOKEN"

// MCPServer is this program's entry in Hermes's mcp_servers.
//
// Hermes starts the mcp command, which lists the tools by itself and passes each call on. An entry with a URL
// would depend on what starts first, since Hermes tries a server that was down only every five minutes.
type MCPServer struct {
	Name string
	// Command is this program. If it is "", Hermes cannot run that, and the entry has a URL.
	Command string
	// BuzzURL and ProjectURL are the /mcp endpoints that have the Buzz tools and the project's. One may be "".
	BuzzURL, ProjectURL string
	// Variable is the name under which Hermes's .env has the Token.
	Variable settings.Name
	Token    string
}

// Args returns the arguments with which Hermes starts the Command.
func (s MCPServer) Args() []string {
	args := []string{"mcp"}
	if s.BuzzURL != "" {
		args = append(args, "--buzz", s.BuzzURL)
	}
	if s.ProjectURL != "" {
		args = append(args, "--project", s.ProjectURL)
	}
	return args
}

// Entry returns the server's entry as YAML on one line.
func (s MCPServer) Entry() string {
	if s.Command == "" {
		return fmt.Sprintf(`{url: %q, headers: {Authorization: "Bearer ${%s}"}}`, cmp.Or(s.BuzzURL, s.ProjectURL), s.Variable)
	}
	return fmt.Sprintf(`{command: %q, args: %s, env: {%s: "${%s}"}}`, s.Command, yamlList(s.Args()), TokenVariable, s.Variable)
}

func (s MCPServer) need(c *localhermes.Config) Need {
	key := "mcp_servers." + s.Name
	n := Need{Name: Tools, Wanted: "the command " + strconv.Quote(s.Command), Why: s.purpose(), Restart: true}
	command, address := c.Text(key+".command"), c.Text(key+".url")
	n.Found = "the command " + strconv.Quote(command)
	same := command == s.Command && slices.Equal(c.List(key+".args"), s.Args()) && c.Written(key+".env."+string(TokenVariable)) == "${"+string(s.Variable)+"}"
	if s.Command == "" {
		n.Wanted, same = "a URL", address == cmp.Or(s.BuzzURL, s.ProjectURL)
	}
	switch {
	case !c.Has(key):
		n.Found = notSet
	case c.IsOff(key + ".enabled"):
		n.Found, n.Chosen, same = "turned off", true, false
	case address != "": // it is not shown, since it may hold a password
		n.Found, n.Chosen = "a URL", !same
	default: // an entry that init wrote follows the program and its settings
		if n.Chosen = !c.Has(key + ".env." + string(TokenVariable)); !n.Chosen {
			n.Found += " with the arguments " + yamlList(c.List(key+".args"))
		}
	}
	if !same {
		n.edits = s.edits(key, !n.Chosen && command != "" && s.Command != "")
	}
	if token := c.Variable(s.Variable); token != s.Token {
		if token != "" && c.Has(key) { // replacing it would take the tools from whoever has that token
			n.Found, n.Chosen = "an entry with the token of another agent, or of an earlier set-up", true
		} else if same {
			n.Found = "an entry without its token"
		}
		n.edits = append(n.edits, localhermes.Edit{Variable: s.Variable, Value: s.Token, Secret: true})
	}
	return n
}

// edits writes the entry. Of one that init wrote, it keeps whatever has been added, such as a filter of tools.
func (s MCPServer) edits(key string, ours bool) []localhermes.Edit {
	if !ours {
		return []localhermes.Edit{{Key: key, Value: s.Entry()}}
	}
	return []localhermes.Edit{
		{Key: key + ".command", Value: strconv.Quote(s.Command)}, {Key: key + ".args", Value: yamlList(s.Args())},
		{Key: key + ".env." + string(TokenVariable), Value: `"${` + string(s.Variable) + `}"`},
	}
}

func (s MCPServer) purpose() string {
	switch {
	case s.ProjectURL == "":
		return "The model can read, search and post in its Buzz channel."
	case s.BuzzURL == "":
		return "The model can work on the project that your editor has open."
	}
	return "The model can read, search and post in its Buzz channel, and work on the project that your editor has open."
}
