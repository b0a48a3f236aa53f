package hermestest

import (
	"bufio"
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"
)

const (
	// replayWindow is how many events a newer server keeps for a client that reconnects.
	replayWindow = 1000
	// missingStreamWait is how long Hermes looks for a stream before it answers 404.
	missingStreamWait = time.Second
)

// feed holds a run's frames until they have been read.
type feed struct {
	frames  []string
	first   int // the sequence number of frames[0]
	readers []*reader
	opened  bool // it has had a reader
	spent   bool // it can have no more
}

type streamState int

const (
	flowing streamState = iota
	cut
	frozen
)

type reader struct {
	next  int // sequence number
	state streamState
	news  chan struct{}
}

func (f *feed) end() int { return f.first + len(f.frames) }

func (f *feed) push(frame string) {
	if !f.spent || len(f.readers) > 0 {
		f.frames = append(f.frames, frame)
		f.wake()
	}
}

func (f *feed) wake() {
	for _, r := range f.readers {
		select {
		case r.news <- struct{}{}:
		default:
		}
	}
}

func (f *feed) attach(next int) *reader {
	r := &reader{next: next, news: make(chan struct{}, 1)}
	f.readers, f.opened = append(f.readers, r), true
	return r
}

// emit sends a run event, and notes it in the status as Hermes does.
func (r *run) emit(event string, fields object) {
	if r.over || r.chat {
		return
	}
	frame := object{"event": event, "run_id": r.ID, "timestamp": now()}
	maps.Copy(frame, fields)
	r.setStatus(r.Status, event)
	r.pushData(encode(frame))
}

// say sends a delta, which leaves the status alone.
func (r *run) say(delta string) {
	switch {
	case r.over:
	case r.chat:
		r.push(textChunk(delta))
	default:
		r.pushData(`{"event": "message.delta", "run_id": "` + r.ID + `", "timestamp": ` +
			strconv.FormatFloat(now(), 'f', 6, 64) + `, "delta": ` + quote(delta) + "}")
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

func (s *Server) events(w http.ResponseWriter, req *http.Request) {
	s.mu.Lock()
	r := s.known[req.PathValue("id")]
	if r == nil || r.spent {
		s.mu.Unlock()
		sleep(req.Context(), missingStreamWait)
		noRun(req.PathValue("id")).write(w)
		return
	}
	next, opening := 0, ""
	if r.gen < Modern {
		r.spent = true
	} else if last, err := strconv.Atoi(cmp.Or(req.Header.Get("Last-Event-ID"), req.URL.Query().Get("last_seq"))); err == nil {
		next = min(last+1, r.end())
	}
	if oldest := r.end() - replayWindow; r.opened && next < oldest {
		next = oldest
		opening = "data: " + encode(object{"event": "replay.truncated", "run_id": r.ID, "oldest_retained_seq": oldest}) + "\n\n"
	}
	reader := r.attach(next)
	s.mu.Unlock()
	s.pump(w, req, r, reader, opening, ": stream closed\n\n")
}

// pump writes a run's frames to one client, until the run ends or the stream is spoilt.
func (s *Server) pump(w http.ResponseWriter, req *http.Request, r *run, to *reader, opening, closing string) {
	defer s.locked(func() {
		r.readers = slices.DeleteFunc(r.readers, func(other *reader) bool { return other == to })
		if len(r.readers) == 0 {
			keep := min(replayWindow, len(r.frames))
			if r.spent {
				keep = 0
			}
			r.first, r.frames = r.end()-keep, append([]string(nil), r.frames[len(r.frames)-keep:]...)
		}
	})
	w.Header().Set("Content-Type", "text/event-stream")
	out := bufio.NewWriterSize(w, 32<<10)
	_, _ = out.WriteString(opening)
	var limit int
	s.locked(func() { limit = s.cutAfter })
	for sent := 0; ; {
		s.mu.Lock()
		frames, over, state := r.frames[to.next-r.first:], r.over, to.state
		to.next = r.end()
		s.mu.Unlock()
		if state == frozen {
			<-req.Context().Done()
		}
		if state != flowing || r.life.Err() != nil {
			panic(http.ErrAbortHandler)
		}
		if limit > 0 && sent+len(frames) >= limit {
			frames, over, state = frames[:limit-sent], false, cut
		}
		sent += len(frames)
		for _, frame := range frames {
			_, _ = out.WriteString(frame)
		}
		if over {
			_, _ = out.WriteString(closing)
			_ = out.Flush()
			return
		}
		if out.Flush() != nil || http.NewResponseController(w).Flush() != nil || state == cut {
			panic(http.ErrAbortHandler)
		}
		select {
		case <-to.news:
		case <-req.Context().Done():
			panic(http.ErrAbortHandler)
		}
	}
}
