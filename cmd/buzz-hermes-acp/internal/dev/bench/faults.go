package main

import (
	"fmt"
	"os/exec"
	"regexp"
	"strconv"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
)

const faultTests = "buzz-hermes-acp/cmd/buzz-hermes-acp/internal/e2e/faults"

// faultTally matches the line with which each fault test sums up.
var faultTally = regexp.MustCompile(`(\d+) mentions, (\d+) kills, .*: (\d+) answered, (\d+) told why not`)

// faults runs the fault tests, at the size that FAULT_MENTIONS and FAULT_KILLS give, and adds up their counts.
func faults(b *testenv.Program) {
	out, err := exec.Command("go", "test", "-vet", "off", "-count", "1", "-timeout", "1h", "-v", "-run", "Lost", faultTests).CombinedOutput()
	if err != nil {
		b.Errorf("the fault tests failed: %v\n%s", err, out)
	}
	var mentions, kills, answered, told int
	for _, tally := range faultTally.FindAllStringSubmatch(string(out), -1) {
		for i, sum := range []*int{&mentions, &kills, &answered, &told} {
			*sum += check.Must(strconv.Atoi(tally[i+1]))
		}
	}
	if mentions == 0 {
		b.Fatalf("the fault tests gave no counts")
	}
	share := 100 * float64(answered) / float64(mentions)
	row("Answered in the fault tests, not merely told", fmt.Sprintf("%.1f%%: %d of %d, with %d kills; %d told why not", share, answered, mentions, kills, told),
		"", "", "99.5%", yes(err == nil && share >= 99.5))
}
