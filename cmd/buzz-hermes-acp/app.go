package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/lmittmann/tint"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/settings"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/provider"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/secret"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/transport"
	"buzz-hermes-acp/skills"
	"buzz-hermes-acp/tools"
	"buzz-hermes-acp/tools/channel"
)

const (
	defaultName = "Hermes"
	// noLog is the level of a command whose own output says all that went wrong.
	noLog = slog.LevelError + 1
)

// app is the wiring that commands share.
type app struct {
	envFile string
	source  settings.Source
	core    settings.Core
	secrets secret.Set
	http    *http.Client
	log     *slog.Logger
	wire    io.Writer // nil without BUZZ_HERMES_LOG_FILE

	mu      sync.Mutex
	closers []func()
}

// load reads the environment and the settings file.
func (a *app) load() (err error) {
	a.source, err = settings.Load(os.Environ(), a.envFile, false)
	return err
}

// start loads the settings and sets up logging, by default at level. The checks read a command's
// other settings, so that one error lists every problem.
func (a *app) start(level slog.Level, checks ...func() error) error {
	if err := a.load(); err != nil {
		return err
	}
	problems := []error{a.configure(level)}
	for _, check := range checks {
		problems = append(problems, check())
	}
	return errors.Join(problems...)
}

// configure leaves a usable even if it returns problems, for commands that report on them.
func (a *app) configure(level slog.Level) error {
	var problems error
	a.core, problems = a.source.Core()
	a.secrets, a.http = a.source.Secrets(), transport.NewClient(a.core.AllowPlainText)
	if a.core.LogLevel != nil {
		level = *a.core.LogLevel
	}
	color := isTerminal(os.Stderr) && os.Getenv("NO_COLOR") == ""
	handler := tint.NewTextHandler(a.secrets.Writer(os.Stderr), &tint.Options{Level: level, NoColor: !color, TimeFormat: time.DateTime})
	if a.core.LogFile != "" {
		file, err := os.OpenFile(a.core.LogFile, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
		if err != nil {
			problems = errors.Join(problems, settings.Problems{string(settings.LogFile) + ": " + err.Error()})
		} else {
			a.onClose(func() { file.Close() })
			a.wire = a.secrets.Writer(file)
			handler = slog.NewMultiHandler(handler, slog.NewTextHandler(a.wire, &slog.HandlerOptions{Level: slog.LevelDebug}))
		}
	}
	a.log = slog.New(handler)
	slog.SetDefault(a.log)
	if a.core.KeyWithheld {
		a.log.Warn("the saved key is not used, because it was saved for another URL than the one now set")
	}
	return problems
}

func (a *app) onClose(fn func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closers = append(a.closers, fn)
}

func (a *app) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, fn := range slices.Backward(a.closers) {
		fn()
	}
}

func (a *app) hermes() *hermes.Backend {
	return hermes.New(hermes.Options{URL: a.core.HermesURL, Key: a.core.HermesKey, HTTP: a.http, Keepalive: a.core.Keepalive, Log: a.log})
}

// runtime returns a runtime over one subdirectory of the state.
func (a *app) runtime(state string) *runtime.Runtime {
	db, library := store.New(filepath.Join(a.core.StateDir, state)), skills.Open(a.core.SkillsDir)
	a.onClose(db.Close)
	opts := runtime.Options{Store: db, Skills: library, Choice: a.core.Choice, Keepalive: a.core.Keepalive, Secrets: a.secrets, Log: a.log}
	if a.core.Provider == nil {
		opts.Backend = a.hermes()
	} else {
		opts.Backend = provider.New(provider.Options{
			Config: *a.core.Provider, Instruction: a.core.Instruction, Title: program, MaxRounds: a.core.MaxRounds, Timeout: a.core.Timeout,
			Keepalive: a.core.Keepalive, HTTP: a.http, Store: db, Tools: tools.Skills(library), Mask: a.secrets.Mask, Log: a.log,
		})
	}
	return runtime.New(opts)
}

// sessions returns the runtime of editors and terminals. Each Hermes has its own list of sessions,
// since their memory is on that server; a provider's is in the store, and can move between providers.
func (a *app) sessions() *runtime.Runtime {
	if a.core.Provider != nil {
		return a.runtime("sessions-provider")
	}
	sum := sha256.Sum256([]byte(a.core.HermesURL))
	return a.runtime("sessions-" + hex.EncodeToString(sum[:12]))
}

// agent is a teammate with what it is made of.
type agent struct {
	*buzz.Teammate
	settings settings.Buzz
	relay    *relay.Client
	rt       *runtime.Runtime
}

// agent builds the teammate. Signals is for the one process that shows typing and 👀.
func (a *app) agent(s settings.Buzz, signals bool) agent {
	ag, state := agent{settings: s}, "agent-keyless"
	if s.Key != nil {
		ag.relay = relay.New(relay.Options{URL: s.RelayURL, Key: s.Key, Auth: s.Auth, HTTP: a.http, Log: a.log, Unpaced: !s.Pace})
		a.onClose(ag.relay.Close)
		state = buzz.StateName(s.Key.Public(), s.RelayURL)
	}
	ag.rt = a.runtime(state)
	opts := buzz.Options{
		Runtime: ag.rt, Key: s.Key, Relay: ag.relay, Auth: s.Auth, Name: cmp.Or(s.Handle, defaultName), Owner: s.Owner, Approvers: s.Approvers,
		Group: s.Group, Mute: !s.Publish, ChannelScope: s.ChannelScope, Signals: signals, MaxHops: s.MaxHops, FilesDir: s.FilesDir,
		ToolTokens: s.ToolTokens && a.core.Provider == nil, ApprovalTimeout: s.ApprovalTimeout, Log: a.log,
	}
	if a.core.Provider != nil {
		opts.Tools = func(desk *buzz.Desk) runtime.Toolbox {
			return toolbox(func(context.Context) ([]*tools.Tool, error) { return channel.Bound(desk), nil })
		}
	}
	ag.Teammate = buzz.New(opts)
	return ag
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
