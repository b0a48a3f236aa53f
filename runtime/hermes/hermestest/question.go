package hermestest

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/llmapi/llmtest"
)

const (
	// recommended is what Hermes adds to the first of several choices, and takes off an answer.
	recommended = " (Recommended)"
	maxChoices  = 4
	maxAnswer   = 16384 // characters
	// skipped stands for an empty answer, since "" is a timeout.
	skipped = "\x00"
)

// Clarify asks the user a question, on Durable. The tool's result has the answer as user_response.
func Clarify(question string, multiple bool, choices ...string) Reply {
	return Reply{Calls: []Call{{Name: "clarify", Args: object{"question": question, "choices": choices, "multi_select": multiple}}}}
}

func (a *agent) clarify(ctx context.Context, c Call) result {
	args, offered := gjson.Parse(c.Arguments()), []string{}
	for _, choice := range args.Get("choices").Array() {
		offered = append(offered, redact(choice.Str))
	}
	offered = offered[:min(len(offered), maxChoices)]
	if len(offered) > 1 {
		offered[0] += recommended
	}
	question, multiple := args.Get("question").Str, args.Get("multi_select").Bool() && len(offered) > 0
	answer := a.ask(ctx, "clarify", object{"question": redact(question), "choices": offered, "multi_select": multiple})
	body := object{"question": question, "user_response": strings.TrimSuffix(answer, recommended)}
	switch {
	case answer == "":
		body["timed_out"] = true
	case answer == skipped:
		body["user_response"] = ""
	case multiple:
		var list []string
		if json.Unmarshal([]byte(answer), &list) != nil {
			list = strings.Split(answer, ",")
		}
		for i, item := range list {
			list[i] = strings.TrimSuffix(strings.TrimSpace(item), recommended)
		}
		body["user_response"] = list
	}
	return result{body: body}
}

func (r *run) clarify(body gjson.Result) response {
	id, answer := body.Get("request_id").Str, body.Get("answer")
	isAsked := func(p *pendingRequest) bool { return p.kind == "clarify" && p.id == id }
	if refusal := checkDurableAnswer(r, body, "answer"); refusal != nil {
		return *refusal
	}
	switch {
	case !slices.ContainsFunc(r.waiting, isAsked):
		return notPending(r)
	case answer.Type != gjson.String || utf8.RuneCountInString(answer.Str) > maxAnswer:
		return llmtest.Error(http.StatusBadRequest, "invalid_params", "invalid_params")
	case strings.TrimSpace(answer.Str) == "":
		answer.Str = skipped
	}
	r.answer(answer.Str, 1, isAsked)
	return llmtest.OK(object{"status": "resolved", "prompt_id": id})
}

// AnswerElsewhere answers the questions that a server's runs wait on, as another of its clients would.
func AnswerElsewhere(s *Server, answer string) {
	s.locked(func() {
		for _, r := range s.runs {
			r.answer(answer, len(r.waiting), func(p *pendingRequest) bool { return p.kind == "clarify" })
		}
	})
}
