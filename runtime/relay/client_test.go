package relay_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// stub returns an user whose relay is nothing but the handler.
func stub(t *testing.T, handler http.HandlerFunc) user {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return newUser(t, relay.Options{URL: check.Must(relay.NormalizeURL(server.URL))})
}

func answering(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
}

func serving(events []nostr.Event) http.HandlerFunc {
	return answering(string(check.Must(json.Marshal(events))))
}

func TestEverySpellingOfAURLHasOneForm(t *testing.T) {
	for raw, want := range map[string]string{
		" HTTPS://Relay.Example:443/ ": "wss://relay.example",
		"http://relay.example:80//":    "ws://relay.example",
		"wss://relay.example:":         "wss://relay.example",
		"ws://relay.example:443":       "ws://relay.example:443",
		"ws://[::1]:03000/Buzz/":       "ws://[::1]:3000/Buzz",
		"wss://[2001:DB8::1]":          "wss://[2001:db8::1]",
	} {
		if got, err := relay.NormalizeURL(raw); got != want || check.Must(relay.NormalizeURL(want)) != want {
			t.Errorf("%q = %q, %v; want %q", raw, got, err, want)
		}
	}
	for _, raw := range list("", "relay.example", "ftp://relay.example", "wss://", "wss://me:hunter2@relay.example",
		"wss://me:hunter2@relay example", "wss://relay.example?token=hunter2", "wss://relay.example:70000") {
		if got, err := relay.NormalizeURL(raw); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q = %q, %v", raw, got, err)
		}
	}
}

func TestRefusalsAreSortedByCause(t *testing.T) {
	s := newFakeEnv(t, relaytest.Options{})
	for _, c := range []struct {
		status int
		words  string
		cause  relay.Cause
		wait   time.Duration
	}{
		{502, "", relay.Transient, 0},
		{400, "error: database error", relay.Transient, 0},
		{400, "invalid: db error looking up parent: gone", relay.Transient, 0},
		{404, "relay: no community is configured for this host", relay.Transient, 0},
		{403, "restricted: you are timed out until 99999999999", relay.Transient, 2 * time.Minute},
		{429, "", relay.RateLimited, 0},
		{429, "rate-limited: quota exceeded; retry in 17s", relay.RateLimited, 17 * time.Second},
		{429, "rate-limited: quota exceeded; retry in 0s", relay.RateLimited, time.Second},
		{503, "rate-limited: shared admission unavailable", relay.RateLimited, 0},
		{401, "NIP-98: replay detected", relay.Unauthenticated, 0},
		{400, "invalid: thread depth limit exceeded", relay.NoParent, 0},
		{403, "relay_membership_required", relay.NotMember, 0},
		{403, "blocked: you are banned from this community", relay.NotMember, 0},
		{400, "invalid: channel is archived", relay.Permanent, 0},
		{429, "rate-limited: quota exceeded (messages); retry in 9s", relay.RateLimited, 9 * time.Second},
		{403, "restricted: only members can post in this channel", relay.Permanent, 0},
		{400, "invalid: edit target not found or not editable", relay.Permanent, 0},
		{400, "too many explicit channels", relay.Permanent, 0},
	} {
		s.always(relaytest.Fault{Status: c.status, Refuse: c.words})
		if r := refused(t, s.stranger().try(s.message()), c.cause, c.words); r.RetryAfter != c.wait {
			t.Errorf("%q: retry after %s, want %s", c.words, r.RetryAfter, c.wait)
		}
	}
	s.always(relaytest.Fault{Refuse: "no\r\n\x1b[2J\u202e" + strings.Repeat("é", 1000)})
	if r := refused(t, s.bot.try(s.message()), relay.Permanent, "no [2J é"); len(r.Reason) > 310 {
		t.Errorf("the reason has %d bytes", len(r.Reason))
	}
}

