package federated

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/panics"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/secret"
)

const (
	// longestLife is the most that an adapter may give an assertion. shortestLife paces the renewals of
	// assertions that seem to have expired on arrival.
	shortestLife, longestLife = 500 * time.Millisecond, 300 * time.Second
	// The pause between attempts grows from firstPause to longestPause while the adapter is unavailable.
	firstPause, longestPause = 200 * time.Millisecond, 15 * time.Second
	// refusalPause follows a refusal, unless a new grant ends it.
	refusalPause = 5 * time.Minute
	// rejectionPause is the age from which an assertion is replaced when the relay rejects it.
	rejectionPause = 5 * time.Second
)

// ErrLogin means that there is no grant, or that it has ended.
var ErrLogin = errors.New("the owner must sign in")

// Options configure [Assertions]. All are required.
type Options struct {
	Adapter *Adapter
	// RelayURL is the result of [relay.NormalizeURL].
	RelayURL string
	// Grant returns the newest grant, or an error that wraps [ErrLogin]. It is called for each renewal.
	Grant func() (Grant, error)
	// LoginCommand is what the owner runs to sign in.
	LoginCommand string
	// Secrets is told each grant and assertion before it is used.
	Secrets *secret.Changing
	Log     *slog.Logger
}

// Assertions is the [relay.Identity] of one agent. All callers share one assertion and one renewal.
type Assertions struct {
	opts Options
	life context.Context // ends with Close
	end  context.CancelFunc
	work sync.WaitGroup

	mu       sync.Mutex
	held     assertion
	renewing chan struct{} // closed when the renewal ends; nil without one
	failure  failure
}

// assertion has its times by our clock.
type assertion struct {
	relay.Assertion
	obtained, expires time.Time
}

// failure is how the last renewal ended, unless it succeeded.
type failure struct {
	err       error
	grant     string // the token that was tried
	retryAt   time.Time
	nextPause func() time.Duration
}

// New returns a source of assertions. It does no I/O.
func New(opts Options) *Assertions {
	a := &Assertions{opts: opts}
	a.life, a.end = context.WithCancel(context.Background())
	return a
}

// Close ends a renewal that is under way.
func (a *Assertions) Close() {
	a.end()
	a.work.Wait()
}

// Assertion implements [relay.Identity]. It waits for the adapter only if it holds none that is still valid.
func (a *Assertions) Assertion(ctx context.Context) (relay.Assertion, error) {
	a.mu.Lock()
	held := a.held
	var renewal <-chan struct{}
	if !time.Now().Before(held.RenewAt) {
		renewal = a.startRenewal()
	}
	a.mu.Unlock()
	if time.Now().Before(held.expires) {
		return held.Assertion, nil
	}
	return a.await(ctx, renewal)
}

// Renew implements [relay.Identity].
func (a *Assertions) Renew(ctx context.Context, old relay.Assertion) (relay.Assertion, error) {
	a.mu.Lock()
	held := a.held
	if time.Now().Before(held.RenewAt) && (held.Assertion != old || time.Since(held.obtained) < rejectionPause) {
		a.mu.Unlock()
		return held.Assertion, nil
	}
	renewal := a.startRenewal()
	a.mu.Unlock()
	return a.await(ctx, renewal)
}

