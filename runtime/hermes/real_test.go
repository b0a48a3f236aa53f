//go:build e2e

package hermes

import (
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestRealHermesConforms(t *testing.T) {
	bin := os.Getenv("HERMES_BIN")
	if bin == "" {
		t.Fatal("set HERMES_BIN to a hermes executable")
	}
	scripts := &sync.Map{}
	hermes, err := hermestest.StartReal(t.Context(), hermestest.RealOptions{
		Bin: bin, Dir: t.TempDir(), Script: dispatch(scripts), ApprovalTimeout: 4 * time.Second, MaxRounds: maxRounds})
	if err != nil {
		t.Fatal(err)
	}
	defer hermes.Close()
	on := target{
		url: hermes.URL(), key: hermes.Key(), transport: &http.Transport{}, scripts: scripts, restart: hermes.Restart,
		terminate: hermes.Terminate, startAgain: hermes.StartAgain,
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
	server, err := New(Options{URL: on.url, Key: on.key}).Inspect().Describe(t.Context())
	check.NoError(t, err)
	on.interruptsAtShutdown = server.Steering // both came with 0.20
	conform(t, on)
}
