// Package app builds the parts that commands share from the settings: the log, the backend, the
// runtime and the Buzz agent.
package app

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/lmittmann/tint"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
	"buzz-hermes-acp/runtime/record"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/secret"
	"buzz-hermes-acp/runtime/transport"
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
	notes  bool // the log on stderr is written as sentences, unless the settings give a level
	parent *App // nil unless the process runs several agents
	Source settings.Source

	Core     settings.Core
	Secrets  secret.Set
	changing *secret.Changing // the part of Secrets that is renewed while the process runs
	Log      *slog.Logger
	HTTP     *http.Client
	Wire     io.Writer // takes the ACP frames; nil without BUZZ_HERMES_LOG_FILE
	finder   *localhermes.Finder
	roster   *settings.Roster
	owners   *relay.Owners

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

// StartForPerson is [App.Start] for a command that somebody has typed. Only warnings and errors are logged, as sentences.
func (a *App) StartForPerson(checks ...func() error) error {
	a.notes = true
	return a.Start(slog.LevelWarn, checks...)
}

// Configure applies the core settings and sets up logging. The App can be used even if it returns
// problems, so that doctor and init can report them.
func (a *App) Configure(level slog.Level) error {
	var problems error
	a.Core, problems = a.Source.Core()
	a.HTTP = transport.NewClient(a.Core.AllowPlainText)
	a.share()
	a.finder = &localhermes.Finder{URL: a.Core.HermesURL, Key: a.Core.HermesKey, Env: a.Source.Env, AskPID: a.hermesPID}
	problems = errors.Join(problems, a.openLog(level))
	if a.Core.KeyWithheld {
		a.Log.Warn("the saved key is not used, because it was saved for another URL than the one now set")
	}
	return problems
}

// openLog sets Log even if it fails, which it does if the log file cannot be opened.
func (a *App) openLog(level slog.Level) (problem error) {
	if a.Core.LogLevel != nil {
		level = *a.Core.LogLevel
	}
	color := terminal.IsTerminal(os.Stderr) && os.Getenv("NO_COLOR") == ""
	stderr := a.Secrets.Writer(cmp.Or(a.Stderr, io.Writer(os.Stderr)))
	handler := tint.NewTextHandler(stderr, &tint.Options{Level: level, NoColor: !color, TimeFormat: time.DateTime})
	if a.notes && a.Core.LogLevel == nil {
		handler = noteHandler{out: stderr}
	}
	if a.Core.LogFile != "" {
		file, err := os.OpenFile(a.Core.LogFile, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
		if err != nil {
			problem = settings.Problems{string(settings.LogFile) + ": " + err.Error()}
		} else {
			a.OnClose(func() { file.Close() })
			a.Wire = a.Secrets.Writer(file)
			handler = slog.NewMultiHandler(handler, slog.NewTextHandler(a.Wire, &slog.HandlerOptions{Level: slog.LevelDebug}))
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
	return problem
}

// OnClose has [App.Close] call fn.
func (a *App) OnClose(fn func()) {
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
