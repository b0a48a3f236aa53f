package hermestest

import (
	"io"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/llmapi/llmtest"
)

// router serves a server's routes, behind the checks that every request passes.
type router struct {
	mux    *http.ServeMux
	server *Server
}

func newRouter(s *Server) router {
	ro, about, runs := router{http.NewServeMux(), s}, discoveryRoutes{s}, runRoutes{s}
	all, newer := []Generation{Classic, Modern, Durable}, []Generation{Modern, Durable}
	ro.add("GET /health", all, ro.json(about.health))
	ro.add("GET /health/detailed", all, ro.json(about.detailedHealth))
	ro.add("GET /v1/capabilities", all, ro.json(about.capabilities))
	ro.add("GET /v1/models", all, ro.json(about.models))
	ro.add("GET /v1/toolsets", all, ro.json(about.toolsets))
	ro.add("GET /v1/skills", all, ro.json(about.skills))
	ro.add("GET /api/model/options", newer, ro.json(modelOptions))
	if !s.omits(SessionRoutes) {
		ro.add("GET /api/sessions/{id}/messages", all, s.threads.queue(ro.json(s.messages)))
		ro.add("GET /api/sessions/{id}", all, s.threads.queue(ro.json(s.sessions.get)))
		ro.add("POST /api/sessions/{id}/fork", all, s.threads.queue(ro.json(s.sessions.fork)))
		ro.add("PATCH /api/sessions/{id}", all, s.threads.queue(ro.json(s.sessions.patch)))
		ro.add("DELETE /api/sessions/{id}", all, s.threads.queue(ro.json(s.sessions.delete)))
		ro.add("GET /api/jobs", all, ro.json(s.Jobs.serveList))
		ro.add("POST /api/jobs/{id}/pause", all, ro.json(s.Jobs.servePause))
		ro.add("POST /api/jobs/{id}/resume", all, ro.json(s.Jobs.serveResume))
		ro.add("DELETE /api/jobs/{id}", all, ro.json(s.Jobs.serveDelete))
		ro.add("GET /api/sessions", all, s.threads.queue(ro.json(s.sessions.list)))
	}
	ro.add("POST /v1/runs", all, ro.json(runs.submit))
	ro.add("GET /v1/runs/{id}", all, ro.ofRun(runs.status))
	ro.add("GET /v1/runs/{id}/events", all, runs.events)
	ro.add("POST /v1/runs/{id}/stop", all, ro.ofRun(runs.stop))
	ro.add("POST /v1/runs/{id}/approval", all, ro.ofRun(runs.approve))
	ro.add("POST /v1/runs/{id}/steer", newer, ro.ofRun((*run).steer))
	ro.add("POST /v1/runs/{id}/clarify", []Generation{Durable}, ro.ofRun((*run).clarify))
	ro.add("POST /v1/runs/{id}/resolve-unknown", []Generation{Durable}, ro.ofRun((*run).resolveUnknown))
	ro.mux.HandleFunc("/", noRoute)
	return ro
}

func noRoute(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, "404: Not Found", http.StatusNotFound)
}

// add serves pattern in the given generations.
func (ro router) add(pattern string, generations []Generation, handle http.HandlerFunc) {
	ro.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		var served bool
		ro.server.locked(func() { served = slices.Contains(generations, ro.server.gen) })
		switch {
		case r.Header.Get("Origin") != "":
			w.WriteHeader(http.StatusForbidden)
		case r.ContentLength > maxBody:
			llmtest.Error(http.StatusRequestEntityTooLarge, "body_too_large", "Request body too large.").Write(w)
		case !served:
			noRoute(w, r)
		case r.URL.Path != "/health" && r.Header.Get("Authorization") != "Bearer "+ro.server.Key():
			llmtest.Error(http.StatusUnauthorized, "invalid_api_key", "Invalid API key").Write(w)
		case len(r.Header.Get("X-Hermes-Session-Key")) > maxSessionID:
			llmtest.Error(http.StatusBadRequest, "", "Session key too long").Write(w)
		default:
			handle(w, r)
		}
	})
}

// json adapts a handler that runs under the lock and gives a whole reply.
func (ro router) json(handle func(*http.Request, gjson.Result) response) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		res := llmtest.Error(http.StatusBadRequest, "", "Invalid JSON")
		if raw, _ := io.ReadAll(r.Body); len(raw) == 0 || gjson.ValidBytes(raw) {
			ro.server.locked(func() { res = handle(r, gjson.ParseBytes(raw)) })
		}
		if res.Status == http.StatusTooManyRequests || res.Status == http.StatusServiceUnavailable {
			w.Header().Set("Retry-After", "1")
		}
		res.Write(w)
	}
}

// ofRun adapts a handler of one known run.
func (ro router) ofRun(handle func(*run, gjson.Result) response) http.HandlerFunc {
	return ro.json(func(r *http.Request, body gjson.Result) response {
		if found := ro.server.known[r.PathValue("id")]; found != nil {
			return handle(found, body)
		}
		return noRun(r.PathValue("id"))
	})
}

func noRun(id string) response {
	return llmtest.Error(http.StatusNotFound, "run_not_found", "Run not found: "+id)
}
