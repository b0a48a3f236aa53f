package hires

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"buzz-hermes-acp/runtime/arc402"
)

// view is what the daemon shows at one check. Its socket is the source, and events only name hires that
// it no longer lists. If the socket cannot be opened, the events are all there is.
type view struct {
	daemon *arc402.Client
	conn   *arc402.Conn // nil unless the socket has answered
	hires  map[string]arc402.Hire
	jobs   map[string]arc402.Job // by agreement
}

// look returns a view even beside an error.
func look(ctx context.Context, daemon *arc402.Client, open []*hire, events []arc402.Event) (*view, error) {
	empty := func() *view {
		return &view{daemon: daemon, hires: map[string]arc402.Hire{}, jobs: map[string]arc402.Job{}}
	}
	v := empty()
	conn, err := daemon.Dial(ctx)
	if errors.Is(err, arc402.ErrNoSocket) {
		v.addEvents(events)
	}
	if err != nil {
		return v, err
	}
	var ids []string
	for _, h := range open {
		ids = append(ids, h.Hire.ID)
	}
	for _, e := range events {
		if e.Hire != nil {
			ids = append(ids, e.Hire.ID)
		}
	}
	v.conn = conn
	if err := v.read(ids); err != nil {
		v.close()
		return empty(), err
	}
	return v, nil
}

// read takes the daemon's lists, and those of some hires that are in none of them.
func (v *view) read(ids []string) error {
	// The jobs come first, so that no job is further along than its hire.
	jobs, err := v.conn.Jobs()
	if err != nil {
		return err
	}
	for _, job := range jobs {
		v.jobs[job.Agreement] = job
	}
	for _, list := range []func() ([]arc402.Hire, error){v.conn.Pending, v.conn.Active} {
		hires, err := list()
		if err != nil {
			return err
		}
		for _, h := range hires {
			v.hires[h.ID] = h
		}
	}
	for _, id := range ids {
		if _, listed := v.hires[id]; listed || id == "" {
			continue
		}
		switch h, err := v.conn.Hire(id); {
		case err == nil:
			v.hires[id] = h
		case !errors.Is(err, arc402.ErrUnknownHire):
			return err
		}
	}
	return nil
}

func (v *view) addEvents(events []arc402.Event) {
	for _, e := range events {
		if e.Job != nil {
			v.jobs[e.Job.Agreement] = updateJob(v.jobs[e.Job.Agreement], *e.Job)
		} else {
			v.hires[e.Hire.ID] = *e.Hire
		}
	}
}

// identify finds the listed hires that are known only from an event which named their agreement in place of their id.
func (v *view) identify(open []*hire) {
	isFollowed := func(id string) bool { return slices.ContainsFunc(open, func(h *hire) bool { return h.Hire.ID == id }) }
	for _, h := range open {
		if _, found := v.hires[h.Hire.ID]; found || h.Hire.Listed() || h.Hire.ID == "" {
			continue
		}
		listed := v.oldestFirst()
		if i := slices.IndexFunc(listed, func(l arc402.Hire) bool { return l.Agreement == h.Hire.ID && !isFollowed(l.ID) }); i >= 0 {
			h.Hire = listed[i]
		}
	}
}

// updateJob returns the later state of a job, with what only the earlier one says.
func updateJob(earlier, later arc402.Job) arc402.Job {
	later.Root, later.Capability = cmp.Or(later.Root, earlier.Root), cmp.Or(later.Capability, earlier.Capability)
	return later
}

// complete reports whether what the view lacks is not at the daemon.
func (v *view) complete() bool { return v.conn != nil }

func (v *view) close() {
	if v.conn != nil {
		v.conn.Close()
		v.conn = nil
	}
}

func (v *view) oldestFirst() []arc402.Hire {
	return slices.SortedFunc(maps.Values(v.hires), func(a, b arc402.Hire) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
}

// fetchRoot reads the root hash of a delivery whose job the daemon has forgotten, or never had.
func (v *view) fetchRoot(ctx context.Context, h *hire) (err error) {
	if v.complete() && h.isFinished() && h.Job.Root == "" && !h.NoFiles {
		h.Job.Root, err = v.daemon.Root(ctx, h.Hire)
		h.NoFiles = err == nil && h.Job.Root == ""
	}
	return err
}
