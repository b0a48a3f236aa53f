package acp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// wireLog records frames as JSON lines, if it has a writer. Lines that were refused are left out,
// since there is no telling where they keep a secret; the error that answers them is there.
type wireLog struct {
	mu sync.Mutex
	to func() io.Writer // may return nil
}

func (l *wireLog) sent(frame []byte) {
	if w := l.to(); w != nil {
		l.record(w, "agent", frame)
	}
}

func (l *wireLog) received(line checkedLine) {
	w := l.to()
	if w == nil || line.forward == nil {
		return
	}
	const path = "params.mcpServers"
	frame := line.forward
	if listed := gjson.GetBytes(frame, path); listed.Exists() {
		var servers []mcpServer
		_ = json.Unmarshal([]byte(listed.Raw), &servers) // what does not fit is left out
		for _, server := range servers {
			for _, pairs := range [][]namedValue{server.Env, server.Headers} {
				for i := range pairs {
					pairs[i].Value = ""
				}
			}
		}
		var err error
		if frame, err = sjson.SetBytes(frame, path, servers); err != nil {
			return
		}
	}
	l.record(w, "client", frame)
}

func (l *wireLog) record(w io.Writer, from string, frame []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fmt.Fprintf(w, `{"time":%q,"from":%q,"frame":%s}`+"\n", time.Now().UTC().Format(time.RFC3339Nano), from, bytes.TrimSpace(frame))
}
