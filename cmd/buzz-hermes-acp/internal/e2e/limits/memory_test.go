// Package limits tests the binary with the largest inputs that it allows, and with larger ones.
package limits

import (
	"runtime"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestTheLargestInputTakesUnderTwentyTimesItsSize(t *testing.T) {
	wantProportionalMemory(t, testenv.Loads(), 0)
}

func TestASmallDenseInputTakesOnlyAFixedAmountMore(t *testing.T) {
	// A first turn takes up to 13 MiB. The rest is for the free objects, and for a collector that falls behind.
	wantProportionalMemory(t, testenv.DenseLoads(), 32)
}

// wantProportionalMemory checks that each load takes under 20 times its size, beyond some fixed MiB.
func wantProportionalMemory(t *testing.T, loads []testenv.Load, fixed float64) {
	if runtime.GOOS != "linux" {
		t.Skip("a process's peak memory is read from /proc")
	}
	for _, load := range loads {
		t.Run(load.Name, func(t *testing.T) {
			cost := load.Run(testenv.New(t, testenv.Options{}))
			t.Logf("%.1f MiB for %.2f MiB: %.170s", cost.Growth, cost.Input, cost.Reply)
			if cost.Growth >= fixed+20*cost.Input {
				t.Errorf("it took %.0f MiB", cost.Growth)
			}
		})
	}
}
