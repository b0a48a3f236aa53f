package followup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/store"
)

// Nothing on the backend announces the end of a process. One that we can see is watched, which costs no
// call of the model. For any other the model is asked to look, after pauses that double.
const (
	firstCheckIn, slowestCheckIn = 15 * time.Second, 2 * time.Hour
	// maxCheckIns lasts about eight hours.
	maxCheckIns = 12
	// maxTableOutage is how long the process table may fail before a watched process gets check-ins.
	maxTableOutage = 2 * time.Minute
)

// ErrOutOfSight means that the backend's processes run where a [ProcessTable] cannot look.
var ErrOutOfSight = errors.New("the processes of Hermes's host cannot be seen")

// ProcessTable returns those of some processes that are running on the backend's host.
type ProcessTable func(ctx context.Context, pids []int) ([]Sighting, error)

// Sighting is a running process.
type Sighting struct {
	PID int `json:"pid"`
	// Start tells it from any other process that gets the same id.
	Start string `json:"start"`
	// OfHermes says that Hermes started it. A process in a sandbox has an id that means another one here.
	OfHermes bool `json:"of_hermes"`
}

// Process is what is known of a background process.
type Process struct {
	PID int `json:"pid,omitempty"`
	// Start is [Sighting.Start], once the process has been seen.
	Start     string    `json:"start,omitempty"`
	CheckIns  int       `json:"check_ins,omitempty"`
	CheckedAt time.Time `json:"checked_at,omitzero"`
	// Missing says that the latest check-in was made because the table did not have it. It had ended by our first look, or is in a sandbox.
	Missing bool `json:"missing,omitempty"`
}

// processWatch decides when a process's conversation gets a turn.
type processWatch struct {
	db    *store.Store
	table ProcessTable // may be nil

	mu           sync.Mutex
	failingSince time.Time
}

func (w *processWatch) check(ctx context.Context, processes []FollowUp) (updates []Update, err error) {
	sightings, lookErr := w.look(ctx, processes)
	unreliable := w.isUnreliable(lookErr)
	err = w.db.Read(func(tx *store.Tx) {
		for _, f := range processes {
			seen, alive := sightings[f.Process.PID]
			watched := f.Process.Start != "" && !unreliable
			missing := f.Process.CheckIns == 0 && lookErr == nil && !alive
			switch {
			case f.Process.Start == "" && f.Process.CheckIns == 0 && seen.OfHermes:
				f.Process.Start = seen.Start
				updates = append(updates, Update{FollowUp: f})
			case watched && (lookErr != nil || seen.Start == f.Process.Start):
			case isBusy(tx, f.Conversation): // the model may be looking at the process itself
			case watched:
				updates = append(updates, processEnded(f))
			case missing || time.Now().After(f.nextCheckIn()):
				f.Process.Missing = missing
				updates = append(updates, checkIn(f))
			}
		}
	})
	if !errors.Is(lookErr, ErrOutOfSight) {
		err = errors.Join(err, lookErr)
	}
	return updates, err
}

// look asks the table about the processes that it may show.
func (w *processWatch) look(ctx context.Context, processes []FollowUp) (map[int]Sighting, error) {
	var pids []int
	for _, f := range processes {
		if f.Process.Start != "" || f.Process.CheckIns == 0 {
			pids = append(pids, f.Process.PID)
		}
	}
	if w.table == nil || len(pids) == 0 {
		return nil, ErrOutOfSight
	}
	sightings, err := w.table(ctx, pids)
	byID := map[int]Sighting{}
	for _, s := range sightings {
		byID[s.PID] = s
	}
	return byID, err
}

// isUnreliable records how a look went, and reports whether the table cannot be counted on any more.
func (w *processWatch) isUnreliable(lookErr error) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if lookErr == nil || w.failingSince.IsZero() {
		w.failingSince = time.Now()
	}
	return errors.Is(lookErr, ErrOutOfSight) || time.Since(w.failingSince) > maxTableOutage
}

// isBusy reports whether a conversation has a turn that waits, runs, or has not been read.
func isBusy(tx *store.Tx, id store.ConversationID) bool {
	return store.ClaimsIn(tx).HasOpen(id) ||
		slices.ContainsFunc(store.FollowUpsIn(tx).OfConversation(id), func(f store.FollowUp) bool { return f.Kind == store.UnreadTurn })
}

func (f FollowUp) nextCheckIn() time.Time {
	if f.Process.CheckIns == 0 {
		return f.Created.Add(firstCheckIn)
	}
	return f.Process.CheckedAt.Add(min(firstCheckIn<<f.Process.CheckIns, slowestCheckIn))
}

func processEnded(f FollowUp) Update {
	f.Ended = true
	return Update{FollowUp: f, Report: Report{
		Key: "end", Notice: true, Text: fmt.Sprintf("The %s has ended.", f.Name()),
		Ask: fmt.Sprintf("The %s has ended. Poll it with the process tool, do what was waiting for it, and report the outcome. Do not start it again.", f.Name()),
	}}
}

func checkIn(f FollowUp) Update {
	if f.Process.CheckIns == maxCheckIns {
		f.Ended = true
		return Update{FollowUp: f, Report: Report{Key: "end", Notice: true, Text: fmt.Sprintf("I have stopped checking on the %s. Ask me when you want to know how it is doing.", f.Name())}}
	}
	f.Process.CheckIns, f.Process.CheckedAt = f.Process.CheckIns+1, time.Now()
	return Update{FollowUp: f, Report: Report{
		Key: strconv.Itoa(f.Process.CheckIns), CheckIn: true,
		Ask: fmt.Sprintf("The %s may have ended. Poll it once with the process tool, and do not wait for it or start it again. "+
			"If it has ended, do what was waiting for it and report the outcome. If it is still running, we will ask again later: "+
			"answer any other request, or else exactly %s.", f.Name(), SilenceMarker),
	}}
}
