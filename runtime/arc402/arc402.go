// Package arc402 is a client of ARC-402's single-process daemon, through which strangers hire an agent.
//
// The daemon has two interfaces. Its event stream is open to anybody, and says little. Its socket lists the
// hires and takes the operator's decisions, and needs the token that lies beside it. Nothing else in the
// daemon's directory is read, and so never its machine key.
package arc402

import (
	"context"
	"net"
	"net/http"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/textutil"
)

// Client is safe for concurrent use.
type Client struct {
	// URL is the daemon's HTTP address, without a last slash.
	URL string
	// Dir holds the daemon's socket and token.
	Dir  string
	HTTP *http.Client
	// DialSocket replaces the system's Unix sockets, if it is set.
	DialSocket func(ctx context.Context, path string) (net.Conn, error)
}

// Status is how a hire stands at the daemon.
type Status string

// The statuses. A hire that only an event has told of may have none.
const (
	Pending  Status = "pending_approval"
	Accepted Status = "accepted"
	Rejected Status = "rejected"
	// Delivered is followed by Complete once the root hash has been sent to the chain.
	Delivered Status = "delivered"
	Complete  Status = "complete"
)

// Hire is an offer of paid work. The hirer chose all of it but the status, the reason and the two times,
// and need not have signed it. Its JSON is part of the state's format.
type Hire struct {
	ID string `json:"id,omitempty"`
	// Agreement names the escrow on the chain. A real one is a number.
	Agreement  string    `json:"agreement,omitempty"`
	Hirer      string    `json:"hirer,omitempty"`
	Capability string    `json:"capability,omitempty"`
	Price      string    `json:"price,omitempty"` // in ETH; "" if the daemon has recorded none
	Deadline   time.Time `json:"deadline,omitzero"`
	// Task is cut after [MaxTask] bytes.
	Task string `json:"task,omitempty"`

	Status Status `json:"status,omitempty"`
	Reason string `json:"reason,omitempty"` // why it was rejected
	// Created and Updated are zero unless the socket has listed the hire.
	Created time.Time `json:"created,omitzero"`
	Updated time.Time `json:"updated,omitzero"`
}

// Listed reports whether the hire is known from the socket, and not only from an event.
func (h Hire) Listed() bool { return !h.Created.IsZero() }

// WorkerError returns why the hire's job failed, which the daemon records as a rejection.
func (h Hire) WorkerError() (message string, failed bool) {
	return strings.CutPrefix(h.Reason, "worker_failed: ")
}

// HasAgreement reports whether the hire names something that can be an agreement on the chain.
func (h Hire) HasAgreement() bool { return isNumber().MatchString(h.Agreement) }

// JobStatus is how far the daemon's worker has come.
type JobStatus string

// The statuses of a job.
const (
	Queued    JobStatus = "queued"
	Running   JobStatus = "running"
	Completed JobStatus = "completed"
	Failed    JobStatus = "failed"
)

// Job is the worker's run for an agreement. The daemon forgets its jobs when it ends. Its JSON is part of the state's format.
type Job struct {
	Agreement  string    `json:"agreement,omitempty"`
	Capability string    `json:"capability,omitempty"`
	Status     JobStatus `json:"status,omitempty"`
	Root       string    `json:"root,omitempty"` // the delivery's root hash
	Error      string    `json:"error,omitempty"`
	Ended      time.Time `json:"ended,omitzero"`
}

var (
	isNumber = textutil.Pattern(`^[0-9]{1,77}$`)
	isHash   = textutil.Pattern(`^0x[0-9a-f]{64}$`)
)
