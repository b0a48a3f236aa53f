package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	goruntime "runtime"
	"strings"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/service"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup/dialog"
	"buzz-hermes-acp/runtime/federated"
	"buzz-hermes-acp/runtime/relay"
)

// signIn enrols the agent in a community that requires federated identity.
type signIn struct {
	app   *app.App
	ui    *dialog.Dialog
	wait  time.Duration // shortens signInTimeout, unless it is 0
	piped io.Reader     // may give the address that ends the sign-in, when nothing is asked
}

// signInTimeout is how long the owner has to sign in, unless --wait is shorter.
const signInTimeout = 15 * time.Minute

const signInSteps = `
Sign in as the agent's owner, in any browser:

    %s

A browser on this machine comes back by itself. Any other ends on a page that does not load,
at 127.0.0.1: copy that page's whole address, and paste it here.
`

// run enrols the agent if --login asks for that. Otherwise it fails if the community requires
// federated identity and no adapter is set. It adds an adapter that it asks for to b.
func (s *signIn) run(ctx context.Context, b *settings.Buzz, wanted bool) error {
	switch {
	case b.Key == nil && wanted:
		return app.Usagef("--login needs a relay; give it with --relay")
	case b.Key == nil, !wanted && b.Federation.URL != "":
		return nil
	case !wanted:
		return s.checkNoIdentityNeeded(ctx, *b)
	}
	if err := s.chooseAdapter(b); err != nil {
		return err
	}
	if b.Auth == nil {
		return fmt.Errorf("the adapter enrols only an agent that its owner has authorized. In Buzz, open Settings, Security, Authorize external identity, "+
			"and paste %s. Then run `%s --login --auth-tag TAG`", b.Key.Public(), s.app.Source.Command("init"))
	}
	grant, err := s.enrol(ctx, *b)
	if err != nil {
		return err
	}
	file, err := b.Federation.SaveGrant(grant)
	if err != nil {
		return err
	}
	s.ui.Printf("The agent is enrolled until %s. Its grant is in %s.\n", app.GrantEnd(grant), file)
	if os.Geteuid() == 0 {
		return service.HandGrant(file)
	}
	return nil
}

func (s *signIn) checkNoIdentityNeeded(ctx context.Context, b settings.Buzz) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	// A relay that does not answer is reported when the agent joins it.
	if info, _ := s.app.Agent(b, false).Relay.Info(ctx); info.RequiresIdentity {
		return fmt.Errorf("the community at %s requires federated identity: %s", b.RelayURL, IdentitySteps(s.app))
	}
	return nil
}

// IdentitySteps says how an agent is enrolled in a community that requires federated identity.
func IdentitySteps(a *app.App) string {
	return strings.Replace(relay.IdentitySteps, settings.Program+" init --login", a.Source.LoginCommand(), 1)
}

func (s *signIn) chooseAdapter(b *settings.Buzz) error {
	if b.Federation.URL != "" {
		return nil
	}
	askSetting(s.app, s.ui, settings.IdentityURL, "The URL of the community's identity adapter, which its admin knows", func(string) (err error) {
		*b, err = s.app.Source.Standalone(true)
		return err
	})
	if b.Federation.URL == "" {
		return app.Usagef("--login needs the address of the community's identity adapter, which its admin knows; set %s to it", settings.IdentityURL)
	}
	return settings.Save(s.app.Source.File, settings.Values{settings.IdentityURL: b.Federation.URL})
}

// enrol has the owner sign in, and takes the address that the browser ends on from the browser or from the input.
func (s *signIn) enrol(ctx context.Context, b settings.Buzz) (federated.Grant, error) {
	adapter := s.app.Adapter(b)
	if err := adapter.Reach(ctx); err != nil {
		return federated.Grant{}, fmt.Errorf("%s: %w", settings.IdentityURL, err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return federated.Grant{}, fmt.Errorf("cannot listen for the browser: %w", err)
	}
	timeout := min(signInTimeout, cmp.Or(s.wait, signInTimeout))
	waiting, stopWaiting := context.WithTimeout(ctx, timeout)
	defer stopWaiting()
	login, returned := adapter.NewLogin(listener.Addr().String()), make(chan string, 1)
	server := &http.Server{Handler: returnPage(login, returned, stopWaiting), ReadHeaderTimeout: checkTimeout}
	go server.Serve(listener) //nolint:errcheck // it ends with Close
	defer server.Close()
	s.ui.Printf(signInSteps, login.URL())
	if s.ui.CanAsk() {
		openBrowser(login.URL(), s.app.Source.Env)
	}
	code, err := s.awaitCode(waiting, login, returned)
	if errors.Is(err, context.DeadlineExceeded) {
		return federated.Grant{}, fmt.Errorf("nobody signed in within %s", timeout)
	} else if err != nil {
		return federated.Grant{}, err
	}
	return login.Enrol(ctx, code, *b.Auth)
}

// returnPage passes on the first address that belongs to the login, and then calls done.
func returnPage(login *federated.Login, returned chan<- string, done func()) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		if _, err := login.Code(req.RequestURI); errors.Is(err, federated.ErrOtherAddress) {
			http.NotFound(w, req)
			return
		}
		const page = "You can close this page, and go back to the terminal.\n"
		w.Header().Set("Content-Length", fmt.Sprint(len(page)))
		fmt.Fprint(w, page)
		_ = http.NewResponseController(w).Flush() // the server may close as soon as the address is passed on
		select {
		case returned <- req.RequestURI:
			done()
		default:
		}
	}
}

// awaitCode reads pasted addresses until ctx ends, which it does once the browser has returned.
func (s *signIn) awaitCode(ctx context.Context, login *federated.Login, returned <-chan string) (string, error) {
	input := s.ui
	if !s.ui.CanAsk() {
		input = dialog.New(s.piped, io.Discard, false)
	}
	for line := input.ReadLine(ctx); line != ""; line = input.ReadLine(ctx) {
		switch code, err := login.Code(line); {
		case strings.TrimSpace(line) == "":
		case s.ui.CanAsk() && errors.Is(err, federated.ErrOtherAddress):
			s.ui.Reject(err)
		default:
			return code, err
		}
	}
	<-ctx.Done() // the input may have ended, and the browser can still return
	select {
	case address := <-returned:
		return login.Code(address)
	default:
		return "", ctx.Err()
	}
}

// openBrowser shows a page if this machine has a desktop. The browser gets none of our settings, which may hold the key.
func openBrowser(page string, env settings.Values) {
	var cmd *exec.Cmd
	switch {
	case env["SSH_CONNECTION"] != "", os.Geteuid() == 0:
		return
	case goruntime.GOOS == "darwin":
		cmd = exec.Command("open", page)
	case goruntime.GOOS == "windows":
		cmd = exec.Command("rundll32", "url.dll,FileProtocolHandler", page)
	case env["DISPLAY"]+env["WAYLAND_DISPLAY"] != "":
		cmd = exec.Command("xdg-open", page)
	default:
		return
	}
	cmd.Env = env.WithoutSecrets()
	if cmd.Start() == nil { // otherwise the owner opens the address that was printed
		go cmd.Wait() //nolint:errcheck // likewise
	}
}
