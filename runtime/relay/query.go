package relay

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"buzz-hermes-acp/runtime/nostr"
)

const (
	// maxFilters is the most that the relay takes in one request.
	maxFilters = 10
	// pageSize is the most events that the relay returns for one filter.
	pageSize = 1000
	// shortPage is the lowest such cap that relays use, so a page with fewer events is the last.
	shortPage = 100
	// maxPages stops QueryAll on a relay that never runs out.
	maxPages = 200
	// maxResult has room for a full page of the largest messages that Buzz's clients write.
	maxResult = 64 << 20
	// maxPaged bounds all the pages of one QueryAll together.
	maxPaged = 4 * maxResult
	// queryTimeout bounds a query, its wait for the quota included. Somebody is waiting for each.
	queryTimeout = 10 * time.Second
)

// Query returns the stored events that verify and match some filter, each once, oldest first.
// Ten filters make one call; searches go in a call of their own.
//
// Of several Channels Buzz reads only one, and it applies a filter's limit before it looks at several
// Mentions. Give each value a filter of its own, or use [Client.QueryAll].
func (c *Client) Query(ctx context.Context, filters ...nostr.Filter) ([]nostr.Event, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	var lookups, searches []nostr.Filter
	for _, f := range filters {
		if f.Search == "" {
			lookups = append(lookups, f)
		} else {
			searches = append(searches, f)
		}
	}
	var found []nostr.Event
	for _, group := range [][]nostr.Filter{lookups, searches} {
		for batch := range slices.Chunk(group, maxFilters) {
			events, err := c.fetch(ctx, batch, batch)
			if err != nil {
				return nil, err
			}
			found = append(found, events...)
		}
	}
	return oldestFirst(c.verifier.keepValid(found, filters)), nil
}

// Event returns an event of a channel, or nil if the relay has none with that id.
func (c *Client) Event(ctx context.Context, channel nostr.ChannelID, id nostr.ID) (*nostr.Event, error) {
	events, err := c.Query(ctx, nostr.Filter{IDs: []nostr.ID{id}, Channels: []nostr.ChannelID{channel}})
	if len(events) == 0 {
		return nil, err
	}
	return &events[0], err
}

// page is a filter with Buzz's cursor, which continues within the second that Until names.
type page struct {
	nostr.Filter
	After nostr.ID `json:"before_id,omitempty"`
}

// QueryAll is Query for one filter, paging back in time past the relay's limit. A Limit bounds the
// whole result, to its newest events. A relay without Buzz's cursor yields one page at most from
// any one second.
func (c *Client) QueryAll(ctx context.Context, f nostr.Filter) ([]nostr.Event, error) {
	if f.Search != "" { // ranked by relevance, so time cannot page it
		return c.Query(ctx, f)
	}
	var found []nostr.Event
	seen, size := map[nostr.ID]bool{}, 0
	next := page{Filter: f}
	next.Limit = min(max(cmp.Or(f.Limit, pageSize), shortPage), pageSize)
	for range maxPages {
		events, err := c.fetch(ctx, []page{next.widened()}, []nostr.Filter{next.Filter})
		if err != nil {
			return nil, err
		}
		for _, e := range c.verifier.keepValid(events, []nostr.Filter{f}) {
			if !seen[e.ID] {
				seen[e.ID] = true
				found, size = append(found, e), size+sizeOf(&e)
			}
		}
		if size > maxPaged {
			return nil, fmt.Errorf("the result is %w of %d bytes", ErrTooLarge, maxPaged)
		}
		if len(events) < shortPage || f.Limit > 0 && len(found) >= f.Limit || !next.advance(events) {
			found = oldestFirst(found)
			return found[max(0, len(found)-cmp.Or(f.Limit, len(found))):], nil
		}
	}
	return nil, fmt.Errorf("the result is %w of %d pages", ErrTooLarge, maxPages)
}

// widened drops the lists that Buzz misreads, which would lose events or make a full page look
// like the last. They are applied on our side.
func (p page) widened() page {
	if len(p.Channels) > 1 {
		p.Channels = nil
	}
	if len(p.Mentions) > 1 {
		p.Mentions = nil
	}
	return p
}

// advance moves the cursor past events, and reports whether anything can lie there.
func (p *page) advance(events []nostr.Event) bool {
	last := slices.MinFunc(events, func(a, b nostr.Event) int {
		return cmp.Or(cmp.Compare(a.CreatedAt, b.CreatedAt), cmp.Compare(b.ID, a.ID))
	})
	switch {
	case p.Until != 0 && last.CreatedAt > p.Until:
		return false
	case last.CreatedAt == p.Until && last.ID <= p.After: // the relay ignored the cursor
		p.Until, p.After = p.Until-1, ""
	default:
		p.Until, p.After = last.CreatedAt, last.ID
	}
	return p.Until >= max(p.Since, 1)
}

// fetch returns what the relay sends, unchecked, for the request that suits its transport.
func (c *Client) fetch(ctx context.Context, forBridge any, forSocket []nostr.Filter) (events []nostr.Event, err error) {
	err = c.router.call(ctx, bridgeCall{
		path: "/query", payload: forBridge, limit: maxResult, priority: forReads,
		read: func(resp response) (err error) {
			events, err = decodeEvents(resp, c.opts.Log)
			return err
		},
		onSocket: func(s *Socket) (err error) {
			events, err = s.stored(ctx, forSocket)
			return err
		},
	})
	return events, err
}

// oldestFirst turns around a result, which arrives newest first.
func oldestFirst(events []nostr.Event) []nostr.Event {
	slices.Reverse(events)
	nostr.SortOldestFirst(events)
	return events
}
