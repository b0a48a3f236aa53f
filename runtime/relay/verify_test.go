package relay

import (
	"log/slog"
	"runtime"
	"testing"
	"testing/synctest"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/panics"
)

// Under relay --all, only the caller's goroutine knows which agent a panic should end.
func TestPanicWhileVerifyingReachesTheCaller(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	synctest.Test(t, func(t *testing.T) { // it waits for every worker
		broken := &slog.HandlerOptions{ReplaceAttr: func([]string, slog.Attr) slog.Attr { panic("a bug") }}
		v := newVerifier(slog.New(slog.NewTextHandler(t.Output(), broken)))
		unsigned := make([]nostr.Event, 8*checksPerWorker)
		_, err := panics.Catch(func() ([]nostr.Event, error) { return v.keepValid(unsigned, []nostr.Filter{{}}), nil })
		check.Equal(t, "the caller got the panic", panics.Is(err), true)
	})
}
