package setup

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/transport"
)

// hermesConfig keeps a model from approving commands in a person's place, lengthens Hermes's
// one-minute wait for that person, and lifts its ban on Markdown.
const hermesConfig = `In Hermes's config.yaml, so that people do the approving and have time to, and answers may use Markdown:

    approvals:
      mode: manual
      timeout: 600    # gateway_timeout on Hermes 0.18
    platform_hints:
      api_server:
        replace: "Your answers are shown as Markdown."
`

// findHermes settles the URL and key, and returns what is left to do on Hermes's side. A Hermes
// that is not up yet is no error.
func (w *wizard) findHermes(ctx context.Context) (steps string, err error) {
	if w.HermesKeyFile != "" {
		key, err := settings.ReadText(w.HermesKeyFile)
		if err != nil {
			return "", fmt.Errorf("--hermes-key-file: %w", err)
		}
		w.useKey(key)
	}
	err = w.reconfigure()
	switch {
	case err == nil && w.app.Core.Provider != nil && w.app.Core.KeyWithheld: // saving the URL would send the key there
		return "", fmt.Errorf("the saved key is not for %s: give that server's own in BUZZ_AGENT_API_KEY", w.app.Core.Provider.BaseURL)
	case err != nil, w.app.Core.Provider != nil:
		return "", err
	}
	local := localhermes.OwnConfig(w.app.Source.Env)
	if guess := "http://127.0.0.1:" + strconv.Itoa(local.APIPort()); w.app.Source.Get(settings.HermesURL) == "" {
		if local.APIKey() == "" {
			w.ask(settings.HermesURL, "Hermes's URL ["+guess+"]", func(text string) error {
				_, err := hermes.NormalizeURL(text)
				return err
			})
		}
		w.app.Source.Env[settings.HermesURL] = cmp.Or(w.app.Source.Env[settings.HermesURL], guess)
	}
	err = w.tryHermes(ctx)
	port, here := localPort(w.app.Core.HermesURL)
	// The local Hermes's key goes to that Hermes and nowhere else.
	if key := local.APIKey(); key != "" && here && port == local.APIPort() && w.HermesKeyFile == "" &&
		(w.app.Core.HermesKey == "" || errors.Is(err, runtime.ErrUnauthorized)) {
		w.useKey(key)
		err = w.tryHermes(ctx)
	}
	if errors.Is(err, runtime.ErrUnauthorized) && w.in != nil {
		key, _ := terminal.AskHidden("Hermes's API_SERVER_KEY") // no answer is refused below
		w.useKey(key)
		err = w.tryHermes(ctx)
	}
	_, invalid := errors.AsType[settings.Problems](err)
	switch {
	case invalid, errors.Is(err, transport.ErrPlainText):
		return "", err
	case errors.Is(err, runtime.ErrUnauthorized), w.app.Core.KeyWithheld:
		return "", fmt.Errorf("the Hermes at %s needs its own API_SERVER_KEY: give it in %s or with --hermes-key-file", w.app.Core.HermesURL, settings.HermesKey)
	case err != nil:
		steps, w.hermesDown = w.apiLines(err), true
	default:
		fmt.Fprintf(w.out, "Hermes answers at %s.\n", w.app.Core.HermesURL)
	}
	return steps + "\n" + hermesConfig, nil
}

func (w *wizard) useKey(key string) {
	w.app.Source.Env[settings.HermesKey] = key
	delete(w.app.Source.Env, settings.HermesKey+"_FILE")
}

func (w *wizard) tryHermes(ctx context.Context) error {
	if err := w.reconfigure(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	_, err := w.app.Hermes().Describe(ctx)
	return err
}

// localPort returns the port of a URL, and whether it names this machine.
func localPort(rawURL string) (int, bool) {
	u, err := url.Parse(rawURL)
	if err != nil {
		return 0, false
	}
	addr, _ := netip.ParseAddr(u.Hostname())
	return localhermes.Port(u), addr.IsLoopback() || addr.IsUnspecified() || u.Hostname() == "localhost"
}

// apiLines makes up a key if there is none, and returns the lines that turn Hermes's API on.
func (w *wizard) apiLines(cause error) string {
	key := w.placeholder(settings.HermesKey)
	if w.app.Core.HermesKey == "" {
		key = rand.Text() // shown this once, since it has to be copied
		w.useKey(key)
	}
	lines := fmt.Sprintf("\n%s\nTo turn its API on, put this in Hermes's .env and start `hermes gateway run`:\n\n"+
		"    API_SERVER_ENABLED=true\n    API_SERVER_KEY=%s\n", runtime.Explain(cause), key)
	port, here := localPort(w.app.Core.HermesURL)
	if strings.HasPrefix(w.app.Core.HermesURL, "https:") {
		return lines // the address and port are a proxy's
	}
	if !here {
		lines += "    API_SERVER_HOST=<the private address at which this machine reaches it>\n"
	}
	if port != localhermes.DefaultPort {
		lines += fmt.Sprintf("    API_SERVER_PORT=%d\n", port)
	}
	return lines
}

// placeholder is printed in place of a saved secret, and says where to find it.
func (w *wizard) placeholder(name settings.Name) string {
	return fmt.Sprintf("<the value of %s in %s>", name, w.app.Source.File)
}

// chooseMCP enables the /mcp endpoint if asked to, and returns its token if that is new.
func (w *wizard) chooseMCP() (newToken string) {
	if !w.MCP {
		return ""
	}
	if w.app.Source.Get(settings.Listen) == "" {
		w.app.Source.Env[settings.Listen] = cmp.Or(sharedListener(w.app.Source), settings.DefaultListen)
	}
	if w.app.Source.Get(settings.MCPToken)+w.app.Source.Get(settings.MCPToken+"_FILE") == "" {
		newToken = rand.Text()
		w.app.Source.Env[settings.MCPToken] = newToken
	}
	return newToken
}

func (w *wizard) printMCP(endpoints settings.Endpoints, newToken string) {
	if !w.MCP {
		return
	}
	host, port, _ := net.SplitHostPort(cmp.Or(endpoints.Listen, settings.DefaultListen))
	if host == "" || host == "0.0.0.0" || host == "::" {
		host = "127.0.0.1"
	}
	variable := strings.ToUpper(strings.ReplaceAll(w.labelled("BUZZ_MCP_TOKEN"), "-", "_"))
	fmt.Fprintf(w.out, `
For the Buzz tools, put %[3]s=%[1]s in Hermes's .env and this in its config.yaml.
Start Hermes after relay or serve, since it looks for tools only every five minutes.

    mcp_servers:
      %[4]s:
        url: http://%[2]s/mcp
        headers: {Authorization: "Bearer ${%[3]s}"}

`, cmp.Or(newToken, w.placeholder(settings.MCPToken)), net.JoinHostPort(host, port), variable, w.labelled("buzz"))
	if w.app.Source.Agent != settings.DefaultAgent {
		fmt.Fprint(w.out, "Put both in the files of the agent's profile. Hermes 0.19 and 0.20 need them in the main profile's files too.\n\n")
	}
}
