// Package hermesneeds lists what this program needs in Hermes's configuration. For each need it gives the
// value found, the value wanted, the reason and the edit, so that init can make the edits and doctor can report them.
package hermesneeds

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
)

// Name identifies a need.
type Name string

// The needs.
const (
	API             Name = "the API server"
	APIAddress      Name = "the API server's address"
	ApprovalMode    Name = "approvals"
	ApprovalTimeout Name = "the time to approve"
	Markdown        Name = "Markdown"
	Tools           Name = "this program's tools"
	ToolsAllowed    Name = "MCP in API turns"
	SessionSearch   Name = "session_search"
	JobSearch       Name = "session_search in scheduled jobs"
	Disabled        Name = "the disabled toolsets"
	Questions       Name = "questions"
)

// Need is one thing that Hermes's files should say.
type Need struct {
	Name Name
	// Found and Wanted are for people, and hold no secret.
	Found, Wanted string
	// Why is a sentence that says what the wanted value brings about.
	Why string
	// Chosen says that someone has written the value that was found, so it changes only if they agree.
	Chosen bool
	// Restart says that Hermes reads the value only when it starts.
	Restart bool

	edits []localhermes.Edit
	// changeList and changeDisabled edit the API server's toolsets and the disabled ones. Several needs share each list.
	changeList, changeDisabled func([]string) []string
}

// Met reports whether the files say what is wanted.
func (n Need) Met() bool { return n.edits == nil && n.changeList == nil && n.changeDisabled == nil }

// Wants is what the needs depend on, apart from Hermes's files. Its zero value leaves out the API server and the tools.
type Wants struct {
	// API, unless it is nil, is the API server that should be on.
	API *APIServer
	// ApprovalTimeout is how long this program waits for an approver.
	ApprovalTimeout time.Duration
	// Server, unless it is nil, is the MCP server that Hermes should have.
	Server *MCPServer
	// Version and Toolsets are what a running Hermes reports: the latter are those that are enabled. Both may be empty.
	Version  string
	Toolsets []string
	// Questions says that Hermes can put a question to a person during an API turn.
	Questions bool
	// InChannels says that the results of scheduled jobs may be posted where others read them.
	InChannels bool
}

// APIServer describes Hermes's API server.
type APIServer struct {
	// Answers says that it is known to be on.
	Answers bool
	// URL is where it should listen, and NewKey is the key to give it if it has none that it accepts.
	URL, NewKey string
	// Host, unless it is "", is an address at which other machines are to reach it.
	Host string
}

// List is the needs of one configuration, met or not.
type List struct {
	Needs []Need

	toolsets, disabled []string // the lists from which edits of them start
}

// newList returns a list without needs. Enabled are toolsets that a running Hermes reports.
func newList(c *localhermes.Config, enabled []string) List {
	return List{toolsets: startingToolsets(c, enabled), disabled: c.List(disabledKey)}
}

// Check compares a configuration with what is wanted.
func Check(c *localhermes.Config, w Wants) List {
	l := newList(c, w.Toolsets)
	if w.API != nil {
		l.Needs = append(l.Needs, apiServer(c, *w.API))
		if w.API.Host != "" {
			l.Needs = append(l.Needs, apiAddress(c, w.API.Host))
		}
	}
	l.Needs = append(l.Needs, approvalMode(c), approvalTimeout(c, w), markdown(c))
	if w.Server != nil {
		l.Needs = append(l.Needs, w.Server.need(c), toolsAllowed(c, w.Server.Name), notDisabled(c, w.Server.Name))
	}
	l.Needs = append(l.Needs, sessionSearch(c))
	if w.InChannels {
		l.Needs = append(l.Needs, jobSearch(c))
	}
	if w.Questions {
		l.Needs = append(l.Needs, questions(c))
	}
	return l
}

// Unmet returns the needs that take an edit.
func (l List) Unmet() []Need { return slices.DeleteFunc(slices.Clone(l.Needs), Need.Met) }

// Edits returns what meets some of the list's needs.
func (l List) Edits(needs ...Need) (edits []localhermes.Edit) {
	toolsets, disabled := slices.Clone(l.toolsets), slices.Clone(l.disabled)
	changesToolsets := false
	for _, n := range needs {
		edits = append(edits, n.edits...)
		if n.changeList != nil {
			toolsets, changesToolsets = n.changeList(toolsets), true
		}
		if n.changeDisabled != nil {
			disabled = n.changeDisabled(disabled)
		}
	}
	if changesToolsets { // where no list is written, writing the starting one is a change too
		edits = append(edits, localhermes.Edit{Key: toolsetsKey, Value: yamlList(toolsets)})
	}
	if !slices.Equal(disabled, l.disabled) {
		edits = append(edits, localhermes.Edit{Key: disabledKey, Value: yamlList(disabled)})
	}
	return edits
}

const (
	notSet = "not set"
	// minKey is the length below which Hermes refuses to start its API server.
	minKey = 16
)

