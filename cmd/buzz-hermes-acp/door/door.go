// Package door is the HTTP listener: health, metrics, and the three doors, each behind a token of its own.
package door

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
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
	maxMCPBody   = 1 << 20
	headerLimit  = 10 * time.Second
	readLimit    = 30 * time.Second
	writeLimit   = 2 * time.Minute
	shutdownWait = 4 * time.Second
)

// Door is a handler and the bearer token that opens it. Without both it is shut.
type Door struct {
	Token   string
	Handler http.Handler
}

// Options configure [Serve].
type Options struct {
	Webhook, ACP, MCP Door
	// Health returns what is wrong, or nil. Its words are shown to anyone who can connect.
	Health  func() error
	Metrics func(io.Writer)
	Log     *slog.Logger
}

// Serve answers on listener until ctx ends, and then waits briefly for what is in progress.
func Serve(ctx context.Context, listener net.Listener, opts Options) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if err := opts.Health(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		opts.Metrics(w)
	})
	mux.Handle("POST /webhook", opts.Webhook.guard(maxWebhookBody))
	mux.Handle("GET /acp", opts.ACP.guard(0))
	mux.Handle("/mcp", opts.MCP.guard(maxMCPBody))

	var active sync.WaitGroup // unlike Shutdown, this covers WebSockets
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			active.Add(1)
			defer active.Done()
			if foreign(r) {
				refuse(w, http.StatusForbidden, "requests from web pages of other origins are refused")
				return
			}
			mux.ServeHTTP(w, r)
		}),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: headerLimit, ReadTimeout: readLimit, WriteTimeout: writeLimit, IdleTimeout: readLimit, MaxHeaderBytes: 16 << 10,
		ErrorLog: slog.NewLogLogger(opts.Log.Handler(), slog.LevelDebug),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(netutil.LimitListener(listener, maxConnections)) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownWait)
	defer cancel()
	if errors.Is(server.Shutdown(ending), context.DeadlineExceeded) {
		return server.Close()
	}
	active.Wait()
	return nil
}

func foreign(r *http.Request) bool {
	origin, err := url.Parse(r.Header.Get("Origin"))
	return r.Header.Get("Origin") != "" && (err != nil || !strings.EqualFold(origin.Host, r.Host))
}

func (d Door) guard(maxBody int64) http.Handler {
	want := sha256.Sum256([]byte(d.Token)) // hashing first hides the token's length too
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(strings.TrimSpace(token)))
		switch {
		case d.Token == "" || d.Handler == nil:
			refuse(w, http.StatusNotFound, "this door is shut, because its token is not set")
		case subtle.ConstantTimeCompare(got[:], want[:]) != 1 || !strings.EqualFold(scheme, "Bearer"):
			w.Header().Set("WWW-Authenticate", "Bearer")
			refuse(w, http.StatusUnauthorized, "this door needs its own bearer token")
		case r.ContentLength > maxBody:
			refuse(w, http.StatusRequestEntityTooLarge, "the body is too large")
		default:
			r.Body = http.MaxBytesReader(w, r.Body, maxBody)
			d.Handler.ServeHTTP(w, r)
		}
	})
}

func refuse(w http.ResponseWriter, status int, reason string) { reply(w, status, "error", reason) }

func reply(w http.ResponseWriter, status int, key, value string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{key: value})
}
