package hermestest

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/llmapi/llmtest"
	"buzz-hermes-acp/runtime/wait"
)

type (
	object   = llmtest.Object
	response = llmtest.Response
)

// now is the time as Hermes writes it.
func now() float64 { return float64(time.Now().UnixMicro()) / 1e6 }

// Generation is a stage in the development of Hermes's API.
type Generation int

// The generations that the fake can imitate.
const (
	// Classic is 0.18 and 0.19: runs forget history, a stream can be read once, approvals have no id.
	Classic Generation = iota
	// Modern is the newest source without durable sessions. It adds steering, idempotency keys, history,
	// request ids, replay, paging and model options.
	Modern
	// Durable is the newest gateway. It keeps runs over a restart, as `unknown`, and has the stricter approval body.
	Durable
)

func (g Generation) String() string {
	return [...]string{"Classic", "Modern", "Durable"}[g]
}

const (
	apiKey                 = "hermestest-5f1c9a7e42d8b360"
	profileName            = "hermes-agent"
	maxImages              = 10 // on Durable
	maxBody                = 10_000_000
	defaultApprovalTimeout = time.Minute
)

// Options configures [Start]. The zero value is a Classic Hermes that says "pong".
type Options struct {
	Generation      Generation
	Script          Script
	ApprovalTimeout time.Duration // 0 is a minute
	SmartApproval   bool          // a judge passes every dangerous command, and nobody is asked
	// IgnoredIDs makes Classic give each request for approval an id that it then ignores, as 0.20 does.
	IgnoredIDs bool
	MaxRuns    int // at once; 0 is unlimited
	// Threads is how many turns run at once; 0 is unlimited. As in Hermes, further runs are accepted and
	// wait, and so does every request to /api/sessions, while all other routes answer.
	Threads   int
	MaxRounds int // of the model in one turn, after which Hermes asks for a summary; 0 is unlimited
	// CallGap is the time between two calls of one message, which in Hermes 0.19 is a second.
	CallGap time.Duration
	// OnCommand, if set, is called as each command starts, and the command lasts until it returns.
	// Its context ends if the command is killed.
	OnCommand func(ctx context.Context, command string)
	Skills    []Skill
	// Unrecorded leaves Prompts, Requests and Run.History empty, since they grow with the square
	// of a long session.
	Unrecorded bool
	Omit       Omission
	Listener   net.Listener // nil is a free port on loopback
	Tools      Tools
	MCP        *MCPServer // nil leaves the tools of MCP servers unknown
	Key        string     // "" is a fixed one. On Classic a profile takes the gateway's key whatever this is.
	// Profiles are served under /p/NAME/. They have the gateway's generation, listener and threads.
	Profiles map[string]Options
	// NoMultiplexing leaves the profiles unserved. Durable then refuses their prefixes, while older
	// generations ignore any prefix, so that the gateway's own profile answers.
	NoMultiplexing bool
}

// Omission is a set of features that Hermes has and a simpler compatible server may lack.
type Omission int

// What can be left out.
const (
	// StatusClock is a status's updated_at and last_event.
	StatusClock Omission = 1 << iota
	// AnswerToAll is the `all` field of an answer to an approval, which is then ignored.
	AnswerToAll
	// RunningCall is the transcript's row for calls that have no result yet.
	RunningCall
	// KeyDetails is all of the runs_idempotency capability but `supported`.
	KeyDetails
	// SessionRoutes is all of /api/sessions, as behind a proxy that passes on /v1 alone.
	SessionRoutes
	// SessionFlag is the capability that announces those routes.
	SessionFlag
	// ApprovalFlag is the capability that announces approvals.
	ApprovalFlag
)

func (s *Server) omits(o Omission) bool { return s.opts.Omit&o != 0 }

// Skill is one that the server lists.
type Skill struct{ Name, Description string }

