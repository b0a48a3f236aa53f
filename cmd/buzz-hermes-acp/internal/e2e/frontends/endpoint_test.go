package frontends

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
)

// endpoints gives each endpoint a request that does nothing, and the status that shows it got in.
var endpoints = []struct {
	route, variable, token, body string
	admitted                     int
}{
	{"POST /webhook", "BUZZ_HERMES_WEBHOOK_TOKEN", testenv.WebhookToken, "{}", http.StatusBadRequest},
	{"GET /acp", "BUZZ_HERMES_ACP_TOKEN", testenv.ACPToken, "", http.StatusUpgradeRequired},
	{"POST /mcp", "BUZZ_HERMES_MCP_TOKEN", testenv.MCPToken, `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`, http.StatusOK},
}

func TestAnEndpointIsShutWithoutItsToken(t *testing.T) {
	t.Parallel()
	for _, open := range endpoints {
		t.Run(open.variable, func(t *testing.T) {
			env := onHermes(t, nil)
			env.Vars[open.variable] = open.token
			server := env.Listen("serve")
			for _, d := range endpoints {
				want := http.StatusNotFound
				if d == open {
					want = d.admitted
				} else {
					check.Equal(t, d.route+" with no token", server.Status(d.route, "", d.body, "Authorization", "Bearer "), want)
				}
				check.Equal(t, d.route, server.Status(d.route, open.token, d.body), want)
			}
		})
	}
}

func TestAnEndpointOpensOnlyToItsOwnToken(t *testing.T) {
	env := onHermes(t, nil)
	server := env.Serve()
	for _, d := range endpoints {
		for _, token := range []string{"", testenv.WebhookToken, testenv.ACPToken, testenv.MCPToken, d.token[:len(d.token)-1], d.token + "0", strings.ToUpper(d.token), env.Hermes.Key()} {
			if token != d.token {
				check.Equal(t, d.route+" with "+token, server.Status(d.route, token, d.body), http.StatusUnauthorized)
			}
		}
		check.Equal(t, d.route+" with another scheme", server.Status(d.route, "", d.body, "Authorization", "Basic "+d.token), http.StatusUnauthorized)
		check.Equal(t, d.route+" with the token in the URL", server.Status(d.route+"?token="+d.token, "", d.body), http.StatusUnauthorized)
		check.Equal(t, d.route, server.Status(d.route, "", d.body, "Authorization", "bearer "+d.token), d.admitted)
	}
	check.Lacks(t, server.Log.String(), testenv.WebhookToken, testenv.ACPToken, testenv.MCPToken)
}

func TestAShortOrSharedTokenIsAConfigurationError(t *testing.T) {
	env := onHermes(t, nil)
	env.EnableEndpoints()
	env.Vars["BUZZ_HERMES_LISTEN"], env.Vars["BUZZ_HERMES_WEBHOOK_TOKEN"], env.Vars["BUZZ_HERMES_MCP_TOKEN"] = "127.0.0.1:0", "tiny123", testenv.ACPToken
	for _, command := range []string{"serve", "relay"} {
		out := env.Run("", command)
		check.Equal(t, "exit code", out.Code, 1)
		check.Contains(t, out.Stderr, "BUZZ_HERMES_WEBHOOK_TOKEN", "at least 16", "BUZZ_HERMES_MCP_TOKEN", "same as another")
		check.Lacks(t, out.Stderr, "tiny123", testenv.ACPToken)
	}
}

func TestAForeignOriginIsRefusedEvenWithTheToken(t *testing.T) {
	env := onHermes(t, nil)
	server := env.Serve()
	for _, d := range endpoints {
		for _, origin := range []string{"https://page.example", "null", "http://127.0.0.1:1", "http://" + server.Address + ".page.example"} {
			check.Equal(t, d.route+" from "+origin, server.Status(d.route, d.token, d.body, "Origin", origin), http.StatusForbidden)
		}
		check.Equal(t, d.route+" from its own origin", server.Status(d.route, d.token, d.body, "Origin", "http://"+server.Address), d.admitted)
	}
}

func TestBodiesAreLimitedWhetherOrNotTheirLengthIsDeclared(t *testing.T) {
	env := onHermes(t, nil)
	server := env.Serve()
	for i, limit := range map[int]int{0: 16 << 10, 2: 1 << 20} {
		d := endpoints[i]
		full := strings.Repeat(" ", limit-len(d.body)) + d.body
		check.Equal(t, d.route+" at the limit", server.Status(d.route, d.token, full), d.admitted)
		check.Equal(t, d.route+" over it", server.Status(d.route, d.token, " "+full, "Expect", "100-continue"), http.StatusRequestEntityTooLarge)
		chunked, _ := server.Request(d.route, d.token, io.MultiReader(strings.NewReader(" "+full)))
		check.Equal(t, d.route+" over it, in chunks", chunked, http.StatusRequestEntityTooLarge)
	}
}

func TestConnectionsAreLimitedAndSilentOnesAreDropped(t *testing.T) {
	env := onHermes(t, nil)
	server := env.Serve()
	var silent []net.Conn
	began := time.Now()
	for range 256 {
		conn, err := net.Dial("tcp", server.Address)
		check.NoError(t, err)
		defer conn.Close()
		silent = append(silent, conn)
	}
	check.Equal(t, "status", server.Status("GET /healthz", "", ""), http.StatusOK)
	if waited := time.Since(began); waited < 10*time.Second {
		t.Errorf("one connection too many was served after %s, before any had timed out", waited)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	defer context.AfterFunc(ctx, func() { silent[0].Close() })()
	_, err := io.ReadAll(silent[0])
	check.Equal(t, "the end of a silent connection", err, nil)
}

func TestTheListenerIsOnLoopbackUnlessAHostIsNamed(t *testing.T) {
	env := onHermes(t, nil)
	env.Vars["BUZZ_HERMES_LISTEN"] = "0"
	for _, address := range []string{settings.DefaultListen, env.Serve().Address} {
		check.Equal(t, address+" is loopback", netip.MustParseAddrPort(address).Addr().IsLoopback(), true)
	}
}

func TestAPortThatIsTakenIsReportedByItsSetting(t *testing.T) {
	env := onHermes(t, nil)
	server := env.Serve()
	env.Vars["BUZZ_HERMES_LISTEN"] = server.Address
	out := env.Run("", "serve")
	check.Equal(t, "exit code", out.Code, 1)
	check.Contains(t, out.Stderr, "BUZZ_HERMES_LISTEN", server.Address)
}
