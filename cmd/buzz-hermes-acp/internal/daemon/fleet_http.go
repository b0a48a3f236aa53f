package daemon

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/httpserver"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/buzz/listen"
	"buzz-hermes-acp/runtime/store"
)

var errStarting = errors.New("starting")

// tenants returns the agents as the shared listener sees them.
func (f *fleet) tenants() []httpserver.Tenant {
	var tenants []httpserver.Tenant
	for _, m := range f.snapshot() {
		tenants = append(tenants, httpserver.Tenant{Name: m.name.String(), Tokens: m.config.tokens(), Handler: m.handler, Health: m.health})
	}
	return tenants
}

// health names only the kind of a problem, since anyone may ask. The log has the rest.
func (m member) health() error {
	_, exposed := errors.AsType[*app.ExposedKeyError](m.problem)
	_, misconfigured := errors.AsType[settings.Problems](m.problem)
	state, damaged := errors.AsType[*store.Error](m.problem)
	switch {
	case m.daemon != nil:
		return m.daemon.health()
	case errors.Is(m.problem, errStarting):
		return errStarting
	case misconfigured:
		return errors.New("stopped: its settings are wrong; see the log")
	case exposed:
		return errors.New("stopped: it will not run beside this Hermes; see the log")
	case errors.Is(m.problem, listen.ErrDuplicate):
		return errors.New("stopped: another process has its key")
	case damaged:
		return errors.New("stopped: its state " + state.Problem)
	}
	return errors.New("stopped: see the log")
}

// writeMetrics writes the process's metrics, and each agent's with its name as a label.
func (f *fleet) writeMetrics(w io.Writer) {
	writeProcessMetrics(w)
	var lines []string
	for _, m := range f.snapshot() {
		var page strings.Builder
		if m.daemon == nil {
			page.WriteString("buzz_hermes_agent_up 0\nbuzz_hermes_connected 0\n")
		} else {
			page.WriteString("buzz_hermes_agent_up 1\n")
			m.daemon.writeAgentMetrics(&page)
		}
		for line := range strings.Lines(page.String()) {
			lines = append(lines, withAgentLabel(line, m.name))
		}
	}
	// The format wants all lines of one metric together.
	slices.SortStableFunc(lines, func(a, b string) int {
		return strings.Compare(a[:strings.Index(a, "{")], b[:strings.Index(b, "{")])
	})
	fmt.Fprint(w, strings.Join(lines, ""))
}

// withAgentLabel adds the label to one line of a metric.
func withAgentLabel(line string, agent settings.AgentName) string {
	end := strings.IndexAny(line, "{ ")
	name, rest := line[:end], "}"+line[end:]
	if line[end] == '{' {
		rest = "," + line[end+1:]
	}
	return fmt.Sprintf("%s{agent=%q%s", name, agent, rest)
}
