package llmtest

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"
)

// Local is a [Model] with a small context, which behaves as a server on a user's own machine does.
type Local struct {
	*Model
	// Context is the size of the context, in tokens. A digit is one token, and so are four other bytes.
	Context atomic.Int64
	// Overflows counts the requests that did not fit.
	Overflows atomic.Int64
}

func newLocal(tokens int64, script Script) (*Local, *http.ServeMux) {
	l := &Local{Model: &Model{script: script}}
	l.Context.Store(tokens)
	return l, http.NewServeMux()
}

// StartLlamaCpp imitates llama-server: it has one model, answers to any name, and refuses a request that does not fit.
// It closes a connection after a stream without saying so, and here that is always just too late for the client to see.
func StartLlamaCpp(tokens int64, script Script) *Local {
	l, mux := newLocal(tokens, script)
	type streamedKey struct{}
	mux.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) {
		meta := Object{"n_ctx": l.Context.Load(), "n_ctx_train": ContextLength}
		OK(Object{"object": "list", "data": []Object{{"id": DefaultModel, "owned_by": "llamacpp", "meta": meta}}}).Write(w)
	})
	mux.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		body := readBody(r)
		streamed, _ := r.Context().Value(streamedKey{}).(*atomic.Bool)
		if streamed.Load() {
			panic(http.ErrAbortHandler)
		}
		used, size := countTokens(body), l.Context.Load()
		if used < size {
			streamed.Store(true)
			l.answer(w, r, body, usageOf(used))
			return
		}
		l.Overflows.Add(1)
		message := fmt.Sprintf("request (%d tokens) exceeds the available context size (%d tokens), try increasing it", used, size)
		Response{http.StatusBadRequest, Object{"error": Object{"code": http.StatusBadRequest, "message": message, "type": "exceed_context_size_error"}}}.Write(w)
	})
	l.http = httptest.NewUnstartedServer(mux)
	// An address would not do to tell connections apart, since a new one can get the port of a closed one.
	l.http.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		return context.WithValue(ctx, streamedKey{}, &atomic.Bool{})
	}
	l.http.Start()
	return l
}

// StartOllama imitates Ollama. It has two models, and tells the context only of one that is loaded.
// It answers a request that does not fit, and only the count of tokens shows that it was cut.
func StartOllama(tokens int64, script Script) *Local {
	l, mux := newLocal(tokens, script)
	var loaded atomic.Pointer[string]
	load := func(w http.ResponseWriter, body gjson.Result) bool {
		name := strings.TrimSuffix(body.Get("model").Str, ":latest")
		if name != DefaultModel && name != FastModel {
			Error(http.StatusNotFound, "", "model '"+name+"' not found").Write(w)
			return false
		}
		loaded.Store(new(name + ":latest"))
		return true
	}
	mux.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) {
		OK(Object{"data": []Object{{"id": DefaultModel + ":latest", "owned_by": "library"}, {"id": FastModel + ":latest", "owned_by": "library"}}}).Write(w)
	})
	mux.HandleFunc("POST /api/generate", func(w http.ResponseWriter, r *http.Request) {
		if load(w, readBody(r)) {
			OK(Object{"done": true, "done_reason": "load"}).Write(w)
		}
	})
	mux.HandleFunc("GET /api/ps", func(w http.ResponseWriter, _ *http.Request) {
		models := []Object{}
		if name := loaded.Load(); name != nil {
			models = append(models, Object{"name": *name, "context_length": l.Context.Load()})
		}
		OK(Object{"models": models}).Write(w)
	})
	mux.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		body := readBody(r)
		used, size := countTokens(body), l.Context.Load()
		if used > size {
			l.Overflows.Add(1)
		}
		if load(w, body) {
			l.answer(w, r, body, usageOf(min(used, size)))
		}
	})
	l.http = httptest.NewServer(mux)
	return l
}

// readBody returns a request's JSON, which does not exist if the body is anything else.
func readBody(r *http.Request) gjson.Result {
	raw, err := io.ReadAll(r.Body)
	if err != nil || !gjson.ValidBytes(raw) {
		return gjson.Result{}
	}
	return gjson.ParseBytes(raw)
}

func countTokens(body gjson.Result) int64 {
	const perToken = 4
	var weight int64
	for _, b := range []byte(body.Get("messages").Raw + body.Get("tools").Raw) {
		weight++
		if '0' <= b && b <= '9' {
			weight += perToken - 1
		}
	}
	return weight / perToken
}

func usageOf(input int64) Object {
	return Object{"prompt_tokens": input, "completion_tokens": OutputTokens, "total_tokens": input + OutputTokens}
}
