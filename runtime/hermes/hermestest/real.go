package hermestest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"buzz-hermes-acp/runtime/llmapi/llmtest"
	"buzz-hermes-acp/runtime/retry"
)

// startTimeout allows for Python compiling Hermes on a busy machine.
const startTimeout = 2 * time.Minute

// realKey is not the fake's, so that no test takes another test's real Hermes for its own.
const realKey = "real-hermes-key-0123456789"

const defaultMaxRounds = 1000

// realConfig turns off everything that would download or call the model without a test asking for it.
// Hermes 0.18 knows the approval timeout as gateway_timeout.
const realConfig = `model: {provider: custom, default: %s, base_url: %q, api_key: scripted-key, context_length: %d, supports_vision: true}
terminal: {backend: local, cwd: %q}
approvals: {mode: %s, timeout: %d, gateway_timeout: %d}
security: {tirith_enabled: false, allow_lazy_installs: false}
model_catalog: {enabled: false}
curator: {enabled: false}
agent: {api_max_retries: 1, max_turns: %d}
memory: {nudge_interval: 0}
skills: {creation_nudge_interval: 0}
%s
`

// RealOptions configures [StartReal].
type RealOptions struct {
	Bin             string // the hermes executable
	Dir             string // an empty directory, for Hermes's home, its files and gateway.log
	Script          Script
	ApprovalTimeout time.Duration // rounded up to seconds; 0 is a minute
	SmartApproval   bool          // as in [Options]
	Priced          bool          // the model has a price, so that Hermes estimates [CostPerRound]
	MaxRounds       int           // of the model in one turn; 0 is a thousand
	ExtraConfig     string        // more top-level YAML for config.yaml
	Variables       []string      // more of the gateway's environment, as NAME=value
	// Profiles are served under /p/NAME/, unless NoMultiplexing is set. Each has a model of its own.
	Profiles       map[string]RealProfileOptions
	NoMultiplexing bool
}

// Real is `hermes gateway run` on loopback with a scripted model. Its tools really run.
// Restart and Close must not be called concurrently with each other or with PID.
type Real struct {
	opts   RealOptions
	model  *Model
	port   string
	cmd    *exec.Cmd
	exited chan struct{}

	profiles map[string]RealProfile
	freePort func()
}

