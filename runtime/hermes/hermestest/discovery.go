package hermestest

import (
	"cmp"
	"net/http"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/llmapi/llmtest"
)

func (s *Server) health(*http.Request, gjson.Result) response {
	version := map[Generation]string{Classic: "0.19.0", Modern: "0.22.0", Durable: "0.23.0"}[s.gen]
	return llmtest.OK(object{"status": "ok", "platform": profileName, "version": version})
}

func (s *Server) detailedHealth(*http.Request, gjson.Result) response {
	state := "running"
	if s.draining {
		state = "draining"
	}
	queues := object{"status": "ok", "active_api_runs": s.active}
	return llmtest.OK(object{"status": "ok", "gateway_state": state, "readiness": object{"checks": object{"background_queues": queues}}})
}

func (s *Server) capabilities(*http.Request, gjson.Result) response {
	features := object{"chat_completions": true, "chat_completions_streaming": true, "session_resources": !s.omits(SessionFlag), "skills_api": true}
	for _, flag := range []string{"run_submission", "run_status", "run_events_sse", "run_stop"} {
		features[flag] = true
	}
	features["run_approval_response"] = !s.omits(ApprovalFlag)
	if s.gen >= Modern {
		features["run_steer"], features["model_options"] = true, true
		features["runs_idempotency"] = object{"supported": true, "durable": true, "retention_seconds": 86400}
		if s.omits(KeyDetails) {
			features["runs_idempotency"] = object{"supported": true}
		}
	}
	if s.gen == Durable {
		features["run_unknown_resolution"] = true
	}
	return llmtest.OK(object{"object": "hermes.api_server.capabilities", "model": profileName, "features": features})
}

// models lists the name of the profile that answers, and then the model routes.
func models(s *Server) func(*http.Request, gjson.Result) response {
	return func(*http.Request, gjson.Result) response {
		name := cmp.Or(s.name, profileName)
		return llmtest.OK(object{"object": "list", "data": []object{
			{"id": name, "object": "model", "root": name, "parent": nil},
			{"id": "fast", "object": "model", "root": FastModel, "parent": name},
		}})
	}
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

func (s *Server) skills(*http.Request, gjson.Result) response {
	if s.gen == Durable {
		return llmtest.Error(http.StatusInternalServerError, "", "Failed to enumerate skills")
	}
	data := []object{}
	for _, skill := range s.opts.Skills {
		data = append(data, object{"name": skill.Name, "description": skill.Description, "category": nil})
	}
	return llmtest.OK(object{"object": "list", "data": data})
}
