package acp

import (
	"context"

	"buzz-hermes-acp/runtime"
)

// login is a way to authenticate.
type login struct {
	ID          string   `json:"id,omitempty"`
	MethodID    string   `json:"methodId,omitempty"`
	Type        string   `json:"type,omitempty"`
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Args        []string `json:"args,omitempty"`
}

// checkLogin takes up what a login has saved, and fails if there is still no key and the backend
// does not answer without one.
func (s *server) checkLogin(ctx context.Context) error {
	s.reload()
	opts := s.options()
	if !opts.MissingKey || s.client.harness {
		return nil
	}
	if _, err := opts.Runtime.Catalog(ctx); err != nil {
		return refuse(codeLoginNeeded, "No API key is set. Run `%s init`, or start the agent with BUZZ_HERMES_API_KEY.", agentName)
	}
	return nil
}

// reload goes on with the saved settings, if they have changed and are valid. The harness's copies
// keep theirs, since they share work and must agree on where it runs.
func (s *server) reload() {
	old := s.options()
	if old.Reload == nil || s.client.harness {
		return
	}
	fresh, err := old.Reload()
	if err != nil {
		old.Log.Warn("the changed settings are not used", "err", err)
	}
	if fresh == nil {
		return
	}
	s.use(*fresh)
	for _, open := range s.sessions.open.Values() {
		open.moveTo(fresh.Runtime)
	}
}

// moveTo lets an idle session use a new key, since an editor repeats the prompt that needed a login
// in the same session. One that rt does not know has its memory on another server, and stays there.
func (s *session) moveTo(rt *runtime.Runtime) {
	if s.busy() || s.keep() != nil {
		return
	}
	if moved, err := rt.OpenSession(s.ref().SessionID); err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.setup.Session, s.setup.rt = moved, rt
	}
}

func (s *server) logout() error {
	if s.options().MissingKey {
		return nil
	}
	return refuse(codeNoMethod, "There is no login to end. The key comes from the environment, or from the file that init wrote.")
}
