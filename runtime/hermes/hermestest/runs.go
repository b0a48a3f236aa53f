package hermestest

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/llmapi/llmtest"
)

// run is guarded by the server's lock, apart from the fields that are set before it starts.
type run struct {
	Run
	eventBuffer
	gen         Generation
	key         string
	fingerprint [sha256.Size]byte
	process     context.Context // of the server process that started it
	interrupt   context.CancelFunc
	released    context.Context // ends when the session's next run may start
	release     context.CancelFunc

	begun            bool // its turn has got a thread and started
	finished         bool
	abandoned        bool // its stream has ended, and its turn goes on
	created, updated float64
	lastEvent        string
	outcome          object            // the fields of the terminal event
	waiting          []*pendingRequest // oldest first
	unreadSteers     []string
}

func (r *run) setStatus(status, event string) {
	if !r.finished {
		r.Status, r.lastEvent, r.updated = status, cmp.Or(event, r.lastEvent), now()
	}
}

func (r *run) admission() string { return "adm_" + strings.TrimPrefix(r.ID, "run_") }

// executionGeneration is the same for every run, as none is ever executed twice.
const executionGeneration = 1

var drainingError = llmtest.Error(http.StatusServiceUnavailable, "gateway_draining", "The gateway is shutting down")

// runRoutes are the routes under /v1/runs. Apart from the stream's, its methods need the server's lock.
type runRoutes struct{ server *Server }

func (api runRoutes) submit(req *http.Request, body gjson.Result) response {
	if api.server.draining {
		return drainingError
	}
	r := &run{Run: Run{Session: body.Get("session_id").Str, Instructions: body.Get("instructions").Str, Model: body.Get("model").Str}}
	if api.server.gen >= Modern {
		r.Effort = body.Get("model_options.reasoning_effort").Str
		r.key = req.Header.Get("Idempotency-Key")
		r.fingerprint = sha256.Sum256([]byte(req.Header.Get("X-Hermes-Session-Key") + body.Raw))
		if len(r.key) > 255 || strings.ContainsFunc(r.key, func(c rune) bool { return c < '!' || c > '~' }) {
			return llmtest.Error(http.StatusBadRequest, "invalid_idempotency_key", "Invalid Idempotency-Key")
		}
		if first := api.server.keys[r.key]; first != nil {
			if first.fingerprint != r.fingerprint {
				return llmtest.Error(http.StatusConflict, "idempotency_key_conflict", "The key was used with another request")
			}
			return response{Status: http.StatusAccepted, Body: object{"run_id": first.ID, "status": first.Status, "replayed": true}}
		}
	}
	input := body.Get("input")
	if input.IsArray() {
		input = input.Get("@reverse.0.content")
	}
	prompt := Prompt{Bytes: len(body.Raw)}
	prompt.Input, prompt.Images = llmtest.SplitContent(input)
	for _, m := range body.Get("conversation_history").Array() {
		role, text := m.Get("role"), m.Get("content")
		switch {
		case !role.Exists() || !text.Exists():
			return llmtest.Error(http.StatusBadRequest, "", "conversation_history entries need 'role' and 'content'")
		case text.Type == gjson.Null:
			prompt.History = append(prompt.History, Message{Role: role.Str, Content: "None"})
		case role.Str != "tool":
			prompt.History = append(prompt.History, Message{Role: role.Str, Content: text.String()})
		}
	}
	if rejection, started := api.startRun(r, prompt); !started {
		return rejection
	}
	return response{Status: http.StatusAccepted, Body: object{"run_id": r.ID, "status": "started"}}
}

// startRun starts r, or says why not.
func (api runRoutes) startRun(r *run, prompt Prompt) (response, bool) {
	switch {
	case api.server.opts.MaxRuns > 0 && api.server.active >= api.server.opts.MaxRuns:
		return llmtest.Error(http.StatusTooManyRequests, "rate_limit_exceeded", "Too many concurrent runs"), false
	case prompt.Input == "" && len(prompt.Images) == 0:
		return llmtest.Error(http.StatusBadRequest, "", "No user message found in input"), false
	case api.server.gen == Durable && len(prompt.Images) > maxImages:
		return llmtest.Error(http.StatusBadRequest, "invalid_params", "invalid_params"), false
	case api.server.gen == Durable && api.server.sessions.retired[r.Session]:
		return llmtest.Error(http.StatusConflict, "not_found", "not_found"), false
	case !validSessionID(r.Session):
		return llmtest.Error(http.StatusBadRequest, "", "Invalid session ID"), false
	}
	var id [16]byte
	_, _ = rand.Read(id[:])
	r.ID, r.Input, r.gen, r.process, r.created = fmt.Sprintf("run_%x", id), prompt.Input, api.server.gen, api.server.process, now()
	r.Session = cmp.Or(r.Session, r.ID)
	if !api.server.opts.Unrecorded {
		r.History = prompt.History
	}
	r.setStatus("running", "")
	ctx, interrupt := context.WithCancel(api.server.process)
	r.interrupt = interrupt
	r.released, r.release = context.WithCancel(context.Background())
	api.server.runs, api.server.known[r.ID] = append(api.server.runs, r), r
	if r.key != "" {
		api.server.keys[r.key] = r
	}
	api.server.active++

	a := &agent{server: api.server, run: r, session: r.Session, prompt: prompt, restricted: api.server.tools.Toolsets != nil}
	if api.server.gen >= Modern {
		a.session = api.server.sessions.resolve(r.Session)
	}
	if last := api.server.sessions.session(a.session).last; api.server.gen == Durable && last != nil && last.released.Err() == nil {
		a.after = last.released
		r.setStatus("queued", "")
		if last.Status == "unknown" {
			r.emit("run.failed", object{"error": "unknown_execution"})
			r.abandoned = true
		}
	}
	api.server.sessions.session(a.session).last = r
	a.prompt.Model, a.prompt.Tools = api.server.resolveModel(r.Model), api.server.tools.offered()
	a.prompt.System = strings.TrimSpace("You are a stand-in for Hermes.\n\n" + r.Instructions)
	api.server.agents.Go(func() {
		defer interrupt()
		a.execute(ctx)
	})
	return response{}, true
}

