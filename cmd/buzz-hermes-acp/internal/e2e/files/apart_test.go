package files

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// hostRoot is what the Hermes host calls the exchange's parent. This machine has no such directory.
const hostRoot = "/hermes-host"

// renamingProxy stands before serve, and gives a directory the name [hostRoot] in every call and reply.
func renamingProxy(t *testing.T, serveURL, parent string) string {
	renaming := testenv.Proxy(func(r *httputil.ProxyRequest) {
		r.SetURL(check.Must(url.Parse(serveURL)))
		r.Out.URL.RawQuery = strings.ReplaceAll(r.In.URL.RawQuery, url.QueryEscape(hostRoot), url.QueryEscape(parent))
	})
	renaming.ModifyResponse = func(resp *http.Response) error {
		if resp.Header.Get("Content-Type") != "application/json" {
			return nil
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		resp.Header.Del("Content-Length")
		resp.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte(parent), []byte(hostRoot))))
		return err
	}
	proxy := httptest.NewServer(renaming)
	t.Cleanup(proxy.Close)
	return proxy.URL
}

// No path that the agent ever sees exists on its machine, so a file can only travel through serve.
func TestFilesTravelBothWaysWithNoDirectoryInCommon(t *testing.T) {
	t.Parallel()
	var parent string
	tm := newTeam(t, func(p hermestest.Prompt) hermestest.Reply {
		p.Input = strings.ReplaceAll(p.Input, hostRoot, parent)
		saved := savedFile.FindStringSubmatch(p.Input)
		if saved == nil {
			return copyingModel(p)
		}
		data, _ := os.ReadFile(saved[1]) // the answer shows a failure
		_ = os.WriteFile(filepath.Join(parent, "signed.pdf"), append(data, "signed"...), 0o600)
		return hermestest.Say("MEDIA:" + hostRoot + "/signed.pdf")
	})
	tm.startServe()
	parent = filepath.Dir(tm.exchange)
	tm.Vars["BUZZ_HERMES_SERVE_URL"] = renamingProxy(t, tm.Vars["BUZZ_HERMES_SERVE_URL"], parent)
	tm.StartRelayMode()
	pdf := documents()["q3 report.pdf"]
	answer := tm.ask("sign it", tm.upload("q3.pdf", pdf))
	check.Equal(t, "files", tm.attachments(answer), map[string]string{"signed.pdf": string(pdf) + "signed"})
	for _, run := range tm.Model.WantRuns(2) {
		check.Contains(t, run.Input, hostRoot)
		check.Lacks(t, run.Input, parent)
	}
}
