package acp

import (
	"context"
	"crypto/sha256"
	"slices"
	"sync"

	sdk "github.com/coder/acp-go-sdk"
	lru "github.com/hashicorp/golang-lru/v2"

	"buzz-hermes-acp/runtime"
)

const (
	// maxJobs bounds the prompts that a script can pile up on one session.
	maxJobs = 1024
	// maxSubmissions is how many idempotency keys a session remembers; retries are of recent prompts.
	maxSubmissions = 1024
)

// sessionRef is how messages name a session.
type sessionRef struct {
	SessionID runtime.ConversationID `json:"sessionId"`
}

// session is a runtime session as one connection holds it.
type session struct {
	server *server
	client client
	// submissions maps the hash of an idempotency key to its message's id.
	submissions *lru.Cache[[sha256.Size]byte, string]

	mu        sync.Mutex
	setup     setup
	jobs      []*job // unfinished, in the order they were asked for
	persona   string // from the last prompt that had one, for a harness that sends it only once
	activeRun string // the id under which the harness may steer the running prompt
	used      runtime.Usage
}

// setup is what session/new gave a session, and session/resume may replace.
type setup struct {
	*runtime.Session
	rt    *runtime.Runtime // that the session belongs to, which a reload may have left behind
	tools runtime.Toolbox
	reap  func() // may be nil
	// remarks returns, the first time only, what the user should know before a first answer.
	remarks func() []string
	// advertise sends the slash commands, the first time only.
	advertise func()
}

func (s *session) current() setup {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.setup
}

func (s *session) ref() sessionRef { return sessionRef{s.current().ID()} }

// send queues a session/update, unless u is nil.
func (s *session) send(u update) { s.sendAs(sdk.ClientMethodSessionUpdate, u) }

func (s *session) sendAs(method string, u update) {
	if u != nil {
		s.server.link.notify(method, struct {
			sessionRef
			Update update `json:"update"`
		}{s.ref(), u})
	}
}

// job is a place in a session's queue, for a prompt or a replay. An urgent one, a slash command,
// waits only for other urgent ones.
type job struct {
	session *session
	urgent  bool
	// ctx ends when the job is cancelled or its work is over.
	ctx    context.Context
	cancel context.CancelFunc
	ahead  []*job
	left   chan struct{}
}

// enqueue takes the next place. The caller must leave it, once its last frame is on its way.
func (s *session) enqueue(ctx context.Context, urgent bool) (*job, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.jobs) >= maxJobs {
		return nil, refuse(codeInvalidRequest, "The session already has %d prompts waiting.", len(s.jobs))
	}
	j := &job{session: s, urgent: urgent, ahead: slices.Clone(s.jobs), left: make(chan struct{})}
	j.ctx, j.cancel = context.WithCancel(ctx)
	s.jobs = append(s.jobs, j)
	return j, nil
}

// wait returns when it is the job's turn or it is cancelled, with the jobs still at work that it
// overtakes. It always lets cancelled ones finish, so that their ends are reported in order.
func (j *job) wait() (overtaken []*job) {
	for _, other := range j.ahead {
		if !j.urgent || other.urgent {
			select {
			case <-other.left:
			case <-j.ctx.Done():
			}
		}
		j.session.mu.Lock()
		working := other.working()
		j.session.mu.Unlock()
		if working {
			overtaken = append(overtaken, other)
		} else {
			<-other.left
		}
	}
	j.ahead = nil
	return overtaken
}

func (j *job) working() bool { return j.ctx.Err() == nil }

func (j *job) leave() {
	j.cancel()
	s := j.session
	s.mu.Lock()
	defer s.mu.Unlock()
	s.jobs = slices.DeleteFunc(s.jobs, func(other *job) bool { return other == j })
	close(j.left)
}

// busy reports whether any job has work left.
func (s *session) busy() bool { return slices.ContainsFunc(s.unfinished(), (*job).working) }

// unfinished returns the running job and those that wait.
func (s *session) unfinished() []*job {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.jobs)
}

// cancel cancels jobs as one, so that none starts in the place of another.
func (s *session) cancel(jobs []*job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, j := range jobs {
		j.cancel()
	}
}
