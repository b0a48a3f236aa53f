// Package limits tests the binary with the largest inputs that it allows, and with larger ones.
package limits

import (
	"runtime"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestTheLargestInputTakesUnderTwentyTimesItsSize(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("a process's peak memory is read from /proc")
	}
	for _, load := range testenv.Loads() {
		t.Run(load.Name, func(t *testing.T) {
			cost := load.Run(testenv.New(t, testenv.Options{}))
			t.Logf("%.1f times %.1f MiB: %.170s", cost.Ratio(), cost.Input, cost.Reply)
			if cost.Ratio() >= 20 {
				t.Errorf("it took %.0f MiB", cost.Growth)
			}
		})
	}
}
