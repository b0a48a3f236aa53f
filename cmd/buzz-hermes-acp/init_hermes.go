package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/settings"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/transport"
)

const hermesPort = "8642"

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
func (s *setup) findHermes(ctx context.Context) (steps string, err error) {
	if s.HermesKeyFile != "" {
		key, err := settings.ReadText(s.HermesKeyFile)
		if err != nil {
			return "", fmt.Errorf("--hermes-key-file: %w", err)
		}
		s.useKey(key)
	}
	switch err := s.reconfigure(); {
	case err == nil && s.core.Provider != nil && s.core.KeyWithheld: // saving the URL would send the key there
		return "", fmt.Errorf("the saved key is not for %s: give that server's own in BUZZ_AGENT_API_KEY", s.core.Provider.BaseURL)
	case err != nil, s.core.Provider != nil:
		return "", err
	}
	local := s.localHermes()
	localPortText := cmp.Or(local["API_SERVER_PORT"], hermesPort)
	if guess := "http://127.0.0.1:" + localPortText; s.source.Get(settings.HermesURL) == "" {
		if local["API_SERVER_KEY"] == "" {
			s.ask(settings.HermesURL, "Hermes's URL ["+guess+"]", func(text string) error {
				_, err := hermes.NormalizeURL(text)
				return err
			})
		}
		s.source.Env[settings.HermesURL] = cmp.Or(s.source.Env[settings.HermesURL], guess)
	}
	err = s.tryHermes(ctx)
	port, here := localPort(s.core.HermesURL)
	// The local Hermes's key goes to that Hermes and nowhere else.
	if key := local["API_SERVER_KEY"]; key != "" && here && strconv.Itoa(port) == localPortText && s.HermesKeyFile == "" &&
		(s.core.HermesKey == "" || errors.Is(err, runtime.ErrUnauthorized)) {
		s.useKey(key)
		err = s.tryHermes(ctx)
	}
	if errors.Is(err, runtime.ErrUnauthorized) && s.stdin != nil {
		key, _ := askHidden("Hermes's API_SERVER_KEY") // no answer is refused below
		s.useKey(key)
		err = s.tryHermes(ctx)
	}
	switch _, invalid := errors.AsType[settings.Problems](err); {
	case invalid, errors.Is(err, transport.ErrPlainText):
		return "", err
	case errors.Is(err, runtime.ErrUnauthorized), s.core.KeyWithheld:
		return "", fmt.Errorf("the Hermes at %s needs its own API_SERVER_KEY: give it in %s or with --hermes-key-file", s.core.HermesURL, settings.HermesKey)
	case err != nil:
		steps = s.apiLines(err)
	default:
		fmt.Printf("Hermes answers at %s.\n", s.core.HermesURL)
	}
	return steps + "\n" + hermesConfig, nil
}

func (s *setup) useKey(key string) {
	s.source.Env[settings.HermesKey] = key
	delete(s.source.Env, settings.HermesKey+"_FILE")
}

func (s *setup) tryHermes(ctx context.Context) error {
	if err := s.reconfigure(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	_, err := s.hermes().Describe(ctx)
	return err
}

// localHermes returns what it can read of this user's Hermes's .env.
func (s *setup) localHermes() settings.Values {
	home, _ := os.UserHomeDir()
	values, _ := settings.ReadFile(filepath.Join(cmp.Or(s.source.Env["HERMES_HOME"], filepath.Join(home, ".hermes")), ".env"))
	return values
}

// apiLines makes up a key if there is none, and returns the lines that turn Hermes's API on.
func (s *setup) apiLines(cause error) string {
	key := s.whereIs(settings.HermesKey)
	if s.core.HermesKey == "" {
		key = rand.Text() // shown this once, since it has to be copied
		s.useKey(key)
	}
	lines := fmt.Sprintf("\n%s\nTo turn its API on, put this in Hermes's .env and start `hermes gateway run`:\n\n"+
		"    API_SERVER_ENABLED=true\n    API_SERVER_KEY=%s\n", runtime.Explain(cause), key)
	port, here := localPort(s.core.HermesURL)
	if strings.HasPrefix(s.core.HermesURL, "https:") {
		return lines // the address and port are a proxy's
	}
	if !here {
		lines += "    API_SERVER_HOST=<the private address at which this machine reaches it>\n"
	}
	if strconv.Itoa(port) != hermesPort {
		lines += fmt.Sprintf("    API_SERVER_PORT=%d\n", port)
	}
	return lines
}

// whereIs stands for a secret that is not shown again.
func (s *setup) whereIs(name settings.Name) string {
	return fmt.Sprintf("<the value of %s in %s>", name, s.source.File)
}

// chooseMCP opens the tools' door if asked to, and returns its token if that is new.
func (s *setup) chooseMCP() (newToken string) {
	if !s.MCP {
		return ""
	}
	if s.source.Get(settings.Listen) == "" {
		s.source.Env[settings.Listen] = settings.DefaultListen
	}
	if s.source.Get(settings.MCPToken)+s.source.Get(settings.MCPToken+"_FILE") == "" {
		newToken = rand.Text()
		s.source.Env[settings.MCPToken] = newToken
	}
	return newToken
}

func (s *setup) printMCP(doors settings.Doors, newToken string) {
	if !s.MCP {
		return
	}
	host, port, _ := net.SplitHostPort(cmp.Or(doors.Listen, settings.DefaultListen))
	if host == "" || host == "0.0.0.0" || host == "::" {
		host = "127.0.0.1"
	}
	fmt.Printf(`
For the Buzz tools, put BUZZ_MCP_TOKEN=%s in Hermes's .env and this in its config.yaml.
Start Hermes after relay or serve, since it looks for tools only every five minutes.

    mcp_servers:
      buzz:
        url: http://%s/mcp
        headers: {Authorization: "Bearer ${BUZZ_MCP_TOKEN}"}

`, cmp.Or(newToken, s.whereIs(settings.MCPToken)), net.JoinHostPort(host, port))
}
