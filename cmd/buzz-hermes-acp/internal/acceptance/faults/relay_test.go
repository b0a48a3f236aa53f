package faults

import (
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// join starts relay, and waits until its first start, which answers nothing old, is over.
func (s *storm) join() *rig.Process {
	p := s.Start("relay")
	s.Eventually("the subscriptions", func() bool { return s.Relay.Subscriptions() > len(s.channels) })
	time.Sleep(1100 * time.Millisecond)
	return p
}

// blow sends one mention, and now and then breaks a connection.
func (s *storm) blow() {
	s.mention(s.channels[s.below(len(s.channels))])
	switch s.below(40) {
	case 0:
		s.Relay.CutSockets()
	case 1, 2:
		s.Hermes.CutStreams()
	}
}

func TestNothingIsLostOrDoubledInRelayMode(t *testing.T) {
	t.Parallel()
	mentions, kills := setting("FAULT_MENTIONS", 120), setting("FAULT_KILLS", 12)
	eachGeneration(t, func(s *storm) {
		p := s.join()
		for n := 1; n <= mentions; n++ {
			s.blow()
			s.pause(120 * time.Millisecond)
			if s.below(60) == 0 {
				s.Relay.FreezeSockets()
			}
			if s.kills < n*kills/mentions {
				p.Kill()
				s.kills++
				p = s.Start("relay")
			}
		}
		s.calm()
		s.judge(kills)
	})
}

// usage is what a process that runs for ever must not pile up.
type usage struct{ memory, goroutines, descriptors, locks, stateKiB float64 }

// The short run of every test run only shows that the measurements work; FAULT_SOAK_MINUTES makes it a soak.
func TestNothingPilesUp(t *testing.T) {
	t.Parallel()
	if _, err := rig.Memory(os.Getpid(), "RssAnon"); err != nil {
		t.Skip("this needs Linux's /proc")
	}
	length := max(time.Duration(setting("FAULT_SOAK_MINUTES", 0))*time.Minute, 8*time.Second)
	s := newStorm(t, hermestest.Classic)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	s.Must(err)
	s.Env["BUZZ_HERMES_LISTEN"] = free.Addr().String()
	free.Close()
	p := s.join()
	var samples []usage
	for half := range 2 {
		s.rage()
		for end := time.Now().Add(length / 2); time.Now().Before(end); s.pause(400 * time.Millisecond) {
			s.blow()
			if length > time.Minute && s.below(600) == 0 {
				s.Relay.FreezeSockets() // it takes most of a minute to notice
			}
		}
		s.calm()
		samples = append(samples, s.measure(p))
		t.Logf("after half %d and %d mentions: %+v", half+1, len(s.mentions), samples[half])
	}
	s.judge(0)
	// Idle connections come and go, and the state keeps under 3 KiB for each mention until it is pruned.
	early, late := samples[0], samples[1]
	if late.memory > early.memory*1.25+6 || late.goroutines > early.goroutines+40 || late.descriptors > early.descriptors+20 || late.locks > 0 ||
		late.stateKiB > 8192+3*float64(len(s.mentions)) {
		t.Errorf("usage grew from %+v to %+v", early, late)
	}
}

func (s *storm) measure(p *rig.Process) (u usage) {
	var err error
	u.memory, err = rig.Memory(p.Cmd.Process.Pid, "RssAnon")
	s.Must(err)
	resp, err := http.Get("http://" + s.Env["BUZZ_HERMES_LISTEN"] + "/metrics")
	s.Must(err)
	defer resp.Body.Close()
	metrics, err := io.ReadAll(resp.Body)
	s.Must(err)
	for name, value := range map[string]*float64{"go_goroutines": &u.goroutines, "process_open_fds": &u.descriptors} {
		match := regexp.MustCompile(`(?m)^` + name + ` (\d+)$`).FindSubmatch(metrics)
		if match == nil {
			s.T.Fatalf("no %s in:\n%s", name, metrics)
		}
		*value, _ = strconv.ParseFloat(string(match[1]), 64)
	}
	s.Must(filepath.WalkDir(s.Env["BUZZ_HERMES_STATE_DIR"], func(path string, entry fs.DirEntry, _ error) error {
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
