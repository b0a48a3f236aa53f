package hermes

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/followup"
	"buzz-hermes-acp/runtime/llmapi"
)

const (
	// A listing of sessions begins with a short page, which nearly always reaches back to the last look.
	firstListing, fullListing = 20, 200
	// listingOverlap allows for rows that Hermes dates a little before it stores them, in seconds.
	listingOverlap = 10
	// readsPerCheck is how many transcripts one check reads. The next check goes on from there.
	readsPerCheck = 100
)

// FollowUps is the [followup.Backend] of one Hermes.
type FollowUps struct {
	endpoint llmapi.Endpoint
	client   *client
	firings  sessionLister // of jobs
	sessions sessionLister // of conversations

	namedProfile   bool
	mayNeglectJobs func(context.Context) (bool, error)
}

var _ followup.Backend = (*FollowUps)(nil)

// FollowUps returns a watcher of the work that turns leave behind on this server.
func (b *Backend) FollowUps() *FollowUps {
	return &FollowUps{
		endpoint: b.endpoint, client: b.client, firings: sessionLister{filter: "source=cron&"},
		namedProfile: b.hasNamedProfile(), mayNeglectJobs: b.mayNeglectJobs,
	}
}

// sessionLister lists the sessions in which something has happened, for any number of follow-ups at once.
// It remembers how far back it need look, so a quiet Hermes costs one short page.
type sessionLister struct {
	filter string // the start of the query

	mu       sync.Mutex
	mark     float64         // nothing that is older matters to the covered follow-ups
	covered  map[string]bool // by subject
	listedAt time.Time
}

// list returns the sessions that may have news for some follow-ups, the most recently active first.
// Pending says whether a session may yet have something to report, and so is to be listed next time too.
func (l *sessionLister) list(ctx context.Context, c *client, followed []followup.FollowUp, pending func(sessionRecord) bool) ([]sessionRecord, error) {
	since, covered := math.Inf(1), map[string]bool{}
	l.mu.Lock()
	for _, f := range followed {
		covered[f.Subject] = true
		if l.covered[f.Subject] {
			since = min(since, max(l.mark, f.Seen))
		} else {
			since = min(since, f.Seen)
		}
	}
	l.mu.Unlock()

	var sessions []sessionRecord
	known := map[runtime.SessionID]bool{}
	for offset, limit := 0, firstListing; ; offset, limit = offset+limit, fullListing {
		reply, err := get[sessionsReply](ctx, c, fmt.Sprintf("../api/sessions?%slimit=%d&offset=%d", l.filter, limit, offset))
		if err != nil {
			return nil, err
		}
		before := len(sessions)
		for _, s := range reply.Sessions {
			if !known[s.ID] { // activity meanwhile shifts the pages
				known[s.ID], sessions = true, append(sessions, s)
			}
		}
		if len(reply.Sessions) < limit || len(sessions) == before || sessions[len(sessions)-1].LastActive < since {
			break
		}
	}

	mark := since
	if len(sessions) > 0 {
		mark = sessions[0].LastActive - listingOverlap
	}
	for _, s := range sessions {
		if pending(s) {
			mark = min(mark, s.LastActive)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.mark, l.covered, l.listedAt = mark, covered, time.Now()
	return sessions, nil
}

// age is the time since the last listing.
func (l *sessionLister) age() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(l.listedAt)
}
