package tools

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"buzz-hermes-acp/runtime/check"
)

// callThrough calls a forwarded tool twice, so that the second call finds an open connection. It returns that one's error.
func callThrough(ctx context.Context, second http.HandlerFunc) (said string, calls int32) {
	var count atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		check.Must(io.Copy(io.Discard, r.Body))
		if count.Add(1) > 1 {
			second(w, r)
		}
	}))
	defer server.Close()
	tool := Remote{URL: server.URL, HTTP: server.Client()}.Forwarding([]*Tool{repeatTool()})[0]
	_, _ = tool.Call(ctx, []byte("{}"))
	_, err := tool.Call(ctx, []byte("{}"))
	return fmt.Sprint(err), count.Load() - 1
}

func TestAForwardedCallThatArrivedIsNotRepeatedOrSaidToHaveDoneNothing(t *testing.T) {
	said, calls := callThrough(t.Context(), func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	check.Contains(t, said, "may or may not have taken effect")
	check.Equal(t, "calls", calls, 1)
}

func TestCancellingAForwardedCallEndsItsRequest(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	said, _ := callThrough(ctx, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	check.Contains(t, said, "canceled")
}

func TestAStoppedAgentIsNotTakenForAWrongSetUp(t *testing.T) {
	said, _ := callThrough(t.Context(), func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	check.Lacks(t, said, "init")
}
