package hermestest

import (
	"bufio"
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"buzz-hermes-acp/runtime/llmapi/llmtest"
	"buzz-hermes-acp/runtime/wait"
)

const (
	// replayWindow is how many events a newer server keeps for a client that reconnects.
	replayWindow = 1000
	// missingStreamWait is how long Hermes looks for a stream before it answers 404.
	missingStreamWait = time.Second
)

// eventBuffer holds a run's frames until they have been read.
type eventBuffer struct {
	frames  []string
	first   int // the sequence number of frames[0]
	readers []*reader
	closed  bool // no further reader may attach
}

type streamState int

const (
	open streamState = iota
	cut
	frozen
)

type reader struct {
	next   int // sequence number
	state  streamState
	wakeup chan struct{}
}

func (b *eventBuffer) end() int { return b.first + len(b.frames) }

func (b *eventBuffer) push(frame string) {
	if !b.closed || len(b.readers) > 0 {
		b.frames = append(b.frames, frame)
		b.wake()
	}
}

func (b *eventBuffer) wake() {
	for _, r := range b.readers {
		wait.Nudge(r.wakeup)
	}
}

func (b *eventBuffer) attach(next int) *reader {
	r := &reader{next: next, wakeup: make(chan struct{}, 1)}
	b.readers = append(b.readers, r)
	return r
}

// emit sends a run event, and notes it in the status as Hermes does.
func (r *run) emit(event string, fields object) {
	if r.finished || r.abandoned {
		return
	}
	frame := object{"event": event, "run_id": r.ID, "timestamp": now()}
	maps.Copy(frame, fields)
	r.setStatus(r.Status, event)
	r.pushData(llmtest.Encode(frame))
}

// emitDelta sends a delta, which leaves the status alone.
func (r *run) emitDelta(delta string) {
	if !r.finished && !r.abandoned {
		r.pushData(`{"event": "message.delta", "run_id": "` + r.ID + `", "timestamp": ` +
			strconv.FormatFloat(now(), 'f', 6, 64) + `, "delta": ` + llmtest.Quote(delta) + "}")
	}
}

func (r *run) pushData(event string) {
	if r.gen < Modern {
		r.push("data: " + event + "\n\n")
		return
	}
	seq := strconv.Itoa(r.end())
	r.push("id: " + seq + "\ndata: " + event[:len(event)-1] + `, "seq": ` + seq + "}\n\n")
}

func (api runRoutes) events(w http.ResponseWriter, req *http.Request) {
	api.server.mu.Lock()
	r := api.server.known[req.PathValue("id")]
	if r == nil || r.closed {
		api.server.mu.Unlock()
		wait.For(req.Context(), missingStreamWait)
		noRun(req.PathValue("id")).Write(w)
		return
	}
	next, opening := 0, ""
	if r.gen < Modern {
		r.closed = true
	} else if last, err := strconv.Atoi(cmp.Or(req.Header.Get("Last-Event-ID"), req.URL.Query().Get("last_seq"))); err == nil {
		next = min(last+1, r.end())
	}
	if oldest := r.end() - replayWindow; r.Followed && next < oldest {
		next = oldest
		opening = "data: " + llmtest.Encode(object{"event": "replay.truncated", "run_id": r.ID, "oldest_retained_seq": oldest}) + "\n\n"
	}
	reader := r.attach(next)
	r.Followed = true
	api.server.mu.Unlock()
	api.writeStream(w, req, r, reader, opening)
}

// writeStream writes a run's frames to one client, until the run ends or the stream is cut or frozen.
func (api runRoutes) writeStream(w http.ResponseWriter, req *http.Request, r *run, to *reader, opening string) {
	defer api.server.locked(func() {
		r.readers = slices.DeleteFunc(r.readers, func(other *reader) bool { return other == to })
		if len(r.readers) == 0 {
			keep := min(replayWindow, len(r.frames))
			if r.closed {
				keep = 0
			}
			r.first, r.frames = r.end()-keep, append([]string(nil), r.frames[len(r.frames)-keep:]...)
		}
	})
	w.Header().Set("Content-Type", "text/event-stream")
	out := bufio.NewWriterSize(w, 32<<10)
	_, _ = out.WriteString(opening)
	var limit int
	api.server.locked(func() { limit = api.server.cutAfter })
	for sent := 0; ; {
		api.server.mu.Lock()
		frames, finished, state := r.frames[to.next-r.first:], r.finished || r.abandoned, to.state
		to.next = r.end()
		api.server.mu.Unlock()
		if state == frozen {
			<-req.Context().Done()
		}
		if state != open || r.process.Err() != nil {
			panic(http.ErrAbortHandler)
		}
		if limit > 0 && sent+len(frames) >= limit {
			frames, finished, state = frames[:limit-sent], false, cut
		}
		sent += len(frames)
		for _, frame := range frames {
			_, _ = out.WriteString(frame)
		}
		if finished {
			_, _ = out.WriteString(": stream closed\n\n")
			_ = out.Flush()
			return
		}
		if out.Flush() != nil || http.NewResponseController(w).Flush() != nil || state == cut {
			panic(http.ErrAbortHandler)
		}
		select {
		case <-to.wakeup:
		case <-req.Context().Done():
			panic(http.ErrAbortHandler)
		}
	}
}