func apiServer(c *localhermes.Config, api APIServer) Need {
	n := Need{Name: API, Found: "on", Wanted: "on", Why: "The API server is turned on, which is how this program talks to Hermes.", Restart: true}
	if api.Answers {
		return n
	}
	switches := []string{"platforms.api_server.enabled", "gateway.platforms.api_server.enabled", "gateway.api_server.enabled"}
	if i := slices.IndexFunc(switches, c.IsOff); i >= 0 {
		n.Found, n.Chosen = "turned off by "+switches[i], true
		n.edits = append(n.edits, localhermes.Edit{Key: switches[i], Value: "true"})
	}
	switch key := c.APIKey(); {
	case len(key) < minKey:
		if key != "" {
			n.Found, n.Chosen = "off, since its key has fewer than 16 characters", true
		} else if c.Variable("API_SERVER_ENABLED") != "" && !localhermes.IsTrue(c.Variable("API_SERVER_ENABLED")) {
			n.Found, n.Chosen = "turned off by API_SERVER_ENABLED", true
		} else if !n.Chosen {
			n.Found = "off"
		}
		n.edits = append(n.edits, localhermes.Edit{Variable: "API_SERVER_ENABLED", Value: "true"},
			localhermes.Edit{Variable: "API_SERVER_KEY", Value: api.NewKey, Secret: true})
		if u, err := url.Parse(api.URL); err == nil && localhermes.Port(u) != c.APIPort() {
			n.edits = append(n.edits, localhermes.Edit{Variable: "API_SERVER_PORT", Value: strconv.Itoa(localhermes.Port(u))})
		}
	case c.Variable("API_SERVER_KEY") == "" && !c.Has("platforms.api_server.extra.key") && !c.Has("gateway.platforms.api_server.extra.key"):
		if !n.Chosen {
			n.Found = "off unless Hermes is 0.20 or later, since older ones do not look for its key where config.yaml has it"
		}
		n.edits = append(n.edits, localhermes.Edit{Variable: "API_SERVER_KEY", Value: key, Secret: true},
			localhermes.Edit{Variable: "API_SERVER_HOST", Value: c.APIHost()}, localhermes.Edit{Variable: "API_SERVER_PORT", Value: strconv.Itoa(c.APIPort())})
	case !n.Chosen && c.Variable("API_SERVER_KEY") == "" && !slices.ContainsFunc(switches, c.IsOn): // a key in the .env is enough
		n.Found, n.edits = "off", []localhermes.Edit{{Key: switches[0], Value: "true"}}
	}
	return n
}

func apiAddress(c *localhermes.Config, host string) Need {
	n := Need{Name: APIAddress, Found: c.APIHost(), Wanted: host, Why: "Other machines can reach the API server at " + host + ".", Restart: true}
	if n.Found != host && n.Found != "0.0.0.0" {
		n.Chosen = c.Variable("API_SERVER_HOST") != "" || n.Found != "127.0.0.1"
		n.edits = []localhermes.Edit{{Variable: "API_SERVER_HOST", Value: host}}
		if c.Variable("API_SERVER_KEY") == "" && c.APIKey() != "" { // Hermes reads the variable only beside a key
			n.edits = []localhermes.Edit{{Key: "platforms.api_server.extra.host", Value: strconv.Quote(host)}}
		}
	}
	return n
}

func approvalMode(c *localhermes.Config) Need {
	n := Need{
		Name: ApprovalMode, Found: cmp.Or(string(c.Mode()), notSet), Wanted: string(localhermes.Manual),
		Why: "A person approves each dangerous command, and no model does it for them.",
	}
	if c.Mode() != localhermes.Manual {
		n.Chosen, n.edits = c.Mode() != localhermes.Unset, []localhermes.Edit{{Key: "approvals.mode", Value: n.Wanted}}
	}
	return n
}

func approvalTimeout(c *localhermes.Config, w Wants) Need {
	const margin, least = time.Minute, 10 * time.Minute
	key, version := "approvals.timeout", cmp.Or(w.Version, "0.19")
	if strings.HasPrefix(version, "0.18.") {
		key = "approvals.gateway_timeout"
	}
	seconds := func(d time.Duration) string { return strconv.Itoa(int(d.Seconds())) }
	found, wanted := c.ApprovalTimeout(version), seconds(max(w.ApprovalTimeout+margin, least))
	n := Need{
		Name: ApprovalTimeout, Found: notSet, Wanted: wanted + " seconds",
		Why: "Hermes waits for an approval for longer than the agent does, so that people have time to answer.",
	}
	if c.Has(key) {
		n.Found = seconds(found) + " seconds"
	}
	if !c.Has(key) || found <= w.ApprovalTimeout {
		n.Chosen, n.edits = c.Has(key), []localhermes.Edit{{Key: key, Value: wanted}}
	}
	return n
}

// MarkdownHint takes the place of Hermes's own hint for API turns, which forbids Markdown.
const MarkdownHint = "Your answers are shown as Markdown."

// markdown is met by any hint that replaces Hermes's own.
func markdown(c *localhermes.Config) Need {
	const key = "platform_hints.api_server"
	n := Need{Name: Markdown, Found: strconv.Quote(c.Text(key + ".replace")), Wanted: strconv.Quote(MarkdownHint), Why: "Answers may use Markdown, which Hermes otherwise forbids."}
	if c.Text(key+".replace") != "" {
		return n
	}
	n.Found, n.edits = notSet, []localhermes.Edit{{Key: key + ".replace", Value: n.Wanted}}
	if addition := c.Text(key); addition != "" { // a bare text is short for append
		n.edits = []localhermes.Edit{{Key: key, Value: "{replace: " + n.Wanted + ", append: " + strconv.Quote(c.Written(key)) + "}"}}
	}
	return n
}
