// Package connection holds the settings that init prints on Hermes's machine, and reads on another.
package connection

import (
	"context"
	"errors"
	"fmt"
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

// CheckLink checks that a serve command takes the token for lending a project.
func CheckLink(ctx context.Context, client *http.Client, l settings.Link) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, l.URL+link.Path, nil)
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+l.Token)
	res, err := client.Do(req)
	if err != nil {
		return errors.New(transport.Cause(err))
	}
	defer res.Body.Close()
	switch res.StatusCode {
	case http.StatusBadRequest, http.StatusUpgradeRequired: // the token has passed, and the request is no WebSocket's
		return nil
	case http.StatusUnauthorized:
		return fmt.Errorf("it refuses %s", settings.ACPToken)
	}
	return fmt.Errorf("%s gives %s", link.Path, res.Status)
}
