package hermes

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/provider"
)

// maxOutput is as much of a tool's result as a person would scroll through.
const maxOutput = 64 << 10

// record is a tool call as the transcript has it.
type record struct {
	invocation
	result   string
	answered bool
	until    float64 // when the model next spoke, by Hermes's clock; 0 if it has not
	live     *call   // the same call as the events told it, once they are paired
}

// ledger joins the calls in a series of rows with their results.
type ledger struct {
	records []*record
	round   int // where the calls of the latest assistant row begin
}

// enter takes the next row, and returns the record that it answers, if any.
func (l *ledger) enter(r row) *record {
	latest := l.records[l.round:]
	if r.role == "tool" {
		// Only the latest calls are searched, as some providers use the same ids in every round.
		if i := slices.IndexFunc(latest, func(rec *record) bool { return !rec.answered && rec.id == r.answers }); i >= 0 {
			latest[i].result, latest[i].answered = r.content, true
			return latest[i]
		}
	}
	if r.role == "assistant" {
		for _, rec := range latest {
			rec.until = r.at
		}
		l.round = len(l.records)
	}
	for _, c := range r.calls {
		l.records = append(l.records, &record{invocation: c})
	}
	return nil
}

// field reads a result that is a JSON object, which Hermes may have followed with notes.
func (r *record) field(name string) gjson.Result {
	if !strings.HasPrefix(r.result, "{") {
		return gjson.Result{}
	}
	return gjson.Get(r.result, name)
}

func (r *record) failed() bool {
	if code := r.field("exit_code"); code.Type == gjson.Number {
		return code.Num != 0
	}
	return r.field("error").Str != "" || r.field("success").Type == gjson.False
}

// fate is the status of a call for which nothing more will come.
func (r *record) fate() runtime.Status {
	if !r.answered || r.failed() {
		return runtime.Failed
	}
	return runtime.Done
}

// output is the readable part of the result.
func (r *record) output() string {
	problem := r.field("error").Str
	for _, name := range []string{"output", "content", "diff"} {
		if text := r.field(name); text.Type == gjson.String {
			return strings.Trim(text.Str+"\n"+problem, "\n")
		}
	}
	return cmp.Or(problem, r.result)
}

// describe adds what the record knows to c.
func (r *record) describe(c runtime.ToolCall) runtime.ToolCall {
	arg := func(name string) string { return gjson.Get(r.args, name).Str }
	c.Name, c.Kind, c.Diff = r.name, provider.Kind(r.name), nil
	if subject := cmp.Or(arg("command"), arg("query"), arg("pattern"), arg("path"), arg("url"), arg("name"), arg("code")); subject != "" || c.Title == "" {
		c.Title = provider.Title(r.name, subject)
	}
	if gjson.Valid(r.args) {
		c.Args = json.RawMessage(r.args)
	}
	if r.answered {
		c.Output, c.Status = clip(r.output(), maxOutput), max(c.Status, r.fate())
	}
	switch {
	case c.Status == runtime.Failed || arg("path") == "":
	case r.name == "write_file":
		c.Diff = &runtime.Diff{Path: arg("path"), New: arg("content")}
	case r.name == "patch" && arg("old_string") != "":
		c.Diff = &runtime.Diff{Path: arg("path"), Old: arg("old_string"), New: arg("new_string")}
	}
	return c
}

// plan reads the result of the todo tool, which is the whole list even when the call changed a part.
func (r *record) plan() (runtime.Plan, bool) {
	if r.name != "todo" || !r.field("todos").IsArray() {
		return nil, false
	}
	plan := runtime.Plan{}
	for _, todo := range r.field("todos").Array() {
		step := runtime.PlanStep{Content: todo.Get("content").Str}
		switch todo.Get("status").Str {
		case "cancelled":
			continue
		case "in_progress":
			step.Status = runtime.Running
		case "completed":
			step.Status = runtime.Done
		}
		plan = append(plan, step)
	}
	return plan, true
}