func TestResendAfterALostAcknowledgementStoresOneEvent(t *testing.T) {
	for name, opts := range map[string]relaytest.Options{"bridge": {}, "socket": {Plain: true}} {
		t.Run(name, func(t *testing.T) {
			s := newFakeEnv(t, opts)
			e := s.bot.key.Sign(s.message())
			s.onPublish(relaytest.Fault{Drop: true})
			unknown(t, s.bot.Publish(t.Context(), e))
			s.same(s.fake.Events(s.messages()))
			s.onPublish(relaytest.Fault{DropAck: true})
			unknown(t, s.bot.Publish(t.Context(), e))
			s.same(check.Must(s.fake.Await(shortly(t, timeout), s.messages(), 1)), e)
			s.fake.SetFault(nil)
			check.NoError(t, s.bot.Publish(t.Context(), e))
			s.same(s.fake.History(s.messages()), e)
		})
	}
}

func TestClockSkewHasItsOwnCauses(t *testing.T) {
	s := newFakeEnv(t, relaytest.Options{Window: 10 * time.Second})
	e := s.bot.post(s.message())
	s.fake.SetClockOffset(30 * time.Second)
	refused(t, s.bot.Publish(t.Context(), e), relay.Stale, "too far")
	s.fake.SetClockOffset(time.Hour)
	refused(t, s.bot.try(s.message()), relay.Unauthenticated, "timestamp")
	refused(t, errOf(s.bot.Connect(t.Context())), relay.Unauthenticated, "verification failed")
	refused(t, s.bot.try(s.message()), relay.Unauthenticated, "this machine's clock")
	refused(t, errOf(s.bot.Connect(t.Context())), relay.Unauthenticated, "this machine's clock")
	s.fake.SetFault(func(relaytest.Call) relaytest.Fault { return relaytest.Fault{Status: http.StatusNotFound} })
	info, err := s.bot.Info(t.Context())
	if skew := time.Until(info.Clock); err == nil || (skew-time.Hour).Abs() > timeout {
		t.Errorf("with no NIP-11 document: skew %s, error %v", skew, err)
	}
}

func TestOnlyATrueAcknowledgementIsSuccess(t *testing.T) {
	e := nostr.GenerateKey().Sign(nostr.Event{Kind: nostr.KindMessage})
	publish := func(body string) error { return stub(t, answering(body)).Publish(t.Context(), e) }
	refused(t, publish(fmt.Sprintf(`{"event_id":%q,"accepted":false,"message":"no"}`, e.ID)), relay.Permanent, "no")
	for _, body := range list(`{"event_id":"other","accepted":true}`, `{"accepted":true}`, `<html>Welcome</html>`, ``) {
		unknown(t, publish(body))
	}
	check.ErrorIs(t, publish(strings.Repeat(" ", 1<<20)), relay.ErrTooLarge)
}

func TestRedirectIsReportedAndNotFollowed(t *testing.T) {
	a := stub(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			t.Error("followed the redirect")
		}
		http.Redirect(w, r, "/moved", http.StatusTemporaryRedirect)
	})
	refused(t, a.try(nostr.Event{Kind: nostr.KindMessage}), relay.Transient, "leads to /moved")
	refused(t, errOf(a.Connect(t.Context())), relay.Transient, "leads to /moved")
}

func TestQueryKeepsOnlyWhatVerifiesAndMatches(t *testing.T) {
	key := nostr.GenerateKey()
	sign := func(kind nostr.Kind, at nostr.Timestamp) nostr.Event {
		return key.Sign(nostr.Event{Kind: kind, CreatedAt: at, Content: "no"})
	}
	var genuine []nostr.Event
	for i := range 12 {
		genuine = append(genuine, sign(nostr.KindMessage, nostr.Timestamp(i+1)))
	}
	reworded, resigned, rehashed := genuine[0], genuine[1], genuine[2]
	reworded.Content, resigned.Sig, rehashed.Content = "yes", genuine[0].Sig, "yes"
	rehashed.ID = rehashed.Hash()
	a := stub(t, serving(slices.Concat(list(reworded, resigned, rehashed, sign(1, 1)), genuine[6:], genuine)))
	for _, cache := range list("cold", "warm") {
		got := a.find(nostr.Filter{Kinds: list(nostr.KindMessage)})
		if !slices.EqualFunc(got, genuine, func(a, b nostr.Event) bool { return a.Content == b.Content && a.Sig == b.Sig }) {
			t.Errorf("%s: got %+v", cache, got)
		}
	}
}

