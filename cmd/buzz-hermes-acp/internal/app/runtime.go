package app

import (
	"context"
	"path/filepath"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/provider"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/textutil"
	"buzz-hermes-acp/skills"
	"buzz-hermes-acp/tools"
)

// SessionStatePrefix begins the name of each state directory of editors and terminals.
const SessionStatePrefix = "sessions-"

// store returns one subdirectory of the state.
func (a *App) store(name string) *store.Store {
	db := store.New(filepath.Join(a.Core.StateDir, name))
	if a.parent != nil {
		db.CachePages = sharedCachePages
	}
	a.OnClose(db.Close)
	return db
}

// runtime returns a runtime on the configured backend. CanReport says that its front end can deliver follow-ups.
func (a *App) runtime(db *store.Store, canReport bool) *runtime.Runtime {
	library := skills.Open(a.Core.SkillsDir)
	opts := runtime.Options{Store: db, Skills: library, Choice: a.Core.Choice, Keepalive: a.Core.Keepalive, Secrets: a.Secrets, Log: a.Log}
	opts.Exchange, opts.Tally = newExchange(a.FileStore(), a.Core, a.Secrets, db), &a.Tally
	if a.Core.Provider == nil {
		backend := a.Hermes()
		opts.Backend, opts.Meter, opts.Safeguard = backend, backend, approvalGuard{a.finder}
		if canReport {
			opts.FollowUps, opts.Processes = backend.FollowUps(), processTable(a.Core.Files, a.HTTP, a.LocalHermes)
		}
	} else {
		opts.Backend = provider.New(provider.Options{
			Config: *a.Core.Provider, Instruction: a.Core.Instruction, Title: settings.Program, MaxRounds: a.Core.MaxRounds, Timeout: a.Core.Timeout,
			Keepalive: a.Core.Keepalive, HTTP: a.HTTP, Store: db, Tools: tools.Skills(library), Mask: a.Secrets.Mask, Log: a.Log,
		})
	}
	rt := runtime.New(opts)
	a.OnClose(rt.Close)
	return rt
}

// SessionRuntime returns the runtime of editors and terminals. Each Hermes has its own list of sessions,
// since their memory is on that server; a provider's is in the store, and can move between providers.
func (a *App) SessionRuntime() *runtime.Runtime { return a.runtime(a.SessionStore(), true) }

// SessionStore returns the state of [App.SessionRuntime].
func (a *App) SessionStore() *store.Store {
	if a.Core.Provider != nil {
		return a.store(SessionStatePrefix + "provider")
	}
	return a.store(SessionStatePrefix + textutil.Digest(a.Core.HermesURL)[:24])
}

// Toolbox offers a list of tools to the runtime.
func Toolbox(list func(context.Context) ([]*tools.Tool, error)) runtime.Toolbox {
	return func(ctx context.Context) ([]runtime.Tool, error) {
		found, err := list(ctx)
		offered := make([]runtime.Tool, len(found))
		for i, tool := range found {
			offered[i] = tool
		}
		return offered, err
	}
}
