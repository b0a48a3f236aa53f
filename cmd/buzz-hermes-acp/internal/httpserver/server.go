// Package httpserver serves /healthz, /metrics and the endpoints /webhook, /acp, /mcp and those of
// [Options.Routes], each of which needs a bearer token.
package httpserver

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/netutil"
)

const (
	maxConnections = 256
	// maxMCPBody is room for the longest message or canvas, escaped.
	maxMCPBody      = 1 << 20
	headerTimeout   = 10 * time.Second
	readTimeout     = 30 * time.Second
	writeTimeout    = 2 * time.Minute
	shutdownTimeout = 4 * time.Second
)

// Endpoint is a handler and the bearer token that opens it. If either is missing, it is disabled.
type Endpoint struct {
	Token   string
	Handler http.Handler
}

// Route is an endpoint at a pattern of [http.ServeMux].
type Route struct {
	Pattern string
	Endpoint
	MaxBody int64
	// Timeout, if not zero, is how long a request with the right token may take, in place of the usual limits.
	Timeout time.Duration
}

func (r Route) handler() http.Handler {
	if inner := r.Handler; inner != nil && r.Timeout != 0 {
		r.Handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			control, deadline := http.NewResponseController(w), time.Now().Add(r.Timeout)
			_, _ = control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline) // otherwise the usual limits apply
			inner.ServeHTTP(w, req)
		})
	}
	return r.requireToken(r.MaxBody)
}

// Options configure a [Handler].
type Options struct {
	Webhook, ACP, MCP Endpoint
	Routes            []Route
	// Health returns what is wrong, or nil. The error's text is shown to anyone who can connect.
	Health  func() error
	Metrics func(io.Writer)
}

// Handler returns the handler of one agent's endpoints.
func Handler(opts Options) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if err := opts.Health(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.Handle("GET /metrics", metricsHandler(opts.Metrics))
	mux.Handle("POST /webhook", opts.Webhook.requireToken(maxWebhookBody))
	mux.Handle("GET /acp", opts.ACP.requireToken(0))
	mux.Handle("/mcp", opts.MCP.requireToken(maxMCPBody))
	for _, route := range opts.Routes {
		mux.Handle(route.Pattern, route.handler())
	}
	return mux
}

func metricsHandler(write func(io.Writer)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		write(w)
	})
}

// Serve answers on listener until ctx ends, and then waits briefly for what is in progress.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	var active sync.WaitGroup // unlike Shutdown, this covers WebSockets
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			active.Add(1)
			defer active.Done()
			if crossOrigin(r) {
				writeError(w, http.StatusForbidden, "requests from web pages of other origins are refused")
				return
			}
			handler.ServeHTTP(w, r)
		}),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: headerTimeout, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: readTimeout,
		MaxHeaderBytes: 16 << 10,
		ErrorLog:       slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(netutil.LimitListener(listener, maxConnections)) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	shutdown, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	if errors.Is(server.Shutdown(shutdown), context.DeadlineExceeded) {
		return server.Close()
	}
	active.Wait()
	return nil
}

func crossOrigin(r *http.Request) bool {
	origin, err := url.Parse(r.Header.Get("Origin"))
	return r.Header.Get("Origin") != "" && (err != nil || !strings.EqualFold(origin.Host, r.Host))
}

// bearerToken returns a request's token, or "".
func bearerToken(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// IsOneOf reports whether a token is set and is among tokens. The time that it takes tells nothing about them.
func IsOneOf(token string, tokens []string) bool {
	got, matches := sha256.Sum256([]byte(token)), 0 // hashing first hides a token's length too
	for _, candidate := range tokens {
		want := sha256.Sum256([]byte(candidate))
		matches += subtle.ConstantTimeCompare(got[:], want[:])
	}
	return token != "" && matches > 0
}

func (e Endpoint) requireToken(maxBody int64) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case e.Token == "" || e.Handler == nil:
			writeError(w, http.StatusNotFound, "this endpoint is disabled, because its token is not set")
		case !IsOneOf(bearerToken(r), []string{e.Token}):
			writeUnauthorized(w)
		case r.ContentLength > maxBody:
			writeTooLarge(w, maxBody)
		default:
			r.Body = http.MaxBytesReader(w, r.Body, maxBody)
			e.Handler.ServeHTTP(w, r)
		}
	})
}

func writeUnauthorized(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	writeError(w, http.StatusUnauthorized, "this endpoint needs its own bearer token")
}

func writeTooLarge(w http.ResponseWriter, limit int64) {
	writeError(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is too large: the limit is %d bytes", limit))
}

func writeError(w http.ResponseWriter, status int, reason string) {
	writeJSON(w, status, "error", reason)
}

func writeJSON(w http.ResponseWriter, status int, key, value string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{key: value})
}