func TestTenFiltersMakeOneCall(t *testing.T) {
	s := newFakeEnv(t, relaytest.Options{})
	e := check.Must(s.fake.Post(s.owner.key, s.message()))
	for filters, calls := range map[int]int{0: 0, 10: 1, 11: 2} {
		before := s.fake.Calls()
		s.same(s.bot.find(slices.Repeat(list(s.messages()), filters)...), list(e)[:min(1, filters)]...)
		if got := s.fake.Calls() - before; got != calls {
			t.Errorf("%d filters made %d calls", filters, got)
		}
	}
}

func TestQueryAllPagesPastTheLimit(t *testing.T) {
	for name, opts := range map[string]relaytest.Options{"with a cursor": {}, "without": {Plain: true}} {
		t.Run(name, func(t *testing.T) {
			s := newFakeEnv(t, opts)
			// Signing thousands would be slow, so the bulk is unsigned: it fills pages and is dropped.
			for i := range 2500 {
				e := s.messageAt(nostr.Timestamp(1000 + max(0, i-1200)/7))
				e.ID = e.Hash()
				s.fake.Seed(e)
			}
			var want []nostr.Event
			for _, at := range list[nostr.Timestamp](5, 999, 1001, 1050, 1114, 1115, 2000) {
				want = append(want, s.owner.key.Sign(s.messageAt(at)))
			}
			s.fake.Seed(want...)
			f := s.messages()
			if got := check.Must(s.bot.QueryAll(t.Context(), f)); !slices.Equal(ids(got), ids(want)) {
				t.Errorf("got %+v", got)
			}
			f.Since, f.Until, f.Limit = 1000, 1114, 2
			s.same(check.Must(s.bot.QueryAll(t.Context(), f)), want[3:5]...)
		})
	}
}

func TestPlainRelayIsDiscoveredOnce(t *testing.T) {
	for name, opts := range map[string]relaytest.Options{
		"challenge": {Plain: true}, "no challenge": {Plain: true, NoChallenge: true}, "late challenge": {Plain: true, LateChallenge: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFakeEnv(t, opts)
			var dials atomic.Int32
			s.fake.SetFault(func(c relaytest.Call) relaytest.Fault {
				if c.Path == "/" {
					dials.Add(1)
				}
				return relaytest.Fault{}
			})
			first := s.bot.post(s.message())
			s.same(s.owner.find(s.messages()), first)
			sub, _ := s.subscribe(s.bot.connect(), s.messages())
			second := s.bot.post(s.message())
			s.same(list(s.next(sub)), second)
			s.same(s.bot.find(s.messages()), first, second)
			if dials.Load() != 3 {
				t.Errorf("%d sockets, want one on demand for each client and the one asked for", dials.Load())
			}
			refused(t, s.bot.try(s.event(nostr.KindEdit, "")), relay.Permanent, "not allowed")
			refused(t, errOf(s.bot.Media.Upload(t.Context(), "a", []byte("a"))), relay.Permanent, "does not store files")
		})
	}
}

func TestOutageIsNotTakenForAPlainRelay(t *testing.T) {
	for name, fault := range map[string]relaytest.Fault{
		"bad gateway": {Status: 502}, "proxy without a route": {Status: 404},
		"no community": {Status: 404, Refuse: "relay: no community is configured for this host"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFakeEnv(t, relaytest.Options{})
			s.always(fault)
			refused(t, s.bot.try(s.message()), relay.Transient, "")
			s.fake.SetFault(nil)
			s.bot.post(s.message())
			s.fake.SetFault(func(c relaytest.Call) relaytest.Fault {
				if c.Path != "/events" {
					t.Errorf("tried %s although the bridge has answered", c.Path)
				}
				return fault
			})
			refused(t, s.bot.try(s.message()), relay.Transient, "")
			if s.fake.Calls() != 3 {
				t.Errorf("%d calls to the bridge, want 3", s.fake.Calls())
			}
		})
	}
}

