package hermestest

import (
	"context"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/llmapi/llmtest"
)

var choices = []string{"once", "session", "always", "deny"}

// pendingRequest is an approval or a question on which a run waits.
type pendingRequest struct {
	kind, id string
	fields   object
	answer   chan string
	expired  atomic.Bool // by [Server.ExpireRequests]
}

// guard decides whether a command may run, and returns what that adds to the tool's result.
func (a *agent) guard(ctx context.Context, command string) (fields object, allowed bool) {
	switch {
	case !dangerous.MatchString(command):
		return object{}, true
	case a.server.opts.SmartApproval:
		return object{"approval": "Command was flagged (recursive delete) and auto-approved by smart approval."}, true
	}
	blocked := object{"output": "", "exit_code": -1, "status": "blocked"}
	const pattern = "recursive delete"
	request := object{"command": redact(command), "description": pattern, "choices": choices}
	if a.run.gen != Durable {
		request["pattern_key"], request["pattern_keys"] = pattern, []string{pattern}
	}
	switch a.ask(ctx, "approval", request) {
	case "deny":
		blocked["error"] = "BLOCKED: Command denied by user."
	case "":
		blocked["error"] = "BLOCKED: Command timed out without user response."
	default:
		return object{"approval": "Command required approval (recursive delete) and was approved by the user."}, true
	}
	return blocked, false
}

// stopCheck is how often Hermes looks for a stop while it waits. Until it has, an answer still counts.
const stopCheck = time.Second

// ask waits for the client's answer. It is "" after a timeout, for which no event is sent, and "deny" after a stop.
func (a *agent) ask(ctx context.Context, kind string, fields object) string {
	r := a.run
	p := &pendingRequest{kind: kind, fields: fields, answer: make(chan string, 1)}
	a.step(func() {
		p.id = a.server.sessions.newID("req_")
		switch {
		case r.gen == Modern || a.server.opts.IgnoredIDs:
			fields["request_id"] = p.id
		case r.gen == Durable:
			maps.Copy(fields, object{"kind": kind, "prompt_id": p.id, "execution_generation": executionGeneration})
			fields["timeout_s"] = a.server.opts.ApprovalTimeout.Seconds()
		}
		r.waiting = append(r.waiting, p)
		r.Asked++
		if kind == "approval" {
			r.setStatus("waiting_for_approval", "")
		}
		r.emit(kind+".request", fields)
	})
	answer := p.await(ctx, r.process, a.server.opts.ApprovalTimeout)
	a.step(func() {
		if len(p.answer) > 0 {
			answer = <-p.answer
		}
		r.waiting = slices.DeleteFunc(r.waiting, func(other *pendingRequest) bool { return other == p })
		// Only Durable notices a timeout: the others go on saying that they wait.
		if r.gen == Durable {
			if len(r.waiting) == 0 && !r.Stopped {
				r.setStatus("running", "")
			}
			r.emit(kind+".settled", object{"prompt_id": p.id})
		}
	})
	return answer
}

func (p *pendingRequest) await(ctx, process context.Context, timeout time.Duration) string {
	for end := time.Now().Add(timeout); ctx.Err() == nil; {
		if time.Until(end) <= 0 {
			return ""
		}
		select {
		case answer := <-p.answer:
			return answer
		case <-process.Done():
		case <-time.After(min(stopCheck, time.Until(end))):
			if p.expired.Load() {
				end = time.Now()
			}
		}
	}
	return "deny"
}

// answer gives text to the waiting requests that match, oldest first and at most limit of them.
func (r *run) answer(text string, limit int, match func(*pendingRequest) bool) (resolved int) {
	r.waiting = slices.DeleteFunc(r.waiting, func(p *pendingRequest) bool {
		if resolved == limit || !match(p) {
			return false
		}
		resolved++
		if p.kind == "approval" {
			r.Choices = append(r.Choices, text)
		}
		p.answer <- text
		return true
	})
	return resolved
}

func notPending(r *run) response {
	return llmtest.Error(http.StatusConflict, "approval_not_pending", "Run has no pending approval: "+r.ID)
}

func (api runRoutes) approve(r *run, body gjson.Result) response {
	choice, id := body.Get("choice").Str, body.Get("request_id")
	switch {
	case !slices.Contains(choices, choice):
		return llmtest.Error(http.StatusBadRequest, "invalid_approval_choice", "Invalid approval choice")
	case r.gen == Durable:
		return approveDurably(r, body)
	case r.finished:
		return llmtest.Error(http.StatusConflict, "approval_not_active", "Run has no active approval session: "+r.ID)
	}
	limit := 1
	if body.Get("all").Bool() && !api.server.omits(AnswerToAll) {
		limit = len(r.waiting)
	}
	resolved := r.answer(choice, limit, func(p *pendingRequest) bool { return r.gen == Classic || !id.Exists() || id.Str == p.id })
	if resolved == 0 {
		return notPending(r)
	}
	event := object{"choice": choice, "resolved": resolved}
	if r.gen == Modern && id.Exists() {
		event["request_id"] = id.Str
	}
	r.setStatus("running", "")
	r.emit("approval.responded", event)
	return llmtest.OK(object{"object": "hermes.run.approval_response", "run_id": r.ID, "choice": choice, "resolved": resolved})
}

// checkDurableAnswer returns Durable's refusal of an answer whose value is in the given field, or nil.
func checkDurableAnswer(r *run, body gjson.Result, field string) *response {
	generation := body.Get("execution_generation")
	switch {
	case len(body.Map()) != 3 || !body.Get("request_id").Exists() || !generation.Exists() || !body.Get(field).Exists():
		return new(llmtest.Error(http.StatusBadRequest, "invalid_params", "invalid_params"))
	case r.finished || generation.Num != executionGeneration:
		return new(llmtest.Error(http.StatusConflict, "stale_generation", "stale_generation"))
	}
	return nil
}

func approveDurably(r *run, body gjson.Result) response {
	if refusal := checkDurableAnswer(r, body, "choice"); refusal != nil {
		return *refusal
	}
	id := body.Get("request_id").Str
	if r.answer(body.Get("choice").Str, 1, func(p *pendingRequest) bool { return p.kind == "approval" && p.id == id }) == 0 {
		return llmtest.OK(object{"status": "already_resolved", "prompt_id": id})
	}
	return llmtest.OK(object{"status": "resolved", "prompt_id": id})
}

var (
	keyBlock    = regexp.MustCompile(`(?s)-----BEGIN[A-Z ]*PRIVATE KEY-----.*?-----END[A-Z ]*PRIVATE KEY-----`)
	secretValue = regexp.MustCompile(`((?:KEY|TOKEN|SECRET|PASSWORD)\w*=|Bearer )(\S+)`)
)

// redact hides what Hermes would take for a secret, whether or not the shell would run it.
func redact(command string) string {
	command = secretValue.ReplaceAllStringFunc(command, func(match string) string {
		parts := secretValue.FindStringSubmatch(match)
		if value := parts[2]; len(value) >= 18 {
			return parts[1] + value[:6] + "..." + value[len(value)-4:]
		}
		return parts[1] + "***"
	})
	return keyBlock.ReplaceAllString(command, "[REDACTED PRIVATE KEY]")
}
