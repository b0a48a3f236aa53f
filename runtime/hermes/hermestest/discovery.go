package hermestest

import (
	"cmp"
	"net/http"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/llmapi/llmtest"
)

// discoveryRoutes tell a client what the server is and offers. Its methods need the server's lock.
type discoveryRoutes struct{ server *Server }

func (d discoveryRoutes) health(*http.Request, gjson.Result) response {
	version := map[Generation]string{Classic: "0.19.0", Modern: "0.22.0", Durable: "0.23.0"}[d.server.gen]
	return llmtest.OK(object{"status": "ok", "platform": profileName, "version": version})
}

func (d discoveryRoutes) detailedHealth(*http.Request, gjson.Result) response {
	state := "running"
	if d.server.draining {
		state = "draining"
	}
	queues := object{"status": "ok", "active_api_runs": d.server.active}
	return llmtest.OK(object{
		"status": "ok", "gateway_state": state, "pid": d.server.opts.PID, "readiness": object{"checks": object{"background_queues": queues}},
	})
}

func (d discoveryRoutes) capabilities(*http.Request, gjson.Result) response {
	features := object{"chat_completions": true, "chat_completions_streaming": true, "session_resources": !d.server.omits(SessionFlag), "skills_api": true}
	for _, flag := range []string{"run_submission", "run_status", "run_events_sse", "run_stop"} {
		features[flag] = true
	}
	features["run_approval_response"] = !d.server.omits(ApprovalFlag)
	if d.server.gen >= Modern {
		features["run_steer"], features["model_options"] = true, true
		features["runs_idempotency"] = object{"supported": true, "durable": true, "retention_seconds": 86400}
		if d.server.omits(KeyDetails) {
			features["runs_idempotency"] = object{"supported": true}
		}
	}
	if d.server.gen == Durable {
		features["run_unknown_resolution"] = true
	}
	return llmtest.OK(object{"object": "hermes.api_server.capabilities", "model": profileName, "features": features})
}

// models lists the name of the profile that answers, and then the model routes.
func (d discoveryRoutes) models(*http.Request, gjson.Result) response {
	name := cmp.Or(d.server.name, profileName)
	return llmtest.OK(object{"object": "list", "data": []object{
		{"id": name, "object": "model", "root": name, "parent": nil},
		{"id": "fast", "object": "model", "root": FastModel, "parent": name},
	}})
}

func modelOptions(*http.Request, gjson.Result) response {
	return llmtest.OK(object{"model": DefaultModel, "provider": "custom", "providers": []object{
		{"slug": "custom", "name": "Custom", "is_current": true, "models": []string{DefaultModel, FastModel}},
		{"slug": "other", "name": "Other", "is_current": false, "models": []string{"elsewhere"}},
	}})
}

// resolveModel returns the model that a request for name reaches. Older servers ignore a name that
// is no route, and newer ones pass it on.
func (s *Server) resolveModel(name string) string {
	switch {
	case name == "fast":
		return FastModel
	case name == "" || name == profileName || s.gen < Modern:
		return DefaultModel
	}
	return name
}

func (d discoveryRoutes) skills(*http.Request, gjson.Result) response {
	if d.server.gen == Durable {
		return llmtest.Error(http.StatusInternalServerError, "", "Failed to enumerate skills")
	}
	data := []object{}
	for _, skill := range d.server.opts.Skills {
		data = append(data, object{"name": skill.Name, "description": skill.Description, "category": nil})
	}
	return llmtest.OK(object{"object": "list", "data": data})
}