func TestRateLimitIsHonoured(t *testing.T) {
	s := newFakeEnv(t, relaytest.Options{})
	s.always(relaytest.Fault{Status: 429, Refuse: "rate-limited: quota exceeded; retry in 60s"})
	refused(t, s.bot.try(s.message()), relay.RateLimited, "retry in")
	check.ErrorIs(t, s.bot.PublishBestEffort(t.Context(), s.bot.key.Sign(s.message())), relay.ErrNoBudget)
	refused(t, errOf(s.bot.Query(shortly(t, timeout), s.messages())), relay.RateLimited, "spent")
	if s.fake.Calls() != 1 {
		t.Errorf("%d calls, want none after the refusal", s.fake.Calls())
	}
}

func TestBestEffortEventsLeaveRoomForAnswers(t *testing.T) {
	s := newFakeEnv(t, relaytest.Options{RateLimits: true})
	paced := newUser(t, relay.Options{URL: s.fake.URL(), Key: s.bot.key})
	paced.connect()
	for _, kind := range list(nostr.KindTyping, nostr.KindMessage) {
		var err error
		sent := -1
		for ; err == nil; sent++ {
			err = paced.PublishBestEffort(t.Context(), paced.key.Sign(s.event(kind, fmt.Sprint(sent))))
		}
		if !errors.Is(err, relay.ErrNoBudget) || sent == 0 {
			t.Errorf("kind %d: %v after %d", kind, err, sent)
		}
	}
	check.NoError(t, paced.PublishBestEffort(t.Context(), paced.key.Sign(nostr.Event{Kind: nostr.KindPresence, Content: "online"})))
	paced.post(s.message())
	if s.fake.RateLimited() != 0 {
		t.Errorf("%d requests were over the quota", s.fake.RateLimited())
	}
}

func TestClosedRelayAdmitsByOwnerOrInvite(t *testing.T) {
	s := newFakeEnv(t, relaytest.Options{Closed: true})
	everyCall := func(a user) []error {
		return list(errOf(a.Query(t.Context(), s.messages())), errOf(a.Connect(t.Context())), errOf(a.Media.Upload(t.Context(), "a", []byte("a"))))
	}
	for _, err := range everyCall(s.bot) {
		refused(t, err, relay.NotMember, "member")
	}
	s.fake.Admit(s.owner.pub)
	check.NoError(t, errors.Join(everyCall(s.bot)...))

	web := "http" + strings.TrimPrefix(s.fake.URL(), "ws")
	for _, form := range list(" %s\n", web+"/invite/%s/", "buzz://join?relay="+s.fake.URL()+"&code=%s") {
		guest := s.stranger()
		check.NoError(t, guest.ClaimInvite(t.Context(), fmt.Sprintf(form, s.fake.Invite())))
		check.NoError(t, errors.Join(everyCall(guest)...))
	}
	for _, invite := range list("", web, "https://other.example/invite/"+s.fake.Invite()) {
		unknown(t, s.stranger().ClaimInvite(t.Context(), invite))
	}
	s.fake.Ban(s.owner.pub)
	refused(t, errOf(s.bot.Connect(t.Context())), relay.NotMember, "banned")
}

func TestJoinPolicyIsExplainedAndNotAgreedTo(t *testing.T) {
	s := newFakeEnv(t, relaytest.Options{Closed: true, JoinPolicy: true})
	refused(t, s.bot.ClaimInvite(t.Context(), s.fake.Invite()), relay.Permanent, "only a person")
	refused(t, s.bot.try(s.message()), relay.NotMember, "")
}

func TestModerationIsPassingAndArchivingIsNot(t *testing.T) {
	s := newFakeEnv(t, relaytest.Options{})
	s.fake.TimeOut(s.bot.pub, time.Hour)
	refused(t, s.bot.try(s.message()), relay.Transient, "timed out")
	s.fake.Archive(s.channel)
	refused(t, s.owner.try(s.message()), relay.Permanent, "archived")
}
