package main

import (
	"fmt"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// peakMemory prints the worst of the largest inputs.
func peakMemory(b *testenv.Program) {
	worst, name := testenv.Cost{Input: 1}, ""
	loads := testenv.Loads()
	for _, load := range loads {
		cost := load.Run(newEnv(b, nil, relaytest.Options{}))
		b.RunCleanups()
		if cost.Ratio() > worst.Ratio() {
			worst, name = cost, load.Name
		}
	}
	row(fmt.Sprintf("Peak memory for the largest allowed input, against its size. The worst of %d: %s", len(loads), name),
		fmt.Sprintf("%.1f MiB", worst.Growth), fmt.Sprintf("%.1f MiB", worst.Input), fmt.Sprintf("%.1f×", worst.Ratio()),
		"under 20×", yes(worst.Ratio() < 20))
}
