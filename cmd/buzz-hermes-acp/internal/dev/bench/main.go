// Command bench measures the real binary beside its peers, in one run. It needs Linux, and the
// programs that `make bench` installs. docs/performance.md explains each figure.
package main

import (
	"flag"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// bench is one run. A measurement that cannot be made ends it, through must.
type bench struct {
	*testenv.Program
	paced int
}

func main() {
	paced := flag.Int("paced", 150, "the number of mentions to send with the relay's rate limits on")
	flag.Parse()
	testenv.Main(&testenv.Program{Body: func(p *testenv.Program) { (&bench{p, *paced}).run() }})
}

func (b *bench) run() {
	fmt.Printf("%s/%s, %d cores, %s. Times are medians.\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	lastHeading := ""
	targets := "\n| Figure | Ours | Peer or floor | Ratio | Target | Met |\n|---|---|---|---|---|---|"
	for _, part := range []struct {
		name, heading string
		run           func()
	}{
		{"peer", targets, b.againstPeer},
		{"turn", targets, b.addedTime},
		{"correction", targets, b.corrections},
		{"prefix", targets, b.repeatedStart},
		{"stream", targets, b.streaming},
		{"relay", targets, b.relayLoad},
		{"burst", targets, b.burst},
		{"plugin", targets, b.againstPlugin},
		{"faults", targets, b.faults},
		{"agents", targets, b.manyAgents},
		{"status", targets, b.liveStatus},
		{"activity", targets, b.activity},
		{"followups", targets, b.followUps},
		{"memory", targets, b.peakMemory},
		{"files", targets, b.largestFile},
		{"project", targets, b.project},
		{"scale", "\n| Job | Sizes | Time | Growth for 10 times the size | Peak memory |\n|---|---|---|---|---|", b.scale},
		{"history", "\n| Command | Turns in the record | Time | Peak memory |\n|---|---|---|---|", b.history},
	} {
		if flag.NArg() > 0 && !slices.Contains(flag.Args(), part.name) {
			continue
		}
		if part.heading != lastHeading {
			lastHeading = part.heading
			fmt.Println(part.heading)
		}
		part.run()
		b.RunCleanups()
	}
}

func mustSucceed(err error) {
	if err != nil {
		panic(err)
	}
}

// newEnv returns an environment whose Hermes keeps no record of its requests, since that would slow it down.
func (b *bench) newEnv(script hermestest.Script, relay relaytest.Options) *testenv.Env {
	return testenv.New(b, testenv.Options{Hermes: hermestest.Options{Script: script, Unrecorded: true}, Relay: relay})
}

func row(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func yes(met bool) string {
	if met {
		return "yes"
	}
	return "**no**"
}

// compare prints a figure of which less is better. A target of zero is none.
func compare(figure, unit string, ours, peer, target float64) {
	goal, met := "", ""
	if target > 0 {
		goal, met = fmt.Sprintf("%g×", target), yes(peer/ours >= target)
	}
	row(figure, fmt.Sprintf("%.1f %s", ours, unit), fmt.Sprintf("%.1f %s", peer, unit), fmt.Sprintf("%.1f×", peer/ours), goal, met)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

func timed(fn func()) float64 {
	start := time.Now()
	fn()
	return millis(time.Since(start))
}
