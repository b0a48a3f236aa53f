package tools

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// startTimeout leaves a launcher such as npx time to fetch its package, and is all that a server
// which hangs can cost the first turn.
const startTimeout = 30 * time.Second

// Server is an MCP server that speaks on the stdio of a command.
type Server struct {
	Name, Command string
	Args          []string
	Env           []string // NAME=value, added to the little that a server inherits
	Dir           string
}

// Clients are the MCP servers of one session. They are safe for concurrent use.
type Clients struct {
	servers      []Server
	log          *slog.Logger
	startTimeout time.Duration

	lifetime context.Context // ends with Close
	end      context.CancelFunc
	once     sync.Once
	running  sync.WaitGroup
	ready    chan struct{} // closed once tools and failures are set
	tools    []*Tool
	// failures holds the start-up error until somebody has been given it.
	failures chan error
}

// NewClients starts nothing. The servers' stderr goes to log, at debug level.
func NewClients(servers []Server, log *slog.Logger) *Clients {
	lifetime, end := context.WithCancel(context.Background())
	return &Clients{
		servers: servers, log: log, startTimeout: startTimeout,
		lifetime: lifetime, end: end, ready: make(chan struct{}), failures: make(chan error, 1),
	}
}

// Tools returns the servers' tools, named mcp__<server>__<tool>. The first call starts the
// servers, side by side, and they go on starting if its ctx ends. Those that fail are not tried
// again; the first call to get a result also gets an error that names them.
func (c *Clients) Tools(ctx context.Context) ([]*Tool, error) {
	c.once.Do(func() { c.running.Go(c.start) })
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-c.lifetime.Done():
	case <-c.ready:
	}
	if c.lifetime.Err() != nil {
		return nil, errors.New("the MCP servers have been shut down")
	}
	return c.tools, <-c.failures
}

func (c *Clients) start() {
	offered, failures := make([][]*Tool, len(c.servers)), make([]error, len(c.servers))
	var starting sync.WaitGroup
	for i, server := range c.servers {
		starting.Go(func() {
			child := newChild(c.lifetime, server, c.log)
			offered[i], failures[i] = child.start(c.startTimeout)
			if failures[i] != nil {
				failures[i] = fmt.Errorf("the MCP server %q did not start: %w", server.Name, failures[i])
				return
			}
			c.running.Go(func() {
				<-c.lifetime.Done()
				child.stop()
			})
		})
	}
	starting.Wait()
	taken := map[string]bool{}
	for i, server := range c.servers {
		for _, t := range offered[i] {
			t.name = uniqueName("mcp__"+server.Name+"__"+t.name, taken)
			c.tools = append(c.tools, t)
		}
	}
	c.failures <- errors.Join(failures...)
	close(c.failures)
	close(c.ready)
}

func uniqueName(wanted string, taken map[string]bool) string {
	base := SafeName(wanted)
	name := base
	for n := 2; taken[name]; n++ {
		suffix := fmt.Sprint("_", n)
		name = base[:min(len(base), maxName-len(suffix))] + suffix
	}
	taken[name] = true
	return name
}

// Close fails the calls in progress, and returns once the servers have exited or been killed.
// It may be called twice.
func (c *Clients) Close() {
	c.end()
	c.once.Do(func() {})
	c.running.Wait()
}
