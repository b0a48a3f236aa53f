package arc402test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/arc402"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

// loopbackOnly is loaded before the daemon, which would listen on every address and has no setting for that.
const loopbackOnly = `
const net = require("net"), listen = net.Server.prototype.listen;
net.Server.prototype.listen = function (...args) { return listen.apply(this, args.map(a => a === "0.0.0.0" ? "127.0.0.1" : a)); };
`

// settings replace each of the daemon's defaults that names a public server.
const settings = `
[wallet]
contract_address = %[1]q
[network]
rpc_url = %[2]q
chain_id = %[3]d
[bundler]
endpoint = %[2]q
[relay]
listen_port = %[4]d
[policy]
auto_accept = %[5]t
[contracts]
service_agreement_address = "0x3333333333333333333333333333333333333333"
`

// RealCode returns the directory of the daemon's compiled code. ARC402_DAEMON_DIR names a build of the daemon's
// package or of ARC-402's command, which bundles a variant. Without one the test is skipped.
func RealCode(t *testing.T) string {
	dir := os.Getenv("ARC402_DAEMON_DIR")
	if dir == "" {
		t.Skip("ARC402_DAEMON_DIR does not name a build of ARC-402's daemon")
	}
	bundled := filepath.Join(dir, "dist", "daemon")
	if _, err := os.Stat(bundled); err == nil {
		return bundled
	}
	return filepath.Join(dir, "dist")
}

// Gateway is the server that the real daemon's worker asks.
type Gateway struct{ URL, Token string }

// Real is ARC-402's own daemon on loopback, with a home and a key of its own.
type Real struct {
	t      *testing.T
	client arc402.Client
	chain  *chain
	args   []string
	env    []string
	log    string
	cmd    *exec.Cmd // nil while it is stopped
}

// StartReal starts the real daemon, whose worker asks [Options.Work].
func StartReal(t *testing.T, opts Options) *Real {
	RealCode(t)
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		answer, err := opts.work(r.Context(), gjson.GetBytes(body, "messages.0.content").String())
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		fmt.Fprint(w, encode(object{"choices": []object{{"message": object{"content": answer}}}}))
	}))
	t.Cleanup(model.Close)
	return StartRealWith(t, opts.AutoAccept, Gateway{URL: model.URL})
}

// StartRealWith is [StartReal] with a gateway of the caller's.
func StartRealWith(t *testing.T, autoAccept bool, gateway Gateway) *Real {
	program, home := filepath.Join(RealCode(t), "index.js"), shortTempDir(t)
	r := &Real{t: t, chain: &chain{commits: map[string]string{}}, log: filepath.Join(home, "output")}
	node := httptest.NewServer(r.chain)
	t.Cleanup(node.Close)
	free := check.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	check.NoError(t, free.Close())
	r.client = arc402.Client{URL: "http://" + free.Addr().String(), Dir: filepath.Join(home, ".arc402"), HTTP: &http.Client{}}

	preload := filepath.Join(home, "loopback.js")
	config := fmt.Sprintf(settings, Wallet, node.URL, chainID, free.Addr().(*net.TCPAddr).Port, autoAccept)
	check.NoError(t, os.Mkdir(r.client.Dir, 0o700))
	check.NoError(t, os.WriteFile(preload, []byte(loopbackOnly), 0o600))
	check.NoError(t, os.WriteFile(filepath.Join(r.client.Dir, "daemon.toml"), []byte(config), 0o600))
	r.args = []string{"--require", preload, program, "--legacy", "--foreground"}
	r.env = []string{
		"HOME=" + home, "ARC402_MACHINE_KEY=0x" + nostr.GenerateKey().Hex(),
		"OPENCLAW_GATEWAY_URL=" + gateway.URL, "OPENCLAW_GATEWAY_TOKEN=" + gateway.Token,
	}
	t.Cleanup(func() {
		r.Stop()
		if t.Failed() {
			t.Logf("the daemon's output:\n%s", r.Output())
		}
	})
	r.Start()
	return r
}

// Client implements [Daemon].
func (r *Real) Client() *arc402.Client { return new(r.client) }

// Bundled implements [Daemon].
func (r *Real) Bundled() bool { return filepath.Base(RealCode(r.t)) == "daemon" }

// Output returns all that the daemon has printed.
func (r *Real) Output() string { return string(check.Must(os.ReadFile(r.log))) }

// Start implements [Daemon].
func (r *Real) Start() {
	log := check.Must(os.OpenFile(r.log, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600))
	defer log.Close()
	r.cmd = exec.CommandContext(r.t.Context(), "node", r.args...)
	r.cmd.Env, r.cmd.Stdout, r.cmd.Stderr = r.env, log, log
	check.NoError(r.t, r.cmd.Start())
	check.Eventually(r.t, "the daemon answers", func() bool {
		_, err := r.client.Wallet(r.t.Context())
		return err == nil
	})
}

// Stop implements [Daemon].
func (r *Real) Stop() {
	if r.cmd != nil {
		_ = r.cmd.Process.Kill()
		_ = r.cmd.Wait() // it was killed
		r.cmd = nil
	}
}
