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
)

// run is guarded by the server's lock, apart from the fields that are set before it starts.
type run struct {
	Run
	feed
	gen         Generation
	chat        bool // it came as a chat completion
	key         string
	fingerprint [sha256.Size]byte
	life        context.Context // of the incarnation that started it
	interrupt   context.CancelFunc
	settled     context.Context // ends when the session's next run may start
	release     context.CancelFunc

	over             bool
	created, updated float64
	lastEvent        string
	outcome          object     // the fields of the terminal event
	waiting          []*control // oldest first
	unread           []string   // steers
}

func (r *run) setStatus(status, event string) {
	if !r.over {
		r.Status, r.lastEvent, r.updated = status, cmp.Or(event, r.lastEvent), now()
	}
}

func (r *run) admission() string { return "adm_" + strings.TrimPrefix(r.ID, "run_") }

// executionGeneration is the same for every run, as none is ever executed twice.
const executionGeneration = 1

// The methods below need the server's lock.

func (s *Server) submit(req *http.Request, body gjson.Result) response {
	r := &run{Run: Run{Session: body.Get("session_id").Str, Instructions: body.Get("instructions").Str, Model: body.Get("model").Str}}
	if s.gen >= Modern {
		r.Effort = body.Get("model_options.reasoning_effort").Str
		r.key = req.Header.Get("Idempotency-Key")
		r.fingerprint = sha256.Sum256([]byte(req.Header.Get("X-Hermes-Session-Key") + body.Raw))
		if len(r.key) > 255 || strings.ContainsFunc(r.key, func(c rune) bool { return c < '!' || c > '~' }) {
			return refuse(http.StatusBadRequest, "invalid_idempotency_key", "Invalid Idempotency-Key")
		}
		if first := s.keys[r.key]; first != nil {
			if first.fingerprint != r.fingerprint {
				return refuse(http.StatusConflict, "idempotency_key_conflict", "The key was used with another request")
			}
			return response{http.StatusAccepted, object{"run_id": first.ID, "status": first.Status, "replayed": true}}
		}
	}
	input := body.Get("input")
	if input.IsArray() {
		input = input.Get("@reverse.0.content")
	}
	prompt := Prompt{Bytes: len(body.Raw)}
	prompt.Input, prompt.Images = content(input)
	for _, m := range body.Get("conversation_history").Array() {
		role, text := m.Get("role"), m.Get("content")
		switch {
		case !role.Exists() || !text.Exists():
			return refuse(http.StatusBadRequest, "", "conversation_history entries need 'role' and 'content'")
		case text.Type == gjson.Null:
			prompt.History = append(prompt.History, Message{role.Str, "None"})
		case role.Str != "tool":
			prompt.History = append(prompt.History, Message{role.Str, text.String()})
		}
	}
	if refusal, admitted := s.admit(r, prompt); !admitted {
		return refusal
	}
	return response{http.StatusAccepted, object{"run_id": r.ID, "status": "started"}}
}

// admit starts r, or says why not.
func (s *Server) admit(r *run, prompt Prompt) (response, bool) {
	switch {
	case s.opts.MaxRuns > 0 && s.active >= s.opts.MaxRuns:
		return refuse(http.StatusTooManyRequests, "rate_limit_exceeded", "Too many concurrent runs"), false
	case prompt.Input == "" && len(prompt.Images) == 0:
		return refuse(http.StatusBadRequest, "", "No user message found in input"), false
	case !validSessionID(r.Session):
		return refuse(http.StatusBadRequest, "", "Invalid session ID"), false
	}
	var id [16]byte
	_, _ = rand.Read(id[:])
	r.ID, r.Input, r.gen, r.life, r.created = fmt.Sprintf("run_%x", id), prompt.Input, s.gen, s.life, now()
	r.Session = cmp.Or(r.Session, r.ID)
	if !s.opts.Unrecorded {
		r.History = prompt.History
	}
	r.setStatus("running", "")
	ctx, interrupt := context.WithCancel(s.life)
	r.interrupt = interrupt
	r.settled, r.release = context.WithCancel(context.Background())
	s.runs, s.known[r.ID] = append(s.runs, r), r
	if r.key != "" {
		s.keys[r.key] = r
	}
	s.active++

	a := &agent{server: s, run: r, session: r.Session, prompt: prompt}
	if s.gen >= Modern {
		a.session = s.resolve(r.Session)
	}
	if last := s.session(a.session).last; s.gen == Durable && last != nil && last.settled.Err() == nil {
		a.after = last.settled
		r.setStatus("queued", "")
	}
	s.session(a.session).last = r
	a.prompt.Model, a.prompt.Tools = s.answering(r.Model), toolNames
	a.prompt.System = strings.TrimSpace("You are a stand-in for Hermes.\n\n" + r.Instructions)
	s.agents.Go(func() {
		defer interrupt()
		a.turn(ctx)
	})
	return response{}, true
}

