package arc402test

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/arc402"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/textutil"
)

const (
	// callsAMinute is the daemon's limit for one address. The fake leaves hires out of it, since hirers have other addresses.
	callsAMinute = 30
	// maxPrice is the default policy's, in ETH.
	maxPrice = 0.1
	// capacity is how many accepted hires the daemon has room for, by default.
	capacity = 10
)

// process is one run of a [Fake], from its start until it is stopped.
type process struct {
	fake   *Fake
	ctx    context.Context //nolint:containedctx // it is the life of the process
	kill   func()
	token  string
	socket net.Listener

	// The database's lock guards these.
	jobs    []*jobRow
	streams map[chan string]bool
	calls   []time.Time
}

type jobRow struct {
	Agreement  string           `json:"agreementId"`
	Capability string           `json:"capability"`
	Status     arc402.JobStatus `json:"status"`
	Root       *string          `json:"deliverableHash"`
	Error      *string          `json:"error"`
	Ended      *int64           `json:"completedAt"`
}

type object = map[string]any

func encode(v object) string { return string(check.Must(json.Marshal(v))) }

func refusal(why string) string { return encode(object{"ok": false, "error": why}) }

func success(data object) string { return encode(object{"ok": true, "data": data}) }

func (p *process) serveSocket() {
	for {
		conn, err := p.socket.Accept()
		if err != nil {
			return
		}
		go p.serveConn(conn)
	}
}

type command struct{ Auth, Command, ID, Reason string }

func (p *process) serveConn(conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(p.ctx, func() { _ = conn.Close() })()
	for lines, first := bufio.NewScanner(conn), true; lines.Scan(); first = false {
		var cmd command
		var reply string
		switch err := json.Unmarshal(lines.Bytes(), &cmd); {
		case err != nil:
			reply = refusal("invalid_json")
		case !first:
			reply = p.run(cmd)
		case cmd.Auth != p.token:
			fmt.Fprintln(conn, refusal("unauthorized"))
			return
		default:
			reply = encode(object{"ok": true, "authenticated": true})
		}
		if tamper := p.fake.Tamper.Load(); tamper != nil {
			reply = (*tamper)(cmd.Command, reply)
		}
		if reply == "" {
			return
		}
		fmt.Fprintln(conn, reply)
	}
}

// run returns the reply to a command, or "" if the daemon has crashed.
func (p *process) run(cmd command) string {
	db := p.fake.DB
	db.mu.Lock()
	defer db.mu.Unlock()
	h := db.find(cmd.ID)
	if cmd.ID == "" && slices.Contains([]string{"agreement", "approve", "reject"}, cmd.Command) {
		return refusal("id required")
	}
	switch cmd.Command {
	case "status":
		return success(object{"state": "running", "wallet": Wallet})
	case "pending":
		return success(object{"requests": db.withStatus(arc402.Pending)})
	case "agreements":
		return success(object{"agreements": db.withStatus(arc402.Accepted)})
	case "worker-status":
		return success(object{"jobs": append([]*jobRow{}, p.jobs...)})
	case "agreement":
		if h == nil {
			return refusal("agreement not found")
		}
		return success(object{"agreement": h})
	case "approve", "reject":
		return p.decide(cmd, h)
	}
	return refusal("unknown command: " + cmd.Command)
}

func (p *process) decide(cmd command, h *hireRow) string {
	db := p.fake.DB
	switch {
	case h == nil:
		return refusal("hire request not found")
	case h.Status != arc402.Pending:
		return refusal(fmt.Sprintf("hire request status is '%s', not pending_approval", h.Status))
	case cmd.Command == "reject":
		db.setStatus(h.ID, arc402.Rejected, cmp.Or(cmd.Reason, "operator_rejected"))
		return success(object{"rejected": true, "id": h.ID})
	}
	db.setStatus(h.ID, arc402.Accepted, "")
	agreement := *cmp.Or(h.Agreement, &h.ID)
	if strings.Trim(agreement, "0123456789") != "" { // the real one dies of an exception here
		p.fake.Stop()
		return ""
	}
	db.accepted = append(db.accepted, agreement)
	return success(object{"approved": true, "id": h.ID})
}

func (p *process) serveHTTP(w http.ResponseWriter, r *http.Request) {
	agreement, isManifest := strings.CutSuffix(strings.TrimPrefix(r.URL.Path, "/job/"), "/manifest")
	switch {
	case r.Method == http.MethodPost && r.URL.Path == "/hire":
		var offer Offer
		if json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&offer) != nil {
			http.Error(w, `{"error":"invalid_request"}`, http.StatusBadRequest)
			return
		}
		fmt.Fprint(w, encode(object{"status": p.hire(offer), "id": offer.ID}))
	case r.Method == http.MethodPost && r.URL.Path == "/delivery":
		body, _ := io.ReadAll(r.Body)
		p.takeReport(gjson.GetBytes(body, "agreementId").Str, gjson.GetBytes(body, "deliverableHash").Str)
		fmt.Fprint(w, encode(object{"received": true}))
	case !p.allowCall():
		http.Error(w, `{"error":"too_many_requests"}`, http.StatusTooManyRequests)
	case r.URL.Path == "/health":
		fmt.Fprint(w, encode(object{"protocol": "arc-402", "agent": Wallet, "status": "online"}))
	case r.URL.Path == "/events":
		p.stream(w, r)
	case isManifest && r.Header.Get("Authorization") != "Bearer "+p.token:
		http.Error(w, `{"error":"unauthorized"}`, http.StatusUnauthorized)
	case isManifest && p.fake.DB.Root(agreement) != "":
		fmt.Fprint(w, encode(object{"agreement_id": agreement, "root_hash": p.fake.DB.Root(agreement)}))
	default:
		http.NotFound(w, r)
	}
}

