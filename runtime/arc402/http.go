package arc402

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"buzz-hermes-acp/runtime/transport"
)

// maxBody has room for the manifest of a delivery of many thousand files.
const maxBody = 4 << 20

var errNotFound = errors.New("HTTP 404")

// Wallet returns the address of the wallet that the daemon at the URL works for.
func (c *Client) Wallet(ctx context.Context) (string, error) {
	var health struct{ Protocol, Agent string }
	if err := c.getJSON(ctx, "/health", "", &health); err != nil {
		return "", err
	}
	if health.Protocol != "arc-402" || health.Agent == "" {
		return "", fmt.Errorf("%s answers, but not as ARC-402's single-process daemon does", c.URL)
	}
	return cut(health.Agent, maxField), nil
}

// Root returns the root hash of the files that the daemon has stored for a hire, or "" if it has none.
func (c *Client) Root(ctx context.Context, h Hire) (string, error) {
	if !h.HasAgreement() {
		return "", nil
	}
	token, err := c.token()
	if err != nil {
		return "", err
	}
	var manifest struct {
		Root string `json:"root_hash"`
	}
	err = c.getJSON(ctx, "/job/"+h.Agreement+"/manifest", token, &manifest)
	if errors.Is(err, errNotFound) {
		return "", nil
	}
	return isHash().FindString(manifest.Root), err
}

func (c *Client) getJSON(ctx context.Context, path, token string, v any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	res, err := c.get(ctx, path, token)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if err := json.NewDecoder(io.LimitReader(res.Body, maxBody)).Decode(v); err != nil {
		return fmt.Errorf("%s%s gave no usable answer: %w", c.URL, path, err)
	}
	return nil
}

// get returns a response only if its status is 200. The daemon allows an address 30 calls a minute.
func (c *Client) get(ctx context.Context, path, token string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL+path, nil)
	if err != nil {
		return nil, err
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	res, err := c.HTTP.Do(req)
	if err != nil {
		return nil, fmt.Errorf("cannot reach %s: %s", c.URL, cmp.Or(transport.Cause(err), err.Error()))
	}
	if res.StatusCode == http.StatusOK {
		return res, nil
	}
	_ = res.Body.Close() // it is not read
	if res.StatusCode == http.StatusNotFound {
		return nil, fmt.Errorf("%s%s: %w", c.URL, path, errNotFound)
	}
	return nil, fmt.Errorf("%s%s: HTTP %d", c.URL, path, res.StatusCode)
}
