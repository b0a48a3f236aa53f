package hermestest

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/wait"
)

// firstPID is beyond the ids of any real process, so that the fake's are like those in a sandbox.
const firstPID = 5_000_000

// processTable has the time at which each background process ends, by its id. It needs the server's lock.
type processTable map[string]time.Time

// sleepOf returns how long a command or a goal that begins with `sleep SECONDS` takes.
func sleepOf(command string) time.Duration {
	first := separator.Split(command, 2)[0]
	seconds, _ := strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(first), "sleep "), 64)
	return time.Duration(seconds * float64(time.Second))
}

// start is the terminal tool with `background` set.
func (t processTable) start(c Call) result {
	id := fmt.Sprintf("proc_%012x", len(t)+1)
	t[id] = time.Now().Add(sleepOf(stringArg(c, "command")))
	body := object{"output": "Background process started", "session_id": id, "pid": firstPID + len(t), "exit_code": 0, "error": nil}
	if c.Args["notify_on_complete"] == true {
		body["notify_on_complete"], body["notify_unsupported"] = false, "notify_on_complete is not available in this session."
	}
	if c.Args["notify"] == true { // the newest name, in a session that Hermes believes it can notify
		body["notify_on_complete"] = true
	}
	return result{body: body}
}

// poll is the process tool.
func (t processTable) poll(c Call) result {
	id := stringArg(c, "session_id")
	switch ends, known := t[id]; {
	case !known:
		return result{object{"status": "not_found", "error": "No process with ID " + id}, true}
	case time.Now().Before(ends):
		return result{body: object{"session_id": id, "status": "running"}}
	}
	return result{body: object{"session_id": id, "status": "exited", "exit_code": 0}}
}

// delegate is the delegate_task tool. The task's result is its goal. It needs the server's lock.
func (a *agent) delegate(c Call) result {
	s, goal := a.server, stringArg(c, "goal")
	if a.run.gen == Classic {
		s.sessions.recordSubagent(a.session, goal)
		return result{body: object{"results": []object{{"status": "completed", "summary": goal}}}}
	}
	id := s.sessions.newID("deleg_")
	s.agents.Go(func() {
		if !wait.For(s.life, sleepOf(goal)) {
			return
		}
		text := fmt.Sprintf("[ASYNC DELEGATION BATCH COMPLETE — %s]\n%s", id, goal)
		s.locked(func() {
			s.sessions.recordSubagent(a.session, goal)
			s.sessions.record(s.sessions.resolve(a.session), row{Role: "user", Content: text, DisplayKind: "async_delegation_complete"})
		})
	})
	return result{body: object{"status": "dispatched", "mode": "background", "count": 1, "delegation_id": id, "goals": []string{goal}}}
}
