package setup

import (
	"bufio"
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
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/federated"
	"buzz-hermes-acp/runtime/relay"
)

// signInTimeout is how long the owner has to sign in, unless --wait is shorter.
const signInTimeout = 15 * time.Minute

const signInSteps = `
Sign in as the agent's owner, in any browser:

    %s

A browser on this machine comes back by itself. Any other ends on a page that does not load,
at 127.0.0.1: copy that page's whole address, and paste it here.
`

// login enrols the agent if --login asks for that. Otherwise it fails if the community requires
// federated identity and no adapter is set. It adds an adapter that it asks for to b.
func (w *wizard) login(ctx context.Context, b *settings.Buzz) error {
	switch {
	case b.Key == nil && w.Login:
		return app.Usagef("--login needs a relay; give it with --relay")
	case b.Key == nil, !w.Login && b.Federation.URL != "":
		return nil
	case !w.Login:
		return w.checkNoIdentityNeeded(ctx, *b)
	}
	if err := w.chooseAdapter(b); err != nil {
		return err
	}
	if b.Auth == nil {
		return fmt.Errorf("the adapter enrols only an agent that its owner has authorized. In Buzz, open Settings, Security, Authorize external identity, "+
			"and paste %s. Then run `%s --login --auth-tag TAG`", b.Key.Public(), w.commandLine("init"))
	}
	grant, err := w.enrol(ctx, *b)
	if err != nil {
		return err
	}
	file, err := b.Federation.SaveGrant(grant)
	if err != nil {
		return err
	}
	fmt.Fprintf(w.out, "The agent is enrolled until %s. Its grant is in %s.\n", app.GrantEnd(grant), file)
	if os.Geteuid() == 0 {
		return handToService(file, serviceRuntime)
	}
	return nil
}

func (w *wizard) checkNoIdentityNeeded(ctx context.Context, b settings.Buzz) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	// A relay that does not answer is reported when the agent joins it.
	if info, _ := w.app.Agent(b, false).Relay.Info(ctx); info.RequiresIdentity {
		return fmt.Errorf("the community at %s requires federated identity: %s", b.RelayURL, IdentitySteps(w.app))
	}
	return nil
}

// IdentitySteps is [relay.IdentitySteps] with the command for this agent.
// IdentitySteps says how an agent is enrolled in a community that requires federated identity.
func IdentitySteps(a *app.App) string {
	return strings.Replace(relay.IdentitySteps, settings.Program+" init --login", a.Source.LoginCommand(), 1)
}

func (w *wizard) chooseAdapter(b *settings.Buzz) error {
	if b.Federation.URL != "" {
		return nil
	}
	w.ask(settings.IdentityURL, "The URL of the community's identity adapter, which its admin knows", func(string) (err error) {
		*b, err = w.app.Source.Standalone(true)
		return err
	})
	if b.Federation.URL == "" {
		return app.Usagef("--login needs the address of the community's identity adapter, which its admin knows; set %s to it", settings.IdentityURL)
	}
	return settings.Save(w.app.Source.File, settings.Values{settings.IdentityURL: b.Federation.URL})
}

// enrol has the owner sign in, and takes the address that the browser ends on from the browser or from the input.
func (w *wizard) enrol(ctx context.Context, b settings.Buzz) (federated.Grant, error) {
	adapter := w.app.Adapter(b)
	if err := adapter.Reach(ctx); err != nil {
		return federated.Grant{}, fmt.Errorf("%s: %w", settings.IdentityURL, err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return federated.Grant{}, fmt.Errorf("cannot listen for the browser: %w", err)
	}
	login, returned := adapter.NewLogin(listener.Addr().String()), make(chan string, 1)
	server := &http.Server{Handler: returnPage(login, returned), ReadHeaderTimeout: checkTimeout}
	go server.Serve(listener) //nolint:errcheck // it ends with Close
	defer server.Close()
	fmt.Fprintf(w.out, signInSteps, login.URL())
	if w.in != nil {
		openBrowser(login.URL(), w.app.Source.Env)
	}
	code, err := w.awaitCode(login, returned)
	if err != nil {
		return federated.Grant{}, err
	}
	return login.Enrol(ctx, code, *b.Auth)
}

// returnPage passes on the first address that belongs to the login.
func returnPage(login *federated.Login, returned chan<- string) http.HandlerFunc {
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
		default:
		}
	}
}

func (w *wizard) awaitCode(login *federated.Login, returned <-chan string) (string, error) {
	timeout := signInTimeout
	if w.Wait > 0 {
		timeout = min(timeout, w.Wait)
	}
	input, atTerminal := w.in, w.in != nil
	if !atTerminal {
		input = bufio.NewReader(w.Piped)
	}
	for giveUp, pasted := time.After(timeout), readLine(input); ; {
		select {
		case <-giveUp:
			return "", fmt.Errorf("nobody signed in within %s", timeout)
		case address := <-returned:
			if atTerminal && pasted != nil { // the line that is being read answers the next question
				w.in = bufio.NewReader(io.MultiReader(&pendingLine{line: pasted}, input))
			}
			return login.Code(address)
		case line := <-pasted:
			code, err := login.Code(line)
			switch {
			case line == "": // the input has ended, but the browser may still come back
				pasted = nil
				continue
			case strings.TrimSpace(line) == "":
			case atTerminal && errors.Is(err, federated.ErrOtherAddress):
				fmt.Fprintf(w.out, "That will not do: %v\n", err)
			default:
				return code, err
			}
			pasted = readLine(input)
		}
	}
}

// readLine reads one line in the background. It gives "" at the end of the input.
func readLine(input *bufio.Reader) <-chan string {
	line := make(chan string, 1)
	go func() {
		text, _ := input.ReadString('\n')
		line <- text
	}()
	return line
}

// pendingLine is the result of [readLine] as a reader.
type pendingLine struct {
	line <-chan string
	text *strings.Reader // nil until the line has come
}

func (p *pendingLine) Read(buffer []byte) (int, error) {
	if p.text == nil {
		p.text = strings.NewReader(<-p.line)
	}
	return p.text.Read(buffer)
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
