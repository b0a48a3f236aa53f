//go:build e2e

package hermes

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestRealHermesConforms(t *testing.T) {
	bin := os.Getenv("HERMES_BIN")
	if bin == "" {
		t.Fatal("set HERMES_BIN to a hermes executable")
	}
	scripts := &sync.Map{}
	hermes, err := hermestest.StartReal(t.Context(), hermestest.RealOptions{
		Bin: bin, Dir: t.TempDir(), Script: dispatch(scripts), ApprovalTimeout: 4 * time.Second})
	if err != nil {
		t.Fatal(err)
	}
	defer hermes.Close()
	on := target{
		url: hermes.URL(), key: hermes.Key(), transport: &http.Transport{}, runs: true, scripts: scripts, restart: hermes.Restart,
		dangerousCommand: func(t *testing.T, name string) (string, func() bool) {
			dir := filepath.Join(hermes.WorkDir(), name)
			if err := os.Mkdir(dir, 0o700); err != nil {
				t.Fatal(err)
			}
			return "rm -rf ./" + name, func() bool {
				_, err := os.Stat(dir)
				return os.IsNotExist(err)
			}
		},
	}
	t.Run("runs", func(t *testing.T) { conform(t, on) })
	on.transport, on.runs = withoutRuns(on.transport), false
	t.Run("chat completions", func(t *testing.T) { conform(t, on) })
}

// withoutRuns makes a server seem to have no runs.
func withoutRuns(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(req *http.Request) (*http.Response, error) {
		res, err := next.RoundTrip(req)
		if err != nil || !strings.HasSuffix(req.URL.Path, "/capabilities") {
			return res, err
		}
		defer res.Body.Close()
		body, err := io.ReadAll(res.Body)
		res.Body = io.NopCloser(strings.NewReader(strings.ReplaceAll(string(body), `"run_`, `"not_`)))
		return res, err
	})
}