// StartReal returns once Hermes has served a first turn, which the script does not see.
// Only the start is bound to ctx.
func StartReal(ctx context.Context, opts RealOptions) (*Real, error) {
	dir, err := filepath.Abs(opts.Dir)
	if err != nil {
		return nil, err
	}
	opts.Dir = dir
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	freePort, err := HoldPort(free)
	if err != nil {
		return nil, errors.Join(err, free.Close())
	}
	r := &Real{opts: opts, model: StartModel(opts.Script), port: strconv.Itoa(free.Addr().(*net.TCPAddr).Port), freePort: freePort}
	r.model.Priced.Store(opts.Priced)
	extra := "platforms: {api_server: {extra: {model_routes: {fast: {model: " + FastModel + "}}}}}\n" + opts.ExtraConfig
	if len(opts.Profiles) > 0 && !opts.NoMultiplexing {
		extra += "\ngateway: {multiplex_profiles: true}"
	}
	err = errors.Join(free.Close(), os.MkdirAll(r.WorkDir(), 0o700), writeHome(r.Home(), r.config(r.model, extra)), r.addProfiles())
	if err == nil && len(opts.Profiles) > 0 {
		// A gateway that multiplexes does not take these from its environment.
		err = os.WriteFile(filepath.Join(r.Home(), ".env"), []byte(strings.Join(r.apiVariables(), "\n")+"\n"), 0o600)
	}
	if err == nil {
		err = r.start(ctx)
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// config returns the config.yaml of a profile.
func (r *Real) config(model *Model, extra string) string {
	seconds := int((cmp.Or(r.opts.ApprovalTimeout, defaultApprovalTimeout) + time.Second - 1) / time.Second)
	mode := "manual"
	if r.opts.SmartApproval {
		mode = "smart"
	}
	return fmt.Sprintf(realConfig, DefaultModel, model.URL(), llmtest.ContextLength, r.WorkDir(), mode, seconds, seconds,
		cmp.Or(r.opts.MaxRounds, defaultMaxRounds), extra)
}

func (r *Real) apiVariables() []string {
	return []string{"API_SERVER_ENABLED=true", "API_SERVER_HOST=127.0.0.1", "API_SERVER_PORT=" + r.port, "API_SERVER_KEY=" + realKey}
}

// URL is the API server's address, without /v1.
func (r *Real) URL() string { return "http://127.0.0.1:" + r.port }

// Key is the API server's key.
func (r *Real) Key() string { return realKey }

// PID is the gateway's process id.
func (r *Real) PID() int { return r.cmd.Process.Pid }

// WorkDir is where Hermes's tools run.
func (r *Real) WorkDir() string { return filepath.Join(r.opts.Dir, "work") }

// Model is the scripted model behind Hermes.
func (r *Real) Model() *Model { return r.model }

// Env is a whole environment in which another hermes command uses the same configuration.
func (r *Real) Env() []string {
	return []string{"PATH=" + os.Getenv("PATH"), "LANG=C.UTF-8", "HOME=" + r.opts.Dir, "HERMES_HOME=" + r.Home()}
}

// Restart kills Hermes, as a crash would, and starts it again at the same URL.
func (r *Real) Restart() error {
	r.Kill()
	return r.StartAgain()
}

// Kill ends Hermes as a crash would, and waits until it has ended.
func (r *Real) Kill() {
	_ = r.cmd.Process.Kill()
	<-r.exited
}

// Terminate sends Hermes SIGTERM, and does not wait for it to exit.
func (r *Real) Terminate() { _ = r.cmd.Process.Signal(syscall.SIGTERM) }

// StartAgain waits for Hermes to exit, as a supervisor would, and starts it again at the same URL.
func (r *Real) StartAgain() error {
	<-r.exited
	return r.start(context.Background())
}

// Close stops Hermes and the model.
func (r *Real) Close() {
	defer r.freePort()
	r.model.Close()
	for _, p := range r.profiles {
		p.Model.Close()
	}
	if r.cmd == nil {
		return
	}
	_ = r.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-r.exited:
	case <-time.After(5 * time.Second):
		r.Kill()
	}
}

// Home is the directory of Hermes's config.yaml.
func (r *Real) Home() string { return filepath.Join(r.opts.Dir, "hermes") }

func (r *Real) start(ctx context.Context) error {
	log, err := os.Create(filepath.Join(r.opts.Dir, "gateway.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(r.opts.Bin, "gateway", "run")
	cmd.Dir, cmd.Stdout, cmd.Stderr = r.WorkDir(), log, log
	cmd.Env = slices.Concat(r.Env(), r.apiVariables(), r.opts.Variables)
	if err := cmd.Start(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	exited := make(chan struct{})
	r.cmd, r.exited = cmd, exited
	go func() {
		_ = cmd.Wait()
		cancel(fmt.Errorf("it ended with %s", cmd.ProcessState))
		close(exited)
	}()
	defer cancel(nil)
	poll := retry.Policy{First: 50 * time.Millisecond, Longest: 100 * time.Millisecond, Timeout: func(error) time.Duration { return startTimeout }}
	err = retry.Run(ctx, poll, func() error { return r.call(ctx, http.MethodGet, "/health", "") })
	if err == nil {
		// Hermes loads most of itself during its first turn.
		err = r.call(ctx, http.MethodPost, "/v1/chat/completions", llmtest.Encode(object{"messages": []object{{"role": "user", "content": llmtest.WarmUp}}}))
	}
	if err == nil {
		err = r.call(ctx, http.MethodDelete, "/api/sessions/warm-up", "")
	}
	if err != nil {
		output, _ := os.ReadFile(log.Name())
		return fmt.Errorf("starting %s: %w\n%s", r.opts.Bin, cmp.Or(context.Cause(ctx), err), output)
	}
	return nil
}

func (r *Real) call(ctx context.Context, method, path, body string) error {
	req, err := http.NewRequestWithContext(ctx, method, r.URL()+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Close = true
	req.Header.Set("Authorization", "Bearer "+realKey)
	req.Header.Set("X-Hermes-Session-Id", "warm-up")
	res, err := (&http.Client{Timeout: startTimeout}).Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	reply, err := io.ReadAll(res.Body)
	if res.StatusCode != http.StatusOK {
		return fmt.Errorf("%s %s: %s: %s", method, path, res.Status, reply)
	}
	return err
}
