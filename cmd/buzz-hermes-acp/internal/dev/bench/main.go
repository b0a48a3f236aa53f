// Command bench measures the real binary beside its peers, in one run. It needs Linux, and the
// programs that `make bench` installs. docs/performance.md explains each figure.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

var (
	pacedMentions = flag.Int("paced", 20, "the number of mentions that the part relay sends with the rate limits on")
	onlyJobs      = flag.String("job", "", "run only the jobs of the parts scale and features whose name has this text")
	sizeFactor    = flag.Int("larger", 1, "multiply the sizes of those jobs by this")
)

// The headings of the two kinds of table.
const (
	targetTable = "| Figure | Ours | Peer or floor | Ratio | Target | Met |\n|---|---|---|---|---|---|"
	growthTable = "| Job | Sizes | Time | Processor time | Its growth | Peak memory |\n|---|---|---|---|---|---|"
)

// part prints some rows of a table. A measurement that cannot be made ends the program.
type part struct {
	name, table string
	run         func(*testenv.Program)
}

var parts = []part{
	{"peer", targetTable, againstPeer},
	{"turn", targetTable, addedTime},
	{"calls", targetTable, callsOfAMention},
	{"correction", targetTable, corrections},
	{"prefix", targetTable, repeatedStart},
	{"stream", targetTable, streaming},
	{"relay", targetTable, relayLoad},
	{"burst", targetTable, burst},
	{"plugin", targetTable, againstPlugin},
	{"harness", targetTable, underHarness},
	{"faults", targetTable, faults},
	{"agents", targetTable, manyAgents},
	{"status", targetTable, liveStatus},
	{"activity", targetTable, activity},
	{"followups", targetTable, followUps},
	{"memory", targetTable, peakMemory},
	{"files", targetTable, largestFile},
	{"project", targetTable, project},
	{"scale", growthTable, scale},
	{"features", growthTable, features},
}

func main() {
	flag.Parse()
	var names []string
	for _, p := range parts {
		names = append(names, p.name)
	}
	for _, arg := range flag.Args() {
		if !slices.Contains(names, arg) {
			fmt.Fprintf(os.Stderr, "There is no part %q. Give any flags first, and then some of: %s\n", arg, strings.Join(names, " "))
			os.Exit(2)
		}
	}
	testenv.Main(&testenv.Program{Body: runParts})
}

func runParts(b *testenv.Program) {
	fmt.Printf("%s/%s, %d cores, %s. Times are medians.\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	if flag.NArg() > 0 && !slices.Contains(flag.Args(), "peer") { // which does this once it has measured the difference
		reload(testenv.New(b, testenv.Options{}).Bin)
	}
	table := ""
	for _, p := range parts {
		if flag.NArg() > 0 && !slices.Contains(flag.Args(), p.name) {
			continue
		}
		if p.table != table {
			table = p.table
			fmt.Println("\n" + table)
		}
		p.run(b)
		b.RunCleanups()
	}
}

func mustSucceed(err error) {
	if err != nil {
		panic(err)
	}
}

// newEnv returns an environment whose Hermes keeps no record of its requests, since that would slow it down.
func newEnv(b *testenv.Program, script hermestest.Script, relay relaytest.Options) *testenv.Env {
	return testenv.New(b, testenv.Options{Hermes: hermestest.Options{Script: script, Unrecorded: true}, Relay: relay})
}

func row(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func notMeasured(figure, why string) { row(figure, "not measured: "+why, "", "", "", "") }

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
