// Package app builds the parts that commands share from the settings: the log, the backend, the
// runtime, the Buzz agent and the options of the ACP server.
package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/lmittmann/tint"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/provider"
	"buzz-hermes-acp/runtime/record"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/secret"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/textutil"
	"buzz-hermes-acp/runtime/transport"
	"buzz-hermes-acp/skills"
	"buzz-hermes-acp/tools"
)

// NoLog is the log level of a command whose own output says all that went wrong.
const NoLog = slog.LevelError + 1

// App holds the settings and the resources of one process, or of one agent in it. The fields after Source are set by
// [App.Configure].
type App struct {
	Version string
	EnvFile string // from --env-file; "" is the default file
	// AgentFlag is the text of --agent, or nil without that flag.
	AgentFlag *string
	// Stderr, if set, takes the log in place of the process's stderr.
	Stderr io.Writer
	parent *App // nil unless the process runs several agents
	Source settings.Source

	Core     settings.Core
	Secrets  secret.Set
	changing *secret.Changing // the part of Secrets that is renewed while the process runs
	Log      *slog.Logger
	http     *http.Client
	finder   *localhermes.Finder
	roster   *settings.Roster
	owners   *relay.Owners
	wire     io.Writer // nil without BUZZ_HERMES_LOG_FILE

	// Tally counts the turns and approvals of all of the App's runtimes.
	Tally record.Tally

	mu      sync.Mutex
	closers []func()
}

// UsageError is a mistake in a command's arguments or input.
type UsageError struct{ error }

// Usagef formats a [UsageError].
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// Load reads the environment and the settings file.
func (a *App) Load() error {
	name, err := a.AgentName()
	if err != nil {
		return err
	}
	a.Source, err = a.Installation().Load(name, false)
	return err
}

// Start loads the settings and sets up logging, by default at level. The checks read a command's
// other settings, so that one error lists every problem.
func (a *App) Start(level slog.Level, checks ...func() error) error {
	if err := a.Load(); err != nil {
		return err
	}
	problems := []error{a.Configure(level)}
	for _, check := range checks {
		problems = append(problems, check())
	}
	return errors.Join(problems...)
}

// Configure applies the core settings and sets up logging. The App can be used even if it returns
// problems, so that doctor and init can report them.
func (a *App) Configure(level slog.Level) error {
	var problems error
	a.Core, problems = a.Source.Core()
	a.http = transport.NewClient(a.Core.AllowPlainText)
	a.share()
	a.finder = &localhermes.Finder{URL: a.Core.HermesURL, Key: a.Core.HermesKey, Env: a.Source.Env, AskPID: a.hermesPID}
	if a.Core.LogLevel != nil {
		level = *a.Core.LogLevel
	}
	color := terminal.IsTerminal(os.Stderr) && os.Getenv("NO_COLOR") == ""
	handler := tint.NewTextHandler(a.Secrets.Writer(cmp.Or(a.Stderr, io.Writer(os.Stderr))), &tint.Options{Level: level, NoColor: !color, TimeFormat: time.DateTime})
	if a.Core.LogFile != "" {
		file, err := os.OpenFile(a.Core.LogFile, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
		if err != nil {
			problems = errors.Join(problems, settings.Problems{string(settings.LogFile) + ": " + err.Error()})
		} else {
			a.onClose(func() { file.Close() })
			a.wire = a.Secrets.Writer(file)
			handler = slog.NewMultiHandler(handler, slog.NewTextHandler(a.wire, &slog.HandlerOptions{Level: slog.LevelDebug}))
		}
	}
	a.Log = slog.New(handler)
	if a.parent == nil {
		slog.SetLogLoggerLevel(slog.LevelDebug) // for libraries that use package log
		slog.SetDefault(a.Log)
	}
	if a.parent != nil || a.Source.Agent != settings.DefaultAgent {
		a.Log = a.Log.With("agent", a.Source.Agent)
	}
	if a.Core.KeyWithheld {
		a.Log.Warn("the saved key is not used, because it was saved for another URL than the one now set")
	}
	return problems
}

func (a *App) onClose(fn func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closers = append(a.closers, fn)
}

// Close releases everything that the App has opened, newest first.
func (a *App) Close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, fn := range slices.Backward(a.closers) {
		fn()
	}
}

// Hermes returns a client of the configured Hermes.
func (a *App) Hermes() *hermes.Backend {
	var backend *hermes.Backend
	backend = hermes.New(hermes.Options{
		URL: a.Core.HermesURL, Key: a.Core.HermesKey, HTTP: a.http, Keepalive: a.Core.Keepalive, Log: a.Log,
		ApprovalTimeout: func() time.Duration { return a.approvalTimeout(backend) },
		DefaultModel:    a.configuredModel,
		ContextLength:   a.contextLength(),
		OwnProfile:      a.Source.Agent != settings.DefaultAgent,
	})
	return backend
}

// configuredModel returns the default model of a local Hermes, or "" for any other.
func (a *App) configuredModel() string {
	if config := a.LocalHermes().Config(); config != nil {
		return config.DefaultModel()
	}
	return ""
}

// store returns one subdirectory of the state.
func (a *App) store(name string) *store.Store {
	db := store.New(filepath.Join(a.Core.StateDir, name))
	if a.parent != nil {
		db.CachePages = sharedCachePages
	}
	a.onClose(db.Close)
	return db
}

// runtime returns a runtime on the configured backend. CanReport says that its front end can deliver follow-ups.
func (a *App) runtime(db *store.Store, canReport bool) *runtime.Runtime {
	library := skills.Open(a.Core.SkillsDir)
	opts := runtime.Options{Store: db, Skills: library, Choice: a.Core.Choice, Keepalive: a.Core.Keepalive, Secrets: a.Secrets, Log: a.Log}
	opts.Exchange, opts.Tally = a.exchange(db), &a.Tally
	if a.Core.Provider == nil {
		backend := a.Hermes()
		opts.Backend, opts.Meter, opts.Safeguard = backend, backend, approvalGuard{a}
		if canReport {
			opts.FollowUps, opts.Processes = backend.FollowUps(), a.processTable()
		}
	} else {
		opts.Backend = provider.New(provider.Options{
			Config: *a.Core.Provider, Instruction: a.Core.Instruction, Title: settings.Program, MaxRounds: a.Core.MaxRounds, Timeout: a.Core.Timeout,
			Keepalive: a.Core.Keepalive, HTTP: a.http, Store: db, Tools: tools.Skills(library), Mask: a.Secrets.Mask, Log: a.Log,
		})
	}
	rt := runtime.New(opts)
	a.onClose(rt.Close)
	return rt
}

// SessionRuntime returns the runtime of editors and terminals. Each Hermes has its own list of sessions,
// since their memory is on that server; a provider's is in the store, and can move between providers.
func (a *App) SessionRuntime() *runtime.Runtime { return a.runtime(a.sessionStore(), true) }

// SessionDir returns the state directory of [App.SessionRuntime].
func (a *App) SessionDir() string { return a.sessionStore().Dir() }

func (a *App) sessionStore() *store.Store {
	if a.Core.Provider != nil {
		return a.store("sessions-provider")
	}
	return a.store("sessions-" + textutil.Digest(a.Core.HermesURL)[:24])
}

func toolbox(list func(context.Context) ([]*tools.Tool, error)) runtime.Toolbox {
	return func(ctx context.Context) ([]runtime.Tool, error) {
		found, err := list(ctx)
		offered := make([]runtime.Tool, len(found))
		for i, tool := range found {
			offered[i] = tool
		}
		return offered, err
	}
}
