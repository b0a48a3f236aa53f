package fronts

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
)

// doors gives each door a request that does nothing, and the status that shows it got in.
var doors = []struct {
	route, variable, token, body string
	inside                       int
}{
	{"POST /webhook", "BUZZ_HERMES_WEBHOOK_TOKEN", webhookToken, "{}", http.StatusBadRequest},
	{"GET /acp", "BUZZ_HERMES_ACP_TOKEN", acpToken, "", http.StatusUpgradeRequired},
	{"POST /mcp", "BUZZ_HERMES_MCP_TOKEN", mcpToken, `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`, http.StatusOK},
}

func TestADoorIsShutWithoutItsToken(t *testing.T) {
	t.Parallel()
	for _, open := range doors {
		t.Run(open.variable, func(t *testing.T) {
			s := onHermes(t, nil)
			s.Env[open.variable] = open.token
			v := s.listen("serve")
			for _, d := range doors {
				want := http.StatusNotFound
				if d == open {
					want = d.inside
				} else {
					s.is(d.route+" with no token", v.status(d.route, "", d.body, "Authorization", "Bearer "), want)
				}
				s.is(d.route, v.status(d.route, open.token, d.body), want)
			}
		})
	}
}

func TestADoorOpensOnlyToItsOwnToken(t *testing.T) {
	v := onHermes(t, nil).serve()
	for _, d := range doors {
		for _, token := range []string{"", webhookToken, acpToken, mcpToken, d.token[:len(d.token)-1], d.token + "0", strings.ToUpper(d.token), v.Hermes.Key()} {
			if token != d.token {
				v.is(d.route+" with "+token, v.status(d.route, token, d.body), http.StatusUnauthorized)
			}
		}
		v.is(d.route+" with another scheme", v.status(d.route, "", d.body, "Authorization", "Basic "+d.token), http.StatusUnauthorized)
		v.is(d.route+" with the token in the URL", v.status(d.route+"?token="+d.token, "", d.body), http.StatusUnauthorized)
		v.is(d.route, v.status(d.route, "", d.body, "Authorization", "bearer "+d.token), d.inside)
	}
	v.lacks("the log", v.log.String(), webhookToken, acpToken, mcpToken)
}

func TestAShortOrSharedTokenIsAConfigurationError(t *testing.T) {
	s := onHermes(t, nil)
	s.openAllDoors()
	s.Env["BUZZ_HERMES_LISTEN"], s.Env["BUZZ_HERMES_WEBHOOK_TOKEN"], s.Env["BUZZ_HERMES_MCP_TOKEN"] = "127.0.0.1:0", "tiny123", acpToken
	for _, command := range []string{"serve", "relay"} {
		out := s.Run("", command)
		s.is("exit code", out.Code, 1)
		s.has("stderr", out.Stderr, "BUZZ_HERMES_WEBHOOK_TOKEN", "at least 16", "BUZZ_HERMES_MCP_TOKEN", "same as another")
		s.lacks("stderr", out.Stderr, "tiny123", acpToken)
	}
}

func TestAForeignOriginIsRefusedEvenWithTheToken(t *testing.T) {
	v := onHermes(t, nil).serve()
	for _, d := range doors {
		for _, origin := range []string{"https://page.example", "null", "http://127.0.0.1:1", "http://" + v.address + ".page.example"} {
			v.is(d.route+" from "+origin, v.status(d.route, d.token, d.body, "Origin", origin), http.StatusForbidden)
		}
		v.is(d.route+" from its own origin", v.status(d.route, d.token, d.body, "Origin", "http://"+v.address), d.inside)
	}
}

func TestBodiesAreLimitedWhetherOrNotTheirLengthIsDeclared(t *testing.T) {
	v := onHermes(t, nil).serve()
	for i, limit := range map[int]int{0: 16 << 10, 2: 1 << 20} {
		d := doors[i]
		full := strings.Repeat(" ", limit-len(d.body)) + d.body
		v.is(d.route+" at the limit", v.status(d.route, d.token, full), d.inside)
		v.is(d.route+" over it", v.status(d.route, d.token, " "+full, "Expect", "100-continue"), http.StatusRequestEntityTooLarge)
		chunked, _ := v.request(d.route, d.token, io.MultiReader(strings.NewReader(" "+full)))
		v.is(d.route+" over it, in chunks", chunked, http.StatusRequestEntityTooLarge)
	}
}

func TestConnectionsAreLimitedAndSilentOnesAreDropped(t *testing.T) {
	v := onHermes(t, nil).serve()
	var silent []net.Conn
	began := time.Now()
	for range 256 {
		conn, err := net.Dial("tcp", v.address)
		v.Must(err)
		defer conn.Close()
		silent = append(silent, conn)
	}
	v.is("status", v.status("GET /healthz", "", ""), http.StatusOK)
	if waited := time.Since(began); waited < 10*time.Second {
		t.Errorf("one connection too many was served after %s, before any had timed out", waited)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	defer context.AfterFunc(ctx, func() { silent[0].Close() })()
	_, err := io.ReadAll(silent[0])
	v.is("the end of a silent connection", err, nil)
}

func TestTheListenerIsOnLoopbackUnlessAHostIsNamed(t *testing.T) {
	s := onHermes(t, nil)
	s.Env["BUZZ_HERMES_LISTEN"] = "0"
	for _, address := range []string{settings.DefaultListen, s.serve().address} {
		s.is(address+" is loopback", netip.MustParseAddrPort(address).Addr().IsLoopback(), true)
	}
}

func TestAPortThatIsTakenIsReportedByItsSetting(t *testing.T) {
	v := onHermes(t, nil).serve()
	v.Env["BUZZ_HERMES_LISTEN"] = v.address
	out := v.Run("", "serve")
	v.is("exit code", out.Code, 1)
	v.has("stderr", out.Stderr, "BUZZ_HERMES_LISTEN", v.address)
}
