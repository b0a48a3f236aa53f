// Package connection holds the settings that init prints on Hermes's machine, and reads on another.
package connection

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/transport"
	"buzz-hermes-acp/tools/project/link"
)

// names are the only settings that are carried over, so that Hermes's machine decides nothing else about the other.
func names() []settings.Name {
	return []settings.Name{
		settings.HermesURL, settings.HermesKey, settings.ServeURL, settings.FilesToken, settings.ACPToken, settings.Listen, settings.MCPToken,
	}
}

// Format returns the lines for the other machine.
func Format(values settings.Values) string {
	var text strings.Builder
	for _, name := range names() {
		if values[name] != "" {
			text.WriteString(settings.Assignment(name, values[name]))
		}
	}
	return text.String()
}

// Parse reads what [Format] wrote, among whatever else was copied with it.
func Parse(text string) (settings.Values, error) {
	values := maps.Collect(settings.Assignments(text))
	maps.DeleteFunc(values, func(name settings.Name, _ string) bool { return !slices.Contains(names(), name) })
	for _, name := range []settings.Name{settings.HermesURL, settings.HermesKey} {
		if values[name] == "" {
			return nil, fmt.Errorf("the line with %s is missing; copy all the lines that init printed on Hermes's machine", name)
		}
	}
	return values, nil
}

// CheckAddress accepts an address on which keys may travel in plain text.
func CheckAddress(text string) error {
	addr, err := netip.ParseAddr(text)
	switch {
	case err != nil || addr.IsUnspecified():
		return fmt.Errorf("%q is not an IP address of one machine, such as 10.0.0.5", text)
	case transport.CheckPlainText(addr) != nil:
		return fmt.Errorf("%s is not a private address, so keys would cross the internet in plain text; use an SSH tunnel or a tailnet", text)
	}
	return nil
}

// Reply is the status of a response, and the start of its body.
type Reply struct {
	Status int
	Text   string
}

// Healthy is what /healthz replies when all is well.
func Healthy() Reply { return Reply{http.StatusOK, "ok"} }

// Ask gets a URL of a relay or serve command, with a token unless that is "". Its error does not repeat the URL.
func Ask(ctx context.Context, client *http.Client, url, token string) (Reply, error) {
	const maxText = 1 << 10
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return Reply{}, err
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	res, err := client.Do(req)
	if err != nil {
		return Reply{}, errors.New(transport.Cause(err))
	}
	defer res.Body.Close()
	text, err := io.ReadAll(io.LimitReader(res.Body, maxText))
	return Reply{res.StatusCode, strings.TrimSpace(string(text))}, err
}

// CheckLink checks that a serve command takes the token for lending a project.
func CheckLink(ctx context.Context, client *http.Client, l settings.Link) error {
	switch reply, err := Ask(ctx, client, l.URL+link.Path, l.Token); {
	case err != nil:
		return err
	case reply.Status == http.StatusBadRequest, reply.Status == http.StatusUpgradeRequired: // the token has passed, and the request is no WebSocket's
		return nil
	case reply.Status == http.StatusUnauthorized:
		return fmt.Errorf("it refuses %s", settings.ACPToken)
	default:
		return fmt.Errorf("%s gives %d %s", link.Path, reply.Status, http.StatusText(reply.Status))
	}
}
