package acp

import "context"

// authenticate picks up any settings that a login has saved, and fails if one is still needed.
func (s *server) authenticate(ctx context.Context) error {
	s.reload()
	return s.dialect.checkAuth(ctx, s.options())
}

// reload switches to the saved settings, if they have changed and are valid.
func (s *server) reload() {
	old := s.options()
	if old.Reload == nil {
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
	for _, open := range s.sessions.all() {
		open.moveTo(fresh.Runtime)
	}
}

func (s *server) logout() error {
	if s.options().MissingKey {
		return nil
	}
	return rpcError(codeNoMethod, "There is no login to end. The key comes from the environment, or from the file that init wrote.")
}
