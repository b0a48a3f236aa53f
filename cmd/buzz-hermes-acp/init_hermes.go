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

	"buzz-hermes-acp/cmd/buzz-hermes-acp/settings"
	"buzz-hermes-acp/runtime"
)

const hermesPort = "8642"

// hermesConfig lengthens Hermes's one-minute wait for an approval, and lifts its ban on Markdown.
const hermesConfig = `In Hermes's config.yaml, so that people have time to approve and answers may use Markdown:

    approvals:
      timeout: 600
    platform_hints:
      api_server:
        replace: "Your answers are shown as Markdown."
`

// findHermes settles the URL and key. A Hermes that is not up yet is no error: its lines are printed.
func (s *setup) findHermes(ctx context.Context) error {
	if s.HermesKeyFile != "" {
		key, err := settings.ReadText(s.HermesKeyFile)
		if err != nil {
			return err
		}
		s.useKey(key)
	}
	if err := s.reconfigure(); err != nil || s.core.Provider != nil {
		return err
	}
	local := s.localHermes()
	localPortText := cmp.Or(local["API_SERVER_PORT"], hermesPort)
	if guess := "http://127.0.0.1:" + localPortText; s.source.Get(settings.HermesURL) == "" {
		if local["API_SERVER_KEY"] == "" {
			s.ask(settings.HermesURL, "Hermes's URL ["+guess+"]")
		}
		s.source.Env[settings.HermesURL] = cmp.Or(s.source.Env[settings.HermesURL], guess)
	}
	err := s.tryHermes(ctx)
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
	case invalid:
		return err
	case errors.Is(err, runtime.ErrUnauthorized), s.core.KeyWithheld:
		return fmt.Errorf("the Hermes at %s needs its own API_SERVER_KEY: give it in %s or with --hermes-key-file", s.core.HermesURL, settings.HermesKey)
	case err != nil:
		s.printHermesLines(err, port)
	default:
		fmt.Printf("Hermes answers at %s.\n", s.core.HermesURL)
	}
	fmt.Printf("\n%s\n", hermesConfig)
	return nil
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

func (s *setup) printHermesLines(cause error, port int) {
	key := "<the value of " + string(settings.HermesKey) + ">"
	if s.core.HermesKey == "" {
		key = rand.Text() // shown this once, since it has to be copied
		s.useKey(key)
	}
	fmt.Printf("%s\nTo turn its API on, put this in Hermes's .env and start `hermes gateway run`:\n\n    API_SERVER_ENABLED=true\n    API_SERVER_KEY=%s\n",
		runtime.Explain(cause), key)
	if _, here := localPort(s.core.HermesURL); here && strconv.Itoa(port) != hermesPort {
		fmt.Printf("    API_SERVER_PORT=%d\n", port)
	}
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
	if doors.MCPToken == "" {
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

`, cmp.Or(newToken, "<the value of "+string(settings.MCPToken)+">"), net.JoinHostPort(host, port))
}
