package app

import (
	"sync"
	"time"
)

// contextLife is how long the size of a local model's context is kept, since finding it may read megabytes.
const contextLife = time.Minute

// contextLength returns a [hermes.Options.ContextLength]: the setting, or else what a local Hermes's files say.
func (a *App) contextLength() func() int {
	var mu sync.Mutex
	var length int
	var readAt time.Time
	return func() int {
		if a.Core.HermesContext > 0 {
			return a.Core.HermesContext
		}
		mu.Lock()
		defer mu.Unlock()
		if time.Since(readAt) >= contextLife {
			length, readAt = 0, time.Now()
			if config := a.LocalHermes().Config(); config != nil {
				length = config.ContextLength()
			}
		}
		return length
	}
}
