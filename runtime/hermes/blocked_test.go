package hermes

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
)

// blockedSession returns a Hermes whose session has an answered turn and then an orphan, and a request for that session.
func blockedSession(t *testing.T) (fixture, runtime.Request) {
	r := newest(t, func(p prompt) modelReply {
		if p.Input == "cut off" {
			return modelReply{Wait: make(chan struct{})}
		}
		return say("re: " + withoutNotes(p.Input))
	})
	r.ask("first").wantAnswer(t, "re: first")
	ctx, detach := context.WithCancelCause(t.Context())
	wait := begin(ctx, r.b, patient("cut off"), &recorder{})
	check.Eventually(t, "the turn", func() bool { return len(r.server.Prompts()) == 2 })
	detach(runtime.ErrDetached)
	wait()
	r.server.Restart()
	r.b = r.newBackend()
	r.b.queueTimeout = 500 * time.Millisecond
	return r, patient("next")
}

func (r fixture) wantCarriedOver() {
	r.t.Helper()
	prompts, runs := r.server.Prompts(), r.server.Runs()
	check.Equal(r.t, "model calls", len(prompts), 3)
	check.Equal(r.t, "history", fmt.Sprint(prompts[2].History), "[{user first} {assistant re: first} {user cut off}]")
	check.Contains(r.t, prompts[2].Input, cutOffNote)
	check.Equal(r.t, "instructions", prompts[2].System, prompts[0].System)
	check.Equal(r.t, "the user's words", withoutNotes(prompts[2].Input), "next")
	check.Equal(r.t, "runs", []string{runs[2].Status, runs[3].Session}, []string{"cancelled", "renewed"})
}

func TestConversationBehindAnUnknownOrphanGoesOnInACopy(t *testing.T) {
	r, req := blockedSession(t)
	w := &recorder{}
	r.begin(req, w)().wantAnswer(t, "re: next")
	check.Equal(t, "notices", seen[runtime.Notice](w), nil)
	// A process that died before it recorded the second run's id leaves the first one's.
	req.Session, req.Resume, req.Checkpoint = "renewed", runtime.RunID(r.server.Runs()[2].ID), w.checkpoint
	r.begin(req, &recorder{})().wantAnswer(t, "re: next")
	r.wantCarriedOver()
}

func TestTakeoverFindsOutThatItsRunIsBehindAnOrphan(t *testing.T) {
	r, req := blockedSession(t)
	ctx, detach := context.WithCancelCause(t.Context())
	w := &recorder{}
	wait := begin(ctx, r.newBackend(), req, w)
	check.Eventually(t, "the run", func() bool { return w.runID() != "" })
	detach(runtime.ErrDetached)
	wait()
	req.Resume, req.Checkpoint = w.run, w.checkpoint
	r.begin(req, &recorder{})().wantAnswer(t, "re: next")
	r.wantCarriedOver()
}

func TestConversationThatCannotBeCopiedStartsAfreshAndSaysSo(t *testing.T) {
	r, req := blockedSession(t)
	r.injectFault("/fork", -1, fault{Status: http.StatusForbidden})
	w := &recorder{}
	r.begin(req, w)().wantAnswer(t, "re: next")
	check.Contains(t, fmt.Sprint(seen[runtime.Notice](w)), "starts afresh")
}

func TestRunThatBeginsJustBeforeItIsWithdrawnIsNotSentAgain(t *testing.T) {
	r, req := blockedSession(t)
	other := r.newBackend()
	r.server.SetFault(func(req *http.Request) fault {
		if runs := r.server.Runs(); len(runs) == 3 && req.URL.Path == "/v1/runs/"+runs[2].ID+"/stop" {
			check.NoError(t, other.Stop(t.Context(), runtime.RunID(runs[1].ID)))
			check.Eventually(t, "the run to end", func() bool { return r.server.Runs()[2].Status == "completed" })
		}
		return fault{}
	})
	r.begin(req, &recorder{})().wantAnswer(t, "re: next")
	check.Equal(t, "runs", len(r.server.Runs()), 3)
}
