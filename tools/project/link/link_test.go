package link

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"buzz-hermes-acp/runtime/check"
)

// connect lends a handler to a hub over a socket. It returns the functions that break the socket and that end the loan.
func connect(t *testing.T, handle Handler) (hub *Hub, cut, end func()) {
	hub = &Hub{}
	var cancelRequest atomic.Pointer[context.CancelFunc]
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		cancelRequest.Store(&cancel)
		hub.ServeHTTP(w, r.WithContext(ctx))
	}))
	t.Cleanup(server.Close)
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	check.NoError(t, Client{URL: server.URL, Log: slog.New(slog.DiscardHandler)}.Lend(ctx, "mine", handle))
	return hub, func() { (*cancelRequest.Load())() }, cancel
}

func TestCallsReachOnlyTheirLoanWhileItLasts(t *testing.T) {
	hub, _, end := connect(t, func(_ context.Context, tool string, args json.RawMessage) (string, error) {
		if tool == "fail" {
			return "", errors.New("no such file")
		}
		return string(args), nil
	})
	large := `"` + strings.Repeat("<é", 300_000) + `"`
	check.Equal(t, "a large call", check.Must(hub.Call(t.Context(), "mine", "echo", json.RawMessage(large))), large)
	_, err := hub.Call(t.Context(), "mine", "fail", nil)
	check.Equal(t, "a failure", fmt.Sprint(err), "no such file")
	_, err = hub.Call(t.Context(), "another", "echo", nil)
	check.ErrorIs(t, err, errNoLoan)
	end()
	check.Eventually(t, "the loan to end", func() bool {
		_, err := hub.Call(t.Context(), "mine", "echo", nil)
		return errors.Is(err, errNoLoan)
	})
}

func TestHandlerLearnsWhetherToYieldOrToStop(t *testing.T) {
	started, causes := make(chan struct{}, 2), make(chan error, 2)
	hub, cut, _ := connect(t, func(ctx context.Context, tool string, _ json.RawMessage) (string, error) {
		if tool == "wait" {
			started <- struct{}{}
			<-ctx.Done()
			causes <- context.Cause(ctx)
		}
		return "answered", nil
	})
	ctx, giveUp := context.WithCancel(t.Context())
	go func() { <-started; giveUp() }()
	check.Equal(t, "after a yield", check.Must(hub.Call(ctx, "mine", "wait", nil)), "answered")
	check.ErrorIs(t, <-causes, ErrYield)

	go func() { <-started; cut() }()
	_, err := hub.Call(t.Context(), "mine", "wait", nil)
	check.ErrorIs(t, err, errMayHaveRun)
	check.ErrorIs(t, <-causes, ErrLost)
	check.Eventually(t, "the client to dial again", func() bool {
		text, _ := hub.Call(t.Context(), "mine", "ping", nil)
		return text == "answered"
	})
	check.Equal(t, "repeats", len(started), 0)
}

func TestLoansAreLimited(t *testing.T) {
	var hub Hub
	for i := range maxLoans {
		check.NoError(t, hub.Lend(t.Context(), Token(fmt.Sprint(i)), nil))
	}
	check.ErrorIs(t, hub.Lend(t.Context(), "one more", nil), errFull)
	check.NoError(t, hub.Lend(t.Context(), "0", nil))
}
