package app

import (
	"context"
	"sync"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/hermes"
)

// contextLife is how long the size of a local model's context is kept, since finding it may read megabytes.
const contextLife = time.Minute

// Hermes returns a client of the configured Hermes.
func (a *App) Hermes() *hermes.Backend {
	config := &hermesConfig{find: a.LocalHermes, givenLength: a.Core.HermesContext}
	config.backend = hermes.New(hermes.Options{
		URL: a.Core.HermesURL, Key: a.Core.HermesKey, HTTP: a.HTTP, Keepalive: a.Core.Keepalive, Log: a.Log,
		ApprovalTimeout: config.approvalTimeout, DefaultModel: config.defaultModel, ContextLength: config.contextLength,
		OwnProfile: a.Source.Agent != settings.DefaultAgent,
	})
	return config.backend
}

// LocalHermes returns what can be seen of the backend on this machine.
func (a *App) LocalHermes() localhermes.Hermes {
	if a.Core.Provider != nil {
		return localhermes.Hermes{Place: localhermes.Elsewhere}
	}
	return a.finder.Find()
}

func (a *App) hermesPID() int {
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	pid, _ := a.Hermes().Inspect().PID(ctx) // 0 is no process
	return pid
}

// hermesConfig reads from a local Hermes's files what its API does not tell. For any other Hermes it returns zero values.
type hermesConfig struct {
	find        func() localhermes.Hermes
	backend     *hermes.Backend
	givenLength int // the size of the context, if a setting has it

	mu     sync.Mutex
	length int // the size of the context that the files had at readAt
	readAt time.Time
}

func (c *hermesConfig) defaultModel() string {
	if config := c.find().Config(); config != nil {
		return config.DefaultModel()
	}
	return ""
}

func (c *hermesConfig) approvalTimeout() time.Duration {
	config := c.find().Config()
	if config == nil {
		return 0
	}
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	server, _ := c.backend.Inspect().Describe(ctx) // without a version the shortest timeout applies
	return config.ApprovalTimeout(server.Version)
}

func (c *hermesConfig) contextLength() int {
	if c.givenLength > 0 {
		return c.givenLength
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.readAt) >= contextLife {
		c.length, c.readAt = 0, time.Now()
		if config := c.find().Config(); config != nil {
			c.length = config.ContextLength()
		}
	}
	return c.length
}
