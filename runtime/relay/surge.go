package relay

import (
	"slices"
	"time"
)

// surge lets a rush of requests spend most of a window's quota at once, which a token bucket could
// allow only by refilling slowly for ever. It is a large bucket that forgets each request after one window.
// What a rush leaves of the quota is spread over the rest of the window, so requests slow down and never stop.
type surge struct {
	window time.Duration
	size   float64     // how many requests may be made at once
	refill float64     // requests a second
	spent  []time.Time // within the last window, oldest first
}

func newSurge(limit int, window time.Duration, size float64) *surge {
	return &surge{window: window, size: size, refill: (usableShare*float64(limit) - size) / window.Seconds()}
}

// wait returns how long it is until a request would leave a share of the surge unspent.
func (s *surge) wait(now time.Time, reserve float64) time.Duration {
	s.spent = slices.DeleteFunc(s.spent, func(at time.Time) bool { return now.Sub(at) > s.window })
	var longest time.Duration
	for i, at := range s.spent {
		excess := float64(len(s.spent)-i+1) - s.size*(1-reserve)
		due := at.Add(min(seconds(excess/s.refill), s.window+1))
		longest = max(longest, due.Sub(now))
	}
	return longest
}

func (s *surge) spend(now time.Time) { s.spent = append(s.spent, now) }
