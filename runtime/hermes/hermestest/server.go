package hermestest

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/llmapi/llmtest"
	"buzz-hermes-acp/runtime/wait"
)

type (
	object   = llmtest.Object
	response = llmtest.Response
)

// now is the time as Hermes writes it.
func now() float64 { return float64(time.Now().UnixMicro()) / 1e6 }

const (
	apiKey                 = "hermestest-5f1c9a7e42d8b360"
	profileName            = "hermes-agent"
	maxImages              = 10 // on Durable
	maxBody                = 10_000_000
	defaultApprovalTimeout = time.Minute
)

func (s *Server) omits(o Omission) bool { return s.opts.Omit&o != 0 }

// Request is a request that the server received.
type Request struct {
	Method, Path, Query string
	Header              http.Header
	Body                []byte
	Remote              string // the same for requests that shared a connection
}

// Fault is what goes wrong with one request. The zero value is nothing.
type Fault struct {
	Delay      time.Duration // before anything else happens
	Status     int           // answer with this error and do nothing
	Code       string        // with Status, the error's code
	RetryAfter time.Duration // with Status, in whole seconds
	Hang       bool          // never answer
	DropBefore bool          // close the connection and do nothing
	DropAfter  bool          // do the work, then close the connection without answering
	DelayAfter time.Duration // do the work, then answer late; not for streams
}

// Server is a fake Hermes API server on loopback. It executes nothing: its terminal tool
// understands `echo`, `sleep` and `false`, joined by `;` or `&&`, and takes anything else as done.
// Its methods are safe for concurrent use, but only one goroutine at a time may stop or restart it.
type Server struct {
	// Jobs is the scheduler.
	Jobs *Jobs
	// Profiles are those of [Options.Profiles].
	Profiles *Profiles

	name       string          // of a profile; "" for the gateway
	gatewayKey string          // of a profile
	life       context.Context // ends with Close, and outlasts restarts
	endLife    context.CancelFunc
	opts       Options
	url        string
	freePort   func() // ends the hold that keeps the port for a restart
	mux        *http.ServeMux
	agents     sync.WaitGroup
	threads    threadPool

	mu        sync.Mutex
	http      *httptest.Server
	gen       Generation
	tools     Tools
	draining  bool
	process   context.Context // stands for the server's process: Restart and Close end it
	kill      context.CancelFunc
	runs      []*run
	known     map[string]*run // the runs that the API still knows, by id
	keys      map[string]*run // by idempotency key
	active    int
	sessions  sessionStore
	files     memoryFiles
	processes processTable
	executed  []string
	prompts   []Prompt
	requests  []Request
	fault     func(*http.Request) Fault
	cutAfter  int
	stopDelay time.Duration
}

// Start serves until [Server.Close].
func Start(opts Options) *Server {
	s := newServer(opts)
	if opts.Listener == nil {
		s.http = httptest.NewUnstartedServer(gatewayHandler(s))
		s.freePort = check.Must(HoldPort(s.http.Listener))
	} else {
		s.http = &httptest.Server{Listener: opts.Listener, Config: &http.Server{Handler: gatewayHandler(s)}}
	}
	s.url = "http://" + s.http.Listener.Addr().String()
	startProfiles(s)
	s.http.Start()
	return s
}

// newServer returns a gateway or a profile that is not yet served.
func newServer(opts Options) *Server {
	opts.ApprovalTimeout = cmp.Or(opts.ApprovalTimeout, defaultApprovalTimeout)
	s := &Server{opts: opts, gen: opts.Generation, known: map[string]*run{}, keys: map[string]*run{},
		sessions: sessionStore{byID: map[string]*session{}, retired: map[string]bool{}}, files: memoryFiles{}}
	s.process, s.kill = context.WithCancel(context.Background())
	s.life, s.endLife = context.WithCancel(context.Background())
	s.Jobs, s.processes = &Jobs{server: s}, processTable{}
	s.Profiles, s.tools = &Profiles{byName: map[string]*Server{}}, opts.Tools
	if opts.Threads > 0 {
		s.threads = make(threadPool, opts.Threads)
	}
	s.mux = newRouter(s).mux
	return s
}

// URL is the server's address, without /v1.
func (s *Server) URL() string { return s.url }

// Key is the only key that the server takes.
func (s *Server) Key() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.name == "":
		return cmp.Or(s.opts.Key, apiKey)
	case s.gen == Classic:
		return s.gatewayKey
	}
	return cmp.Or(s.opts.Key, "profile-"+s.name+"-7d03b6e19ac4")
}

// Close ends every run and stops serving. It waits for scripts to return, and may be called twice.
func (s *Server) Close() {
	s.stopServing()
	for _, each := range withProfiles(s) {
		each.endLife()
		each.locked(func() { each.kill() })
	}
	s.http.Close()
	if s.freePort != nil {
		s.freePort()
	}
	for _, each := range withProfiles(s) {
		each.agents.Wait()
	}
}

func (s *Server) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// serve records a request and applies its fault.
func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	var choose func(*http.Request) Fault
	var process context.Context
	s.locked(func() {
		choose, process = s.fault, s.process
		if !s.opts.Unrecorded {
			s.requests = append(s.requests, Request{r.Method, r.URL.Path, r.URL.RawQuery, r.Header.Clone(), body, r.RemoteAddr})
		}
	})
	var fault Fault
	if choose != nil {
		r.Body = io.NopCloser(bytes.NewReader(body))
		fault = choose(r)
	}
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	if fault.Delay > 0 && !wait.For(process, fault.Delay) {
		panic(http.ErrAbortHandler)
	}
	switch {
	case fault.Hang:
		<-r.Context().Done()
		panic(http.ErrAbortHandler)
	case fault.DropBefore:
		panic(http.ErrAbortHandler)
	case fault.DropAfter:
		s.mux.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	case fault.Status != 0:
		if fault.RetryAfter > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(int(fault.RetryAfter.Seconds())))
		}
		llmtest.Error(fault.Status, fault.Code, http.StatusText(fault.Status)).Write(w)
	default:
		s.mux.ServeHTTP(w, r)
		if fault.DelayAfter > 0 {
			wait.For(process, fault.DelayAfter) // a short reply stays buffered until the handler returns
		}
	}
}
