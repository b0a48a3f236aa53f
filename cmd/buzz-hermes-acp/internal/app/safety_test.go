package app

import (
	"net/http"
	"net/http/httptrace"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
)

// silentServer accepts each connection and never answers.
type silentServer struct{}

func (silentServer) RoundTrip(req *http.Request) (*http.Response, error) {
	httptrace.ContextClientTrace(req.Context()).GotConn(httptrace.GotConnInfo{})
	<-req.Context().Done()
	return nil, req.Context().Err()
}

func TestAnUnseenHermesThatDoesNotAnswerIsSoonUnavailable(t *testing.T) {
	// No socket is ever seen at port 0.
	a := newApp(t, settings.Values{settings.HermesURL: "http://127.0.0.1:0", "HERMES_HOME": t.TempDir()})
	a.HTTP = &http.Client{Transport: silentServer{}}
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		check.ErrorIs(t, turnGuard{finder: a.finder, backend: a.Hermes()}.check(), runtime.ErrUnavailable)
		check.Equal(t, "the wait", time.Since(began), 5*time.Second)
	})
}

func TestAnInheritedYoloModeGetsNoTurnsUnlessApprovalsAreOff(t *testing.T) {
	for mode, refused := range map[string]bool{"manual": true, "smart": true, "off": false} {
		dir := t.TempDir()
		check.NoError(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte("approvals: {mode: "+mode+"}"), 0o600))
		config := localhermes.OwnConfig(settings.Values{"HERMES_HOME": dir, "HERMES_MANAGED_DIR": t.TempDir(), "HERMES_YOLO_MODE": "1"})
		check.NoError(t, CheckApprovals(config))
		config.InheritsYolo = true
		err := CheckApprovals(config)
		check.Equal(t, mode, err != nil, refused)
		if refused {
			check.Contains(t, runtime.Explain(err), "HERMES_YOLO_MODE", "`approvals.mode` to `off`")
			check.Lacks(t, runtime.Explain(err), dir)
		}
	}
}
