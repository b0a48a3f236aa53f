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

// lifelongLocks are those of the listener, and of the review of askers' rights.
const lifelongLocks = 2

// usage holds the resources that must not grow in a long-running process.
type usage struct{ memory, goroutines, descriptors, locks, stateKiB float64 }

// By default this is short, and shows only that the measurements work. FAULT_SOAK_MINUTES makes it a soak test.
func TestNothingPilesUp(t *testing.T) {
	t.Parallel()
	if _, err := testenv.Memory(os.Getpid(), "RssAnon"); err != nil {
		t.Skip("this needs Linux's /proc")
	}
	length := max(time.Duration(intVariable("FAULT_SOAK_MINUTES", 0))*time.Minute, 8*time.Second)
	s := newScenario(t, hermestest.Classic)
	s.faults.spareSubscriptions = true
	server := s.env.Listen("relay")
	server.Log.Await(t, "INF connected")
	var samples []usage
	for half := range 2 {
		s.faults.start()
		for end := time.Now().Add(length / 2); time.Now().Before(end) || s.needsMentions(len(taskCycle)); s.random.sleepUpTo(400 * time.Millisecond) {
			s.mentionAndCut()
			s.awaitBacklog(maxBacklog, drainTimeout)
			if length > time.Minute && s.random.oneIn(600) {
				s.env.Relay.FreezeSockets() // it takes most of a minute to notice
			}
		}
		s.stopFaultsAndDrain()
		check.Eventually(t, "the watchers of follow-ups to release their locks", func() bool { return s.measure(server).locks <= lifelongLocks })
		samples = append(samples, s.measure(server))
		t.Logf("after half %d and %d mentions: %+v", half+1, s.people.count(), samples[half])
	}
	s.checkOutcomes(0)
	s.checkActivity()
	// Idle connections come and go, each with two goroutines, and in a short run their pools are still filling.
	// The state keeps under 3 KiB for each mention until it is pruned.
	early, late, connections := samples[0], samples[1], 20.0
	if length < time.Minute {
		connections = 60
	}
	if late.memory > early.memory*1.25+6 || late.goroutines > early.goroutines+2*connections || late.descriptors > early.descriptors+connections ||
		late.stateKiB > 8192+3*float64(s.people.count()) {
		t.Errorf("usage grew from %+v to %+v", early, late)
	}
}

func (s *scenario) measure(server *testenv.Server) (u usage) {
	var err error
	u.memory, err = testenv.Memory(server.Cmd.Process.Pid, "RssAnon")
	check.NoError(s.env.T, err)
	metrics := server.Metrics()
	for name, value := range map[string]*float64{"go_goroutines": &u.goroutines, "process_open_fds": &u.descriptors} {
		match := regexp.MustCompile(`(?m)^` + name + ` (\d+)$`).FindStringSubmatch(metrics)
		if match == nil {
			s.env.T.Fatalf("no %s in:\n%s", name, metrics)
		}
		*value, _ = strconv.ParseFloat(match[1], 64)
	}
	check.NoError(s.env.T, filepath.WalkDir(s.env.Vars["BUZZ_HERMES_STATE_DIR"], func(path string, entry fs.DirEntry, _ error) error {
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
