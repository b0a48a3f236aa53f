package arc402

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/openai/openai-go/v3/packages/ssestream"
)

// maxStream is after how many bytes a stream is ended, so that one endless event cannot fill the memory.
const maxStream = 8 << 20

// Event tells of a new hire or of a job, so one of its fields is set. The daemon keeps no events, and sends
// none for many changes, such as a decision or a hire that its relay brought.
//
// The daemon that ARC-402's command bundles gives a hire's agreement, if it has one, in place of its id.
type Event struct {
	Hire *Hire
	Job  *Job
}

// eventData has the fields of both daemons: that of the package, and the one that ARC-402's command bundles.
type eventData struct {
	ID         string  `json:"id"`
	Agreement  string  `json:"agreementId"`
	From       *string `json:"from"`
	Hirer      string  `json:"hirer"`
	Amount     string  `json:"amount"`
	Capability string  `json:"capability"`
	Status     Status  `json:"status"`
	Hash       string  `json:"hash"`
	RootHash   string  `json:"rootHash"`
	Reason     string  `json:"reason"`
}

// Follow reads the daemon's events until the stream or ctx ends, and returns why. It calls opened once the stream is open.
func (c *Client) Follow(ctx context.Context, opened func(), handle func(Event)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	slow := time.AfterFunc(callTimeout, cancel)
	res, err := c.get(ctx, "/events", "")
	inTime := slow.Stop()
	if err != nil && !inTime {
		return fmt.Errorf("%s/events did not answer within %s", c.URL, callTimeout)
	}
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if !strings.HasPrefix(res.Header.Get("Content-Type"), "text/event-stream") {
		return fmt.Errorf("%s/events is no event stream", c.URL)
	}
	opened()
	frames := ssestream.NewDecoder(&http.Response{Header: res.Header, Body: io.NopCloser(io.LimitReader(res.Body, maxStream))})
	for frames.Next() {
		if event, known := parseEvent(frames.Event().Type, frames.Event().Data); known {
			handle(event)
		}
	}
	return fmt.Errorf("%s/events ended: %w", c.URL, cmp.Or(frames.Err(), io.EOF))
}

func parseEvent(name string, text []byte) (_ Event, known bool) {
	var d eventData
	if json.Unmarshal(text, &d) != nil {
		return Event{}, false
	}
	switch {
	case name == "hire_proposed", name == "job_started" && d.Status != "": // version 1.4 of the command sends the latter
		hire, usable := hireRow{ID: cmp.Or(d.ID, d.Agreement), Hirer: *cmp.Or(d.From, &d.Hirer), Capability: d.Capability, Price: d.Amount, Status: d.Status}.hire()
		return Event{Hire: &hire}, usable
	case d.From != nil: // the bundled daemon passes on anybody's report of a delivery, with its sender
		return Event{}, false
	}
	status, known := map[string]JobStatus{"job_started": Running, "job_completed": Completed, "deliverable_committed": Completed, "job_failed": Failed}[name]
	job, usable := jobRow{Agreement: cmp.Or(d.Agreement, d.ID), Capability: d.Capability, Status: status, Root: cmp.Or(d.Hash, d.RootHash), Error: d.Reason}.job()
	return Event{Job: &job}, known && usable
}