func (api runRoutes) status(r *run, _ gjson.Result) response {
	status := object{"run_id": r.ID, "status": r.Status, "session_id": r.Session}
	maps.Copy(status, r.outcome)
	if r.gen == Durable {
		if r.Status == "stopping" {
			status["status"] = "running"
		}
		pending := []object{}
		for _, p := range r.waiting {
			pending = append(pending, p.fields)
		}
		maps.Copy(status, object{"pending_controls": pending, "admission_id": r.admission(), "execution_generation": executionGeneration})
		if problem, failed := status["error"]; failed { // it is built from the stored result, not from the last event
			status["output"] = problem
			delete(status, "error")
		}
		for _, field := range []string{"completed", "partial", "turn_exit_reason"} {
			delete(status, field)
		}
		return llmtest.OK(status)
	}
	maps.Copy(status, object{"object": "hermes.run", "model": cmp.Or(r.Model, profileName), "created_at": r.created, "updated_at": r.updated})
	if r.lastEvent != "" {
		status["last_event"] = r.lastEvent
	}
	if api.server.omits(StatusClock) {
		delete(status, "updated_at")
		delete(status, "last_event")
	}
	if r.gen == Modern && r.Status == "waiting_for_approval" && len(r.waiting) > 0 {
		status["approval"] = r.waiting[len(r.waiting)-1].fields
	}
	return llmtest.OK(status)
}

func (api runRoutes) stop(r *run, body gjson.Result) response {
	switch {
	case r.Status == "unknown":
		return llmtest.Error(http.StatusConflict, "unknown_execution", "unknown_execution")
	case r.finished && r.gen == Classic:
		return noRun(r.ID)
	case r.finished:
		return api.status(r, body)
	}
	queued := r.gen == Durable && r.Status == "queued"
	api.requestStop(r)
	if queued { // it is taken off the queue before the reply
		r.Status = "cancelled"
		return api.status(r, body)
	}
	return llmtest.OK(object{"run_id": r.ID, "status": "stopping"})
}

func (api runRoutes) requestStop(r *run) {
	r.Stopped = true
	r.setStatus("stopping", "run.stopping")
	if api.server.stopDelay == 0 {
		r.interrupt()
	} else {
		time.AfterFunc(api.server.stopDelay, r.interrupt)
	}
}

// maxSteer is where Hermes silently cuts a steer, in characters.
const maxSteer = 65_536

func (r *run) steer(body gjson.Result) response {
	text := strings.TrimSpace(fmt.Sprintf("%.*s", maxSteer, body.Get("input").Str))
	switch {
	case r.Status != "running" && (r.gen != Durable || r.Status != "waiting_for_approval"): // Durable calls a run that waits running
		return llmtest.Error(http.StatusConflict, "run_not_accepting_steer", "Run is not accepting steer input: "+r.ID)
	case text == "":
		return llmtest.Error(http.StatusBadRequest, "invalid_steer_input", "Missing steer text")
	}
	r.Steers, r.unreadSteers = append(r.Steers, text), append(r.unreadSteers, text)
	r.emit("run.steered", object{"accepted": true})
	return llmtest.OK(object{"object": "hermes.run.steer", "run_id": r.ID, "accepted": true})
}

func (r *run) resolveUnknown(body gjson.Result) response {
	switch {
	case len(body.Map()) != 2 || body.Get("admission_id").Str != r.admission():
		return llmtest.Error(http.StatusBadRequest, "invalid_params", "invalid_params")
	case r.Status != "unknown" || body.Get("execution_generation").Num != executionGeneration:
		return llmtest.Error(http.StatusConflict, "stale_generation", "stale_generation")
	}
	r.Status = "cancelled"
	r.release()
	return llmtest.OK(object{"admission_id": r.admission(), "status": "terminal", "outcome": "interrupted"})
}
