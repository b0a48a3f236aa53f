package runtime

// Safeguard is for a backend that can be set up, by oversight, to run dangerous commands without asking anyone.
// A [Session] consults it when a request is about to be sent, so the backend is known to be up.
type Safeguard interface {
	// Check returns a [*Failure] if the backend is set up that way. A turn that nobody watches is then refused.
	Check() error
	// Warning returns what a session's user is told instead, once, or nil if there is nothing to tell.
	Warning() Event
}

// applySafeguard makes a turn follow the runtime's [Safeguard], if it has one.
func (s *Session) applySafeguard(opts *TurnOptions) {
	guard := s.rt.opts.Safeguard
	switch {
	case guard == nil:
	case opts.Unattended:
		opts.Check = guard.Check
	default:
		opts.preface = func() Event {
			if s.warned.Swap(true) {
				return nil
			}
			return guard.Warning()
		}
	}
}
