package testenv

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

// The tokens that [Env.EnableEndpoints] sets.
const (
	WebhookToken = "webhook-token-0123456789"
	ACPToken     = "acp-token-0123456789"
	MCPToken     = "mcp-token-0123456789"
)

// Server is a running serve or relay command with an HTTP listener.
type Server struct {
	*Process
	Address string
	// Log holds the stderr of this process alone.
	Log *Log
}

// EnableEndpoints gives each HTTP endpoint of later commands its token.
func (env *Env) EnableEndpoints() {
	env.Vars["BUZZ_HERMES_WEBHOOK_TOKEN"], env.Vars["BUZZ_HERMES_ACP_TOKEN"], env.Vars["BUZZ_HERMES_MCP_TOKEN"] = WebhookToken, ACPToken, MCPToken
}

// Listen starts serve or relay on a free port, with the endpoints whose tokens are set.
func (env *Env) Listen(command string) *Server {
	env.T.Helper()
	env.Vars["BUZZ_HERMES_LISTEN"] = cmp.Or(env.Vars["BUZZ_HERMES_LISTEN"], "127.0.0.1:0")
	cmd, log := env.Command(command), &Log{}
	cmd.Stderr = io.MultiWriter(log, env.Log)
	process := env.StartCommand(cmd)
	return &Server{process, log.Await(env.T, `listening address=(\S+)`)[1], log}
}

// Serve starts serve with every endpoint enabled.
func (env *Env) Serve() *Server {
	env.T.Helper()
	env.EnableEndpoints()
	return env.Listen("serve")
}

// Request calls a route such as "POST /mcp" on a new connection. Headers are names and values in turn.
func (s *Server) Request(route, token string, body io.Reader, headers ...string) (status int, answer string) {
	s.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.Address+path, body)
	check.NoError(s.t, err)
	req.Close, req.Header = true, http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	res, err := http.DefaultClient.Do(req)
	check.NoError(s.t, err)
	defer res.Body.Close()
	data, err := io.ReadAll(res.Body)
	check.NoError(s.t, err)
	return res.StatusCode, string(data)
}

// Status is [Server.Request] for a caller that wants only the status code.
func (s *Server) Status(route, token, body string, headers ...string) int {
	s.t.Helper()
	status, _ := s.Request(route, token, strings.NewReader(body), headers...)
	return status
}

// Metrics returns the whole page of metrics.
func (s *Server) Metrics() string {
	s.t.Helper()
	_, page := s.Request("GET /metrics", "", nil)
	return page
}

// Metric returns the value of the metric buzz_hermes_NAME, or "" if there is none.
func (s *Server) Metric(name string) string {
	s.t.Helper()
	_, rest, _ := strings.Cut(s.Metrics(), "buzz_hermes_"+name+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

// Webhook reports an event as a workflow does, and checks that the request is accepted.
func (s *Server) Webhook(channel nostr.ChannelID, event nostr.ID) {
	s.t.Helper()
	body := fmt.Sprintf(`{"channel":%q,"event":%q}`, channel, event)
	check.Equal(s.t, "the webhook's status", s.Status("POST /webhook", WebhookToken, body), http.StatusAccepted)
}
