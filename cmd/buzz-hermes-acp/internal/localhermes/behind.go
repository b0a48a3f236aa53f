package localhermes

import (
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/proc"
)

// searchTTL is how long the result of a search through all processes is kept. Hermes takes longer to start.
const searchTTL = 2 * time.Second

// runningGateway is a running Hermes whose files can be seen.
type runningGateway struct {
	process proc.Process
	home    home
}

// gatewayBehind returns the gateway of this machine to which the listener passes requests, or nil.
// It has our API key, and the server at the URL reports its process id.
func (f *Finder) gatewayBehind() *runningGateway {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.AskPID == nil || time.Since(f.searchedAt) < searchTTL || f.behind != nil && isGateway(f.behind.process) {
		return f.behind
	}
	f.behind, f.searchedAt = nil, time.Now()
	for _, p := range proc.All() {
		if !isGateway(p) || !p.ShowsFiles() {
			continue
		}
		if h, _ := homeOf(p); h.config("").APIKey() == f.Key && f.AskPID() == int(p) {
			f.behind = &runningGateway{p, h}
			break
		}
	}
	return f.behind
}
