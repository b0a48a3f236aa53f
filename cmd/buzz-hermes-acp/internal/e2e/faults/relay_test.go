package faults

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// awaitFirstStart waits until relay mode hears every channel. A first start answers nothing that
// is dated in its own second or before.
func (f *faultInjector) awaitFirstStart() {
	check.Eventually(f.env.T, "the subscriptions", func() bool { return f.env.Relay.Subscriptions() > len(f.channels) })
	testenv.AwaitNextSecond(f.env.T)
}

// mentionAndCut sends one mention, and now and then breaks a connection.
func (f *faultInjector) mentionAndCut() {
	f.mention(f.channels[f.intN(len(f.channels))])
	switch f.intN(40) {
	case 0:
		f.env.Relay.CutSockets()
	case 1, 2:
		f.env.Hermes.CutStreams()
	}
}

// awaitSmallBacklog gives the agent a moment to keep up. Otherwise most kills would hit a process that
// is still connecting, and most turns would run after the faults have ended.
func (f *faultInjector) awaitSmallBacklog() {
	for deadline := time.Now().Add(time.Second); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		f.mu.Lock()
		backlog := len(f.mentions) - len(f.runs)
		f.mu.Unlock()
		if backlog <= 2*len(f.channels) {
			return
		}
	}
}

func TestNothingIsLostOrDoubledInRelayMode(t *testing.T) {
	t.Parallel()
	mentions, kills := intVariable("FAULT_MENTIONS", 120), intVariable("FAULT_KILLS", 12)
	eachGeneration(t, func(f *faultInjector) {
		p := f.env.Start("relay")
		f.awaitFirstStart()
		for n := 1; n <= mentions; n++ {
			f.mentionAndCut()
			f.sleepUpTo(120 * time.Millisecond)
			f.awaitSmallBacklog()
			if f.intN(60) == 0 {
				f.env.Relay.FreezeSockets()
			}
			f.restartServers(f.kills)
			if f.kills < n*kills/mentions {
				p.Kill()
				f.kills++
				p = f.env.Start("relay")
			}
		}
		f.stopFaultsAndDrain()
		f.checkOutcomes(kills)
	})
}

// usage holds the resources that must not grow in a long-running process.
type usage struct{ memory, goroutines, descriptors, locks, stateKiB float64 }

// By default this is short, and shows only that the measurements work. FAULT_SOAK_MINUTES makes it a soak test.
func TestNothingPilesUp(t *testing.T) {
	t.Parallel()
	if _, err := testenv.Memory(os.Getpid(), "RssAnon"); err != nil {
		t.Skip("this needs Linux's /proc")
	}
	length := max(time.Duration(intVariable("FAULT_SOAK_MINUTES", 0))*time.Minute, 8*time.Second)
	f := newFaultInjector(t, hermestest.Classic)
	server := f.env.Listen("relay")
	f.awaitFirstStart()
	var samples []usage
	for half := range 2 {
		f.startFaults()
		for end := time.Now().Add(length / 2); time.Now().Before(end); f.sleepUpTo(400 * time.Millisecond) {
			f.mentionAndCut()
			if length > time.Minute && f.intN(600) == 0 {
				f.env.Relay.FreezeSockets() // it takes most of a minute to notice
			}
		}
		f.stopFaultsAndDrain()
		check.Eventually(t, "the watchers of follow-ups to release their locks", func() bool { return f.measure(server).locks <= 1 })
		samples = append(samples, f.measure(server))
		t.Logf("after half %d and %d mentions: %+v", half+1, len(f.mentions), samples[half])
	}
	f.checkOutcomes(0)
	// The listener holds one lock for life. Idle connections come and go, and the state keeps under 3 KiB for each mention until it is pruned.
	early, late := samples[0], samples[1]
	if late.memory > early.memory*1.25+6 || late.goroutines > early.goroutines+40 || late.descriptors > early.descriptors+20 || late.locks > 1 ||
		late.stateKiB > 8192+3*float64(len(f.mentions)) {
		t.Errorf("usage grew from %+v to %+v", early, late)
	}
}

func (f *faultInjector) measure(server *testenv.Server) (u usage) {
	var err error
	u.memory, err = testenv.Memory(server.Cmd.Process.Pid, "RssAnon")
	check.NoError(f.env.T, err)
	metrics := server.Metrics()
	for name, value := range map[string]*float64{"go_goroutines": &u.goroutines, "process_open_fds": &u.descriptors} {
		match := regexp.MustCompile(`(?m)^` + name + ` (\d+)$`).FindStringSubmatch(metrics)
		if match == nil {
			f.env.T.Fatalf("no %s in:\n%s", name, metrics)
		}
		*value, _ = strconv.ParseFloat(match[1], 64)
	}
	check.NoError(f.env.T, filepath.WalkDir(f.env.Vars["BUZZ_HERMES_STATE_DIR"], func(path string, entry fs.DirEntry, _ error) error {
		if info, err := entry.Info(); err == nil && !entry.IsDir() {
			u.stateKiB += float64(info.Size() >> 10)
			if filepath.Base(filepath.Dir(path)) == "locks" {
				u.locks++
			}
		}
		return nil
	}))
	return u
}