func (p *process) allowCall() bool {
	p.fake.DB.mu.Lock()
	defer p.fake.DB.mu.Unlock()
	p.calls = append(slices.DeleteFunc(p.calls, func(at time.Time) bool { return time.Since(at) > time.Minute }), time.Now())
	return len(p.calls) <= callsAMinute
}

func (p *process) stream(w http.ResponseWriter, r *http.Request) {
	events := make(chan string, 1000)
	subscribe := func(on bool) {
		p.fake.DB.mu.Lock()
		defer p.fake.DB.mu.Unlock()
		p.streams[events] = on
	}
	subscribe(true)
	defer subscribe(false)
	w.Header().Set("Content-Type", "text/event-stream")
	for frame := ": connected\n\n"; ; {
		_, _ = io.WriteString(w, frame)
		_ = http.NewResponseController(w).Flush()
		select {
		case frame = <-events:
		case <-r.Context().Done():
			return
		case <-p.ctx.Done():
			return
		}
	}
}

// emit needs the lock.
func (p *process) emit(name string, data object) {
	for events, on := range p.streams {
		if on {
			events <- "event: " + name + "\ndata: " + encode(data) + "\n\n"
		}
	}
}

// takeReport believes whoever says that an agreement is delivered.
func (p *process) takeReport(agreement, rootHash string) {
	db := p.fake.DB
	db.mu.Lock()
	defer db.mu.Unlock()
	if p.fake.Bundled() {
		p.emit("deliverable_committed", object{"id": agreement, "hash": rootHash, "from": ""})
	}
	active := db.withStatus(arc402.Accepted)
	if i := slices.IndexFunc(active, func(h hireRow) bool { return h.Agreement != nil && *h.Agreement == agreement }); i >= 0 {
		db.setStatus(active[i].ID, arc402.Delivered, "")
	}
}

func (p *process) hire(offer Offer) arc402.Status {
	db, now := p.fake.DB, time.Now().UnixMilli()
	db.mu.Lock()
	defer db.mu.Unlock()
	if h := db.find(offer.ID); h != nil {
		return h.Status
	}
	h := hireRow{
		ID: offer.ID, Agreement: nullIfEmpty(offer.Agreement), Hirer: offer.Hirer, Capability: offer.Capability, Price: cmp.Or(offer.Price, "0"),
		Deadline: offer.Deadline, Task: nullIfEmpty(offer.Task), Status: arc402.Pending, Created: now, Updated: now,
	}
	if len(db.withStatus(arc402.Accepted)) >= capacity {
		h.Status, h.Reason = arc402.Rejected, new("at_capacity")
	} else if price, err := strconv.ParseFloat(h.Price, 64); err != nil || price > maxPrice {
		h.Status, h.Reason = arc402.Rejected, new("price_exceeds_policy")
	} else if p.fake.opts.AutoAccept {
		h.Status = arc402.Accepted
	}
	db.hires = append(db.hires, h)
	event := object{"id": h.ID, "from": h.Hirer, "amount": h.Price, "capability": h.Capability}
	if p.fake.Bundled() {
		event["id"], event["status"] = cmp.Or(offer.Agreement, h.ID), h.Status
	}
	if h.Status != arc402.Rejected {
		p.emit("hire_proposed", event)
	}
	if h.Status == arc402.Accepted && offer.Agreement != "" {
		job := &jobRow{Agreement: offer.Agreement, Capability: offer.Capability, Status: arc402.Running}
		p.jobs, db.accepted = append(p.jobs, job), append(db.accepted, offer.Agreement)
		if p.fake.Bundled() {
			p.emit("job_started", object{"id": offer.Agreement, "harness": "openclaw", "capability": offer.Capability})
		}
		p.emit("agreement_accepted", object{"id": offer.Agreement, "provider": Wallet})
		go p.work(offer, job)
	}
	return h.Status
}

func (p *process) work(offer Offer, job *jobRow) {
	answer, err := p.fake.opts.work(p.ctx, offer.Task)
	db := p.fake.DB
	db.mu.Lock()
	defer db.mu.Unlock()
	if p.ctx.Err() != nil {
		return
	}
	job.Ended = new(time.Now().UnixMilli())
	if err != nil {
		job.Status, job.Error = arc402.Failed, new(err.Error())
		p.emit("job_failed", object{"id": job.Agreement, "reason": err.Error()})
		db.setStatus(offer.ID, arc402.Rejected, "worker_failed: "+err.Error())
		return
	}
	root := "0x" + textutil.Digest(job.Agreement+answer) // any hash will do
	job.Status, job.Root, db.roots[job.Agreement] = arc402.Completed, &root, root
	db.setStatus(offer.ID, arc402.Delivered, "")
	if !db.chainDown {
		db.setStatus(offer.ID, arc402.Complete, "")
	}
	if p.fake.Bundled() {
		p.emit("job_completed", object{"id": job.Agreement, "rootHash": root})
		return
	}
	p.emit("job_completed", object{"id": job.Agreement})
	if !db.chainDown {
		p.emit("deliverable_committed", object{"id": job.Agreement, "hash": root})
	}
}
