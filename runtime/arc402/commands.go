package arc402

import (
	"errors"
	"fmt"
)

const (
	// maxHires is how many of a list's hires are kept, from the oldest.
	maxHires = 200
	// maxJobs is how many jobs are kept, from the newest.
	maxJobs = 1000
)

// ErrUnknownHire means that the daemon has no hire with an id.
var ErrUnknownHire error = Refusal("agreement not found")

// Wallet returns the address of the wallet that the daemon works for.
func (c *Conn) Wallet() (address string, err error) {
	err = c.call(command{Name: "status"}, "wallet", func() error { return c.readValue(&address) })
	return cut(address, maxField), err
}

// Pending returns the hires that wait for a decision, oldest first.
func (c *Conn) Pending() ([]Hire, error) { return c.hires("pending", "requests") }

// Active returns the hires that are accepted and not yet delivered, oldest first.
func (c *Conn) Active() ([]Hire, error) { return c.hires("agreements", "agreements") }

func (c *Conn) hires(name, field string) (hires []Hire, err error) {
	err = list(c, name, field, func(row hireRow) {
		if h, usable := row.hire(); usable && h.Listed() && len(hires) < maxHires {
			hires = append(hires, h)
		}
	})
	return hires, err
}

// Jobs returns what the worker has taken on since the daemon started, oldest first.
func (c *Conn) Jobs() (jobs []Job, err error) {
	err = list(c, "worker-status", "jobs", func(row jobRow) {
		if job, usable := row.job(); usable {
			jobs = append(jobs[max(0, len(jobs)-maxJobs+1):], job)
		}
	})
	return jobs, err
}

// list sends a command, and calls add for each row of the list in its reply.
func list[Row hireRow | jobRow](c *Conn, name, field string, add func(Row)) error {
	return c.call(command{Name: name}, field, func() error {
		return c.readBetween('[', ']', func() error {
			var row Row
			err := c.readValue(&row)
			if err == nil {
				add(row)
			}
			return err
		})
	})
}

// Hire returns one hire, whatever its status. The error may be [ErrUnknownHire].
func (c *Conn) Hire(id string) (Hire, error) {
	var row hireRow
	if err := c.call(command{Name: "agreement", ID: id}, "agreement", func() error { return c.readValue(&row) }); err != nil {
		return Hire{}, err
	}
	h, usable := row.hire()
	if !usable || !h.Listed() || h.ID != id {
		return Hire{}, fmt.Errorf("%w in a form that can be used", ErrUnknownHire)
	}
	return h, nil
}

// Approve has the daemon accept a pending hire. It answers at once, and tells the chain afterwards. It refuses any hire that is not pending, so
// no decision takes effect twice. After an error that is no [Refusal], only the hire's status tells what happened.
func (c *Conn) Approve(id string) error { return c.call(command{Name: "approve", ID: id}, "", nil) }

// Reject is the opposite of [Conn.Approve]. The daemon keeps the reason, and tells it to nobody.
func (c *Conn) Reject(id, reason string) error {
	return c.call(command{Name: "reject", ID: id, Reason: reason}, "", nil)
}

// IsRefusal reports whether err is the daemon's answer to a command.
func IsRefusal(err error) bool {
	_, refused := errors.AsType[Refusal](err)
	return refused
}
