package project

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"buzz-hermes-acp/runtime"
)

// reportTimeout is how long after a call has arrived its turn may still report it. The two come by
// different connections, and Hermes sends the report first.
const reportTimeout = 2 * time.Second

var errForeignCall = errors.New("this call was refused, because the turn that has the project did not report making it. " +
	"The project's tools cannot be used from another conversation, a sub-agent or a script")

// callLog proves that a call comes from the turn that has the project. An MCP call names no caller, and its token
// can leak through Hermes's memory. So a call runs only while the turn's own events report one like it, and once for each report.
type callLog struct {
	mu      sync.Mutex
	open    []runtime.ToolCall // reported, not ended and not claimed
	claimed map[string]bool    // by id
	changed chan struct{}      // closed and replaced when open gets an entry
	// suspicious is set by a refusal. From then on all arguments must match, which costs a read of the transcript.
	suspicious bool
}

func newCallLog() *callLog {
	return &callLog{claimed: map[string]bool{}, changed: make(chan struct{})}
}

// definitionOf returns the project's tool that a backend knows by a name such as mcp__buzz__project_read.
func definitionOf(name string) (definition, bool) {
	i := slices.IndexFunc(definitions(), func(def definition) bool {
		return name == def.Name() || strings.HasPrefix(name, "mcp_") && strings.HasSuffix(name, "_"+def.Name())
	})
	if i < 0 {
		return definition{}, false
	}
	return definitions()[i], true
}

// describe turns a backend's report of a call into one for the user, without the token.
func (def definition) describe(call runtime.ToolCall) runtime.ToolCall {
	call.Name, call.Kind, call.Title = def.Name(), def.kind, title(def, call.Subject)
	if call.Args != nil {
		call.Args, _ = sjson.DeleteBytes(call.Args, tokenArgument) // the path is valid
	}
	return call
}

// watch is a [runtime.Loan]'s Watch. Once a call is claimed, only its [operation] describes it.
func (l *callLog) watch(call runtime.ToolCall) (runtime.ToolCall, bool) {
	def, ours := definitionOf(call.Name)
	if call.Lent {
		return call, true
	} else if !ours {
		return markHostCall(call)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.claimed[call.ID] {
		return call, false
	}
	call = def.describe(call)
	l.open = slices.DeleteFunc(l.open, func(c runtime.ToolCall) bool { return c.ID == call.ID })
	if call.Status < runtime.Done {
		l.open = append(l.open, call)
		close(l.changed)
		l.changed = make(chan struct{})
	}
	return call, true
}

// claim waits for the report of a call, and returns its id.
func (l *callLog) claim(ctx context.Context, tool string, args json.RawMessage) (string, error) {
	for timeout := time.After(reportTimeout); ; {
		id, changed := l.take(tool, args)
		if id != "" {
			return id, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return "", ctx.Err()
		case <-timeout:
			l.mu.Lock()
			defer l.mu.Unlock()
			l.suspicious = true
			return "", errForeignCall
		}
	}
}

// take claims a matching report, or returns the channel that tells of the next one.
func (l *callLog) take(tool string, args json.RawMessage) (id string, changed <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.open, func(c runtime.ToolCall) bool {
		return c.Name == tool && (sameJSON(c.Args, args) || !l.suspicious && isPreviewOf(c.Subject, args))
	})
	if i < 0 {
		return "", l.changed
	}
	id = l.open[i].ID
	l.open, l.claimed[id] = slices.Delete(l.open, i, i+1), true
	return id, nil
}

func sameJSON(a, b json.RawMessage) bool {
	return reflect.DeepEqual(gjson.ParseBytes(a).Value(), gjson.ParseBytes(b).Value())
}

// isPreviewOf reports whether a [runtime.ToolCall]'s subject is that of a call with these arguments.
func isPreviewOf(subject string, args json.RawMessage) bool {
	subject = strings.Join(strings.Fields(subject), " ")
	whole := strings.Join(strings.Fields(mainArgument(args)), " ")
	start, cut := strings.CutSuffix(subject, "...")
	return subject == whole || cut && strings.HasPrefix(whole, start)
}

// mainArgument returns the argument that Hermes shows as a call's preview.
func mainArgument(args json.RawMessage) string {
	for _, value := range gjson.GetManyBytes(args, "query", "command", "path") {
		if value.Exists() {
			return value.String()
		}
	}
	return ""
}
