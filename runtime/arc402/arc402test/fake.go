package arc402test

import (
	"context"
	"crypto/rand"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"buzz-hermes-acp/runtime/arc402"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/memnet"
)

// Fake imitates version 0.9.6 of the daemon, or the one in version 1.8.20 of the command. It is safe for concurrent use.
type Fake struct {
	// DB outlives a restart.
	DB *Database
	// Tamper, if it holds a function, is given each command with the socket's reply, and returns the line that is sent.
	// With "" the connection is closed.
	Tamper atomic.Pointer[func(command, reply string) string]

	t        T
	opts     Options
	inMemory bool
	client   arc402.Client

	mu      sync.Mutex
	process *process // nil while it is stopped
}

// StartFake starts a fake on loopback, with a real Unix socket.
func StartFake(t T, opts Options) *Fake { return startFake(t, opts, false) }

// StartInMemory starts a fake that opens no socket, and so can run under testing/synctest.
func StartInMemory(t T, opts Options) *Fake { return startFake(t, opts, true) }

func startFake(t T, opts Options, inMemory bool) *Fake {
	f := &Fake{DB: &Database{roots: map[string]string{}}, t: t, opts: opts, inMemory: inMemory}
	transport, web := &http.Transport{}, net.Listener(nil)
	if inMemory {
		pipes := memnet.Listen()
		web, transport.DialContext = pipes, pipes.Dial
		f.client.URL, f.client.DialSocket = "http://arc402.test", f.dialInMemory
	} else {
		web = check.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
		f.client.URL = "http://" + web.Addr().String()
	}
	f.client.Dir, f.client.HTTP = shortTempDir(t), &http.Client{Transport: transport}
	server := &http.Server{Handler: http.HandlerFunc(f.serveHTTP)} //nolint:gosec // only a test reaches it
	go func() { _ = server.Serve(web) }()
	t.Cleanup(func() {
		f.Stop()
		_ = server.Close()
		transport.CloseIdleConnections()
	})
	f.Start()
	return f
}

// shortTempDir returns a directory whose path leaves room for a socket's name, which a test's own may not.
func shortTempDir(t T) string {
	dir := check.Must(os.MkdirTemp("", "arc402"))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// Client implements [Daemon].
func (f *Fake) Client() *arc402.Client { return new(f.client) }

// Bundled implements [Daemon].
func (f *Fake) Bundled() bool { return f.opts.Bundled }

// Accepted implements [Daemon].
func (f *Fake) Accepted() []string {
	f.DB.mu.Lock()
	defer f.DB.mu.Unlock()
	return slices.Clone(f.DB.accepted)
}

// Start implements [Daemon].
func (f *Fake) Start() {
	p := &process{fake: f, token: rand.Text(), streams: map[chan string]bool{}}
	p.ctx, p.kill = context.WithCancel(context.Background())
	check.NoError(f.t, os.WriteFile(f.client.TokenFile(), []byte(p.token), 0o600))
	if f.inMemory {
		p.socket = memnet.Listen()
	} else {
		p.socket = check.Must(new(net.ListenConfig).Listen(p.ctx, "unix", f.client.SocketFile()))
	}
	go p.serveSocket()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.process = p
}

// Stop implements [Daemon].
func (f *Fake) Stop() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if p := f.process; p != nil {
		p.kill()
		_ = p.socket.Close()
		f.process = nil
	}
}

func (f *Fake) running() *process {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.process
}

func (f *Fake) dialInMemory(ctx context.Context, _ string) (net.Conn, error) {
	if p := f.running(); p != nil {
		return p.socket.(*memnet.Listener).Dial(ctx, "", "")
	}
	return nil, syscall.ECONNREFUSED
}

func (f *Fake) serveHTTP(w http.ResponseWriter, r *http.Request) {
	p := f.running()
	if p == nil {
		panic(http.ErrAbortHandler)
	}
	p.serveHTTP(w, r)
}
