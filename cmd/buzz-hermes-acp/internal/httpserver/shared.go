package httpserver

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
)

// Tenant is one of the agents that share a listener.
type Tenant struct {
	Name string
	// Tokens are those of its endpoints. No other tenant may have one of them.
	Tokens []string
	// Handler is its [Handler], or nil while it is stopped.
	Handler http.Handler
	// Health is as in [Options].
	Health func() error
}

// Shared returns the handler of a listener that several agents share. A request goes to the agent whose
// token it carries, so the endpoints have the paths that they have for a single agent.
func Shared(tenants func() []Tenant, metrics func(io.Writer)) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, r *http.Request) { writeHealth(w, r, tenants()) })
	mux.Handle("GET /metrics", metricsHandler(metrics))
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		all := tenants()
		i := slices.IndexFunc(all, func(t Tenant) bool { return IsOneOf(bearerToken(r), t.Tokens) })
		switch {
		case i < 0:
			writeUnauthorized(w)
		case all[i].Handler == nil:
			writeError(w, http.StatusServiceUnavailable, "the agent "+all[i].Name+" is stopped")
		default:
			all[i].Handler.ServeHTTP(w, r)
		}
	})
	return mux
}

// writeHealth reports on every tenant, or on the one that the query names, and fails if any of those does.
func writeHealth(w http.ResponseWriter, r *http.Request, tenants []Tenant) {
	if query := r.URL.Query(); query.Has("agent") {
		tenants = slices.DeleteFunc(tenants, func(t Tenant) bool { return !strings.EqualFold(t.Name, query.Get("agent")) })
	}
	if len(tenants) == 0 {
		http.Error(w, "there is no such agent", http.StatusNotFound)
		return
	}
	var problems []string
	for _, t := range tenants {
		if err := t.Health(); err != nil {
			problems = append(problems, fmt.Sprintf("%s: %v", t.Name, err))
		}
	}
	if len(problems) > 0 {
		http.Error(w, strings.Join(problems, "\n"), http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n")
}

// Until returns a handler whose requests also end when ctx does.
func Until(ctx context.Context, handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		both, end := context.WithCancelCause(r.Context())
		defer end(nil)
		defer context.AfterFunc(ctx, func() { end(context.Cause(ctx)) })()
		handler.ServeHTTP(w, r.WithContext(both))
	})
}
