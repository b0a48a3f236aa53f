package settings

import (
	"io/fs"
	"os"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/nostr"
)

// rosterLife is how long an agent that was added or removed may go unnoticed by the others.
const rosterLife = time.Second

// Roster knows the keys of an installation's agents, and follows changes to their files. It is safe for concurrent use.
type Roster struct {
	Installation Installation

	mu      sync.Mutex
	checked time.Time
	agents  map[AgentName]savedAgent
}

// savedAgent is who one agent's settings say it is.
type savedAgent struct {
	key, owner nostr.PubKey
	relay      string
	files      map[string]fs.FileInfo // what those were read from
}

// SiblingsOf returns a function that gives the keys of the other agents that have the owner and the relay of b.
// It is nil for an agent with no key or no owner.
func (r *Roster) SiblingsOf(b Buzz) func() []nostr.PubKey {
	if b.Key == nil || b.Owner == "" {
		return nil
	}
	return func() []nostr.PubKey { return r.siblings(&b) }
}

func (r *Roster) siblings(b *Buzz) []nostr.PubKey {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.checked) > rosterLife {
		r.refresh()
	}
	var keys []nostr.PubKey
	for _, agent := range r.agents {
		if agent.owner == b.Owner && agent.relay == b.RelayURL && agent.key != b.Key.Public() && agent.key != b.Owner {
			keys = append(keys, agent.key)
		}
	}
	return keys
}

// refresh reads the agents whose files have changed. The caller holds r.mu.
func (r *Roster) refresh() {
	known, names := r.agents, r.Installation.Named()
	r.agents, r.checked = map[AgentName]savedAgent{}, time.Now()
	if len(names) == 0 {
		return
	}
	for _, name := range append(names, DefaultAgent) {
		agent, ok := known[name]
		if !ok || agent.changed() {
			agent, ok = r.read(name)
		}
		if ok {
			r.agents[name] = agent
		}
	}
}

// read reports false for an agent with no saved key.
func (r *Roster) read(name AgentName) (savedAgent, bool) {
	file := r.Installation.File(name)
	info, statErr := os.Stat(file) // before it is read, so that a change in between is found next time
	s, err := r.Installation.Load(name, false)
	if err != nil || statErr != nil || s.SavedKey() == nil {
		return savedAgent{}, false
	}
	// This process's environment does not say who another agent is.
	s.Env = Values{}
	b, _ := s.Buzz(false) // a mistake in any other setting does not change that either
	agent := savedAgent{key: s.SavedKey().Public(), owner: b.Owner, relay: b.RelayURL, files: map[string]fs.FileInfo{file: info}}
	if info, err := os.Stat(b.File); err == nil {
		agent.files[b.File] = info
	}
	return agent, true
}

func (a savedAgent) changed() bool {
	for file, then := range a.files {
		now, err := os.Stat(file)
		if err != nil || !os.SameFile(now, then) || !now.ModTime().Equal(then.ModTime()) || now.Size() != then.Size() {
			return true
		}
	}
	return false
}