// Request is one that the server received.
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
// Its methods are safe for concurrent use.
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
	s := &Server{opts: opts, gen: opts.Generation, mux: http.NewServeMux(), known: map[string]*run{}, keys: map[string]*run{},
		sessions: sessionStore{byID: map[string]*session{}, retired: map[string]bool{}}, files: memoryFiles{}}
	s.process, s.kill = context.WithCancel(context.Background())
	s.life, s.endLife = context.WithCancel(context.Background())
	s.Jobs, s.processes = &Jobs{server: s}, processTable{}
	s.Profiles, s.tools = &Profiles{byName: map[string]*Server{}}, opts.Tools
	if opts.Threads > 0 {
		s.threads = make(threadPool, opts.Threads)
	}
	all, newer := []Generation{Classic, Modern, Durable}, []Generation{Modern, Durable}
	s.route("GET /health", all, s.json(s.health))
	s.route("GET /health/detailed", all, s.json(s.detailedHealth))
	s.route("GET /v1/capabilities", all, s.json(s.capabilities))
	s.route("GET /v1/models", all, s.json(models(s)))
	s.route("GET /v1/toolsets", all, toolsetsRoute(s))
	s.route("GET /v1/skills", all, s.json(s.skills))
	s.route("GET /api/model/options", newer, s.json(modelOptions))
	if !s.omits(SessionRoutes) {
		s.route("GET /api/sessions/{id}/messages", all, s.threads.queue(s.json(s.messages)))
		s.route("GET /api/sessions/{id}", all, s.threads.queue(s.json(s.sessions.get)))
		s.route("POST /api/sessions/{id}/fork", all, s.threads.queue(s.json(s.sessions.fork)))
		s.route("PATCH /api/sessions/{id}", all, s.threads.queue(s.json(s.sessions.patch)))
		s.route("DELETE /api/sessions/{id}", all, s.threads.queue(s.json(s.sessions.delete)))
		s.route("GET /api/jobs", all, s.json(s.Jobs.serveList))
		s.route("POST /api/jobs/{id}/pause", all, s.json(s.Jobs.servePause))
		s.route("POST /api/jobs/{id}/resume", all, s.json(s.Jobs.serveResume))
		s.route("DELETE /api/jobs/{id}", all, s.json(s.Jobs.serveDelete))
		s.route("GET /api/sessions", all, s.threads.queue(s.json(s.sessions.list)))
	}
	s.route("POST /v1/runs", all, s.json(s.submit))
	s.route("GET /v1/runs/{id}", all, s.ofRun(s.status))
	s.route("GET /v1/runs/{id}/events", all, s.events)
	s.route("POST /v1/runs/{id}/stop", all, s.ofRun(s.stop))
	s.route("POST /v1/runs/{id}/approval", all, s.ofRun(s.approve))
	s.route("POST /v1/runs/{id}/steer", newer, s.ofRun((*run).steer))
	s.route("POST /v1/runs/{id}/clarify", []Generation{Durable}, s.ofRun((*run).clarify))
	s.route("POST /v1/runs/{id}/resolve-unknown", []Generation{Durable}, s.ofRun((*run).resolveUnknown))
	s.mux.HandleFunc("/", noRoute)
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

func noRoute(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, "404: Not Found", http.StatusNotFound)
}

// route serves pattern in the given generations, behind the checks that every request passes.
func (s *Server) route(pattern string, generations []Generation, handle http.HandlerFunc) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		var served bool
		s.locked(func() { served = slices.Contains(generations, s.gen) })
		switch {
		case r.Header.Get("Origin") != "":
			w.WriteHeader(http.StatusForbidden)
		case r.ContentLength > maxBody:
			llmtest.Error(http.StatusRequestEntityTooLarge, "body_too_large", "Request body too large.").Write(w)
		case !served:
			noRoute(w, r)
		case r.URL.Path != "/health" && r.Header.Get("Authorization") != "Bearer "+s.Key():
			llmtest.Error(http.StatusUnauthorized, "invalid_api_key", "Invalid API key").Write(w)
		case len(r.Header.Get("X-Hermes-Session-Key")) > maxSessionID:
			llmtest.Error(http.StatusBadRequest, "", "Session key too long").Write(w)
		default:
			handle(w, r)
		}
	})
}

// json adapts a handler that runs under the lock and gives a whole reply.
func (s *Server) json(handle func(*http.Request, gjson.Result) response) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		res := llmtest.Error(http.StatusBadRequest, "", "Invalid JSON")
		if raw, _ := io.ReadAll(r.Body); len(raw) == 0 || gjson.ValidBytes(raw) {
			s.locked(func() { res = handle(r, gjson.ParseBytes(raw)) })
		}
		if res.Status == http.StatusTooManyRequests || res.Status == http.StatusServiceUnavailable {
			w.Header().Set("Retry-After", "1")
		}
		res.Write(w)
	}
}

// ofRun adapts a handler of one known run.
func (s *Server) ofRun(handle func(*run, gjson.Result) response) http.HandlerFunc {
	return s.json(func(r *http.Request, body gjson.Result) response {
		if found := s.known[r.PathValue("id")]; found != nil {
			return handle(found, body)
		}
		return noRun(r.PathValue("id"))
	})
}

func noRun(id string) response {
	return llmtest.Error(http.StatusNotFound, "run_not_found", "Run not found: "+id)
}