func (a *Assertions) await(ctx context.Context, renewal <-chan struct{}) (relay.Assertion, error) {
	if renewal != nil {
		select {
		case <-renewal:
		case <-ctx.Done():
			return relay.Assertion{}, fmt.Errorf("%w: %w", ErrUnavailable, ctx.Err())
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.held.Assertion, a.failure.err
}

// startRenewal needs a.mu. The renewal does not end with the caller that started it, since others wait for it too.
func (a *Assertions) startRenewal() <-chan struct{} {
	if a.renewing == nil {
		a.renewing = make(chan struct{})
		held, last := a.held, a.failure
		a.work.Go(func() {
			defer func() {
				a.mu.Lock()
				defer a.mu.Unlock()
				close(a.renewing)
				a.held, a.failure, a.renewing = held, last, nil
			}()
			defer panics.Recover(func(err error) { last = failure{err: err} })
			held, last = a.renew(held, last)
		})
	}
	return a.renewing
}

// renew asks the adapter, unless that has failed too recently with the same grant.
func (a *Assertions) renew(held assertion, last failure) (assertion, failure) {
	grant, err := a.opts.Grant()
	if err == nil && grant.Token == last.grant && time.Now().Before(last.retryAt) {
		return held, last
	}
	var fresh assertion
	if err == nil {
		fresh, err = a.fetch(grant)
	}
	if err == nil {
		if last.err != nil {
			a.opts.Log.Info("the agent has its federated identity again")
		}
		return fresh, failure{}
	}
	if errors.Is(err, ErrLogin) {
		err = fmt.Errorf("%w with `%s`", err, a.opts.LoginCommand)
	}
	if a.life.Err() == nil && (last.err == nil || errors.Is(err, ErrUnavailable) != errors.Is(last.err, ErrUnavailable)) {
		a.opts.Log.Warn("cannot renew the agent's federated identity", "err", err)
	}
	return held, last.next(grant, err)
}

func (f failure) next(grant Grant, err error) failure {
	if f.nextPause == nil {
		f.nextPause = retry.Policy{First: firstPause, Longest: longestPause}.Pauses()
	}
	// An answer that names no reason may be that of a proxy, while the adapter restarts.
	pause := max(f.nextPause(), retry.After(err))
	if codeOf(err) != "" && !errors.Is(err, ErrUnavailable) {
		pause = refusalPause
	}
	return failure{err, grant.Token, time.Now().Add(pause), f.nextPause}
}

func (a *Assertions) fetch(grant Grant) (assertion, error) {
	adapter, agent, community := a.opts.Adapter, a.opts.Adapter.Key.Public(), canonicalRelay(a.opts.RelayURL)
	a.opts.Secrets.Put("grant of "+string(agent), grant.Token)
	r := jsonRequest("/v1/nip-fi/agent-assertion", map[string]string{"relay_url": community, "nostr_pubkey": string(agent)})
	r.bearer, r.signed = grant.Token, true
	var answer struct {
		Token   string          `json:"assertion"`
		Agent   nostr.PubKey    `json:"nostr_pubkey"`
		Expires nostr.Timestamp `json:"expires_at"`
	}
	switch err := adapter.call(a.life, r, &answer); {
	case errors.Is(err, ErrUnavailable):
		return assertion{}, err
	case codeOf(err) == "invalid_grant":
		return assertion{}, fmt.Errorf("%w: the agent's grant has ended; %w", err, ErrLogin)
	case codeOf(err) == "authorization_denied":
		return assertion{}, fmt.Errorf("%w: it does not let this agent into %s; check BUZZ_RELAY_URL, or ask the community's admin", err, community)
	case err != nil:
		return assertion{}, err
	case !isToken(answer.Token), answer.Expires == 0, answer.Agent != "" && answer.Agent != agent:
		return assertion{}, errUnexpected
	}
	a.opts.Secrets.Put("assertion of "+string(agent), answer.Token)
	// The adapter's clock is known only to the second, so the assertion may have up to a second less.
	life := min(max(answer.Expires.Time().Sub(adapter.now())-time.Second, shortestLife), longestLife)
	now := time.Now()
	return assertion{relay.Assertion{Token: answer.Token, RenewAt: now.Add(life * 2 / 3)}, now, now.Add(life)}, nil
}

// canonicalRelay returns the one spelling by which an adapter knows a relay, whatever its scheme and path.
func canonicalRelay(normalized string) string {
	u, _ := url.Parse(normalized) // it has been parsed before
	host := strings.Replace(strings.TrimSuffix(u.Host, "."), ".:", ":", 1)
	return "wss://" + strings.TrimSuffix(host, ":443")
}
