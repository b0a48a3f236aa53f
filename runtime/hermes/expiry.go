package hermes

import (
	"cmp"
	"math"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// maxMargin is how long before Hermes we give up on a request, unless that is over a quarter of its time.
	maxMargin = 5 * time.Second
	// overdueAfter is how long after its expected end a request shows that the timeout is not what we thought.
	overdueAfter = 2 * time.Second
	// maxUnconfirmed is how long a yes without an id may stay unconfirmed, if Hermes's timeout is not certain.
	maxUnconfirmed = 2 * time.Second
	// clockTolerance is the least difference between two clocks that a Date header, in whole seconds, can show.
	clockTolerance = 2 * time.Second

	// Hermes's timeout is a whole number of seconds, so a request can only expire as one of its seconds
	// ends. Without knowing which, a yes is sent in this part of a second, so that it arrives in the same.
	safeFrom, safeUntil = 100 * time.Millisecond, 600 * time.Millisecond
)

// approvalTimeout is what a backend knows of how long Hermes waits for an answer.
type approvalTimeout struct {
	configured func() time.Duration // as [Options.ApprovalTimeout]
	observed   atomic.Int64         // the duration after which a request last timed out, or zero
}

// expiry is when Hermes stops waiting on one request, by our clock.
type expiry struct {
	raised  time.Time
	timeout time.Duration // zero if it is not known
	certain bool          // the timeout is stated, and not only what we saw earlier
}

func (p *pendingApproval) findExpiry(clockOffset time.Duration) expiry {
	a := p.approvals
	e := expiry{raised: p.arrived, timeout: seconds(max(0, p.request.Timeout))}
	if e.timeout == 0 && a.timeout.configured != nil {
		e.timeout = a.timeout.configured()
	}
	e.certain = e.timeout > 0
	if !e.certain {
		a.locked(func() { e.timeout = cmp.Or(a.observed, time.Duration(a.timeout.observed.Load())) })
	}
	// An event comes at once, so Hermes's less reliable time is only used for a request that is older.
	// Under an id a late yes does no harm, and we have not compared the clocks.
	if !p.hasID() && p.request.At > 0 {
		age := p.arrived.Sub(time.Unix(0, 0).Add(seconds(p.request.At) + clockOffset))
		if age > clockTolerance || p.polled && age > 0 {
			e.raised = p.arrived.Add(-age)
		}
	}
	return e
}

func (e expiry) end() time.Time { return e.raised.Add(e.timeout) }

func (e expiry) margin() time.Duration { return min(e.timeout/4, maxMargin) }

// deadline is the last moment at which a yes is sent.
func (e expiry) deadline() time.Time { return e.end().Add(-e.margin()) }

// timeToConfirm is how long a yes that is sent now may stay unconfirmed, before the run must be stopped
// so that the yes cannot meet another request.
func (e expiry) timeToConfirm() time.Duration {
	left := time.Until(e.end()) - e.margin()/2
	switch {
	case e.certain:
		return left
	case e.timeout > 0:
		return min(left, maxUnconfirmed)
	}
	return maxUnconfirmed
}

// untilSafe is how long to wait for a moment at which a yes can be sent.
func (e expiry) untilSafe() time.Duration {
	age := time.Since(e.raised)
	switch part := age % time.Second; {
	case e.certain || age < safeUntil:
		return 0
	case part < safeFrom:
		return safeFrom - part
	case part > safeUntil:
		return time.Second - part + safeFrom
	}
	return 0
}

// timeoutBetween returns the timeout of a request that was made and ended unanswered at two of Hermes's
// times, or zero if they are not a whole number of seconds apart.
func timeoutBetween(raised, ended float64) time.Duration {
	whole, part := math.Modf(ended - raised + sameMomentGap)
	if raised == 0 || whole < 1 || part > 0.5 {
		return 0
	}
	return seconds(whole)
}

// clockOffset returns how far our clock is ahead of that of the server which has just sent header.
func clockOffset(header http.Header) time.Duration {
	date, err := http.ParseTime(header.Get("Date"))
	offset := time.Since(date) - time.Second/2
	if err != nil || offset.Abs() < clockTolerance {
		return 0
	}
	return offset
}

// seconds converts one of Hermes's numbers, up to two centuries.
func seconds(n float64) time.Duration {
	return time.Duration(min(n, 200*365*24*3600) * float64(time.Second))
}