func (s *Server) status(r *run, _ gjson.Result) response {
	status := object{"run_id": r.ID, "status": r.Status, "session_id": r.Session}
	maps.Copy(status, r.outcome)
	if r.gen == Durable {
		pending := []object{}
		for _, c := range r.waiting {
			pending = append(pending, c.fields)
		}
		maps.Copy(status, object{"pending_controls": pending, "admission_id": r.admission(), "execution_generation": executionGeneration})
		if problem, failed := status["error"]; failed { // it is built from the stored result, not from the last event
			status["output"] = problem
			delete(status, "error")
		}
		return ok(status)
	}
	maps.Copy(status, object{"object": "hermes.run", "model": cmp.Or(r.Model, profileName), "created_at": r.created, "updated_at": r.updated})
	if r.lastEvent != "" {
		status["last_event"] = r.lastEvent
	}
	if s.omits(StatusClock) {
		delete(status, "updated_at")
		delete(status, "last_event")
	}
	if r.gen == Modern && r.Status == "waiting_for_approval" && len(r.waiting) > 0 {
		status["approval"] = r.waiting[len(r.waiting)-1].fields
	}
	return ok(status)
}

func (s *Server) stop(r *run, body gjson.Result) response {
	switch {
	case r.Status == "unknown":
		return refuse(http.StatusConflict, "unknown_execution", "unknown_execution")
	case r.over && r.gen == Classic:
		return noRun(r.ID)
	case r.over:
		return s.status(r, body)
	}
	s.halt(r)
	return ok(object{"run_id": r.ID, "status": "stopping"})
}

func (s *Server) halt(r *run) {
	r.Stopped = true
	r.setStatus("stopping", "run.stopping")
	if s.stopDelay == 0 {
		r.interrupt()
	} else {
		time.AfterFunc(s.stopDelay, r.interrupt)
	}
}

func (s *Server) steer(r *run, body gjson.Result) response {
	text := strings.TrimSpace(clip(body.Get("input").Str))
	switch {
	case r.Status != "running":
		return refuse(http.StatusConflict, "run_not_accepting_steer", "Run is not accepting steer input: "+r.ID)
	case text == "":
		return refuse(http.StatusBadRequest, "invalid_steer_input", "Missing steer text")
	}
	r.Steers, r.unread = append(r.Steers, text), append(r.unread, text)
	r.emit("run.steered", object{"accepted": true})
	return ok(object{"object": "hermes.run.steer", "run_id": r.ID, "accepted": true})
}

func (s *Server) resolveUnknown(r *run, body gjson.Result) response {
	switch {
	case len(body.Map()) != 2 || body.Get("admission_id").Str != r.admission():
		return refuse(http.StatusBadRequest, "invalid_params", "invalid_params")
	case r.Status != "unknown" || body.Get("execution_generation").Num != executionGeneration:
		return refuse(http.StatusConflict, "stale_generation", "stale_generation")
	}
	r.Status = "cancelled"
	r.release()
	return ok(object{"admission_id": r.admission(), "status": "terminal", "outcome": "interrupted"})
}
