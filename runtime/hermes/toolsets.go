package hermes

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
)

// toolset is one entry of the answer to GET /v1/toolsets.
type toolset struct {
	Name    string   `json:"name"`
	Enabled *bool    `json:"enabled"`
	Tools   []string `json:"tools"`
}

var errNoToolsets = errors.New("its list of toolsets is empty or malformed")

// toolsets decodes strictly, unlike every other call: whatever a tolerant reader skipped could be the shell.
func (c *client) toolsets(ctx context.Context, path string) ([]toolset, error) {
	raw, err := get[json.RawMessage](ctx, c, path)
	if err != nil {
		return nil, err
	}
	var reply struct {
		Data []toolset `json:"data"`
	}
	incomplete := func(t toolset) bool { return t.Name == "" || t.Enabled == nil }
	if json.Unmarshal(raw, &reply) != nil || len(reply.Data) == 0 || slices.ContainsFunc(reply.Data, incomplete) {
		return nil, errNoToolsets
	}
	return reply.Data, nil
}

func enabledNames(toolsets []toolset) (names []string) {
	for _, t := range toolsets {
		if *t.Enabled {
			names = append(names, t.Name)
		}
	}
	return names
}
