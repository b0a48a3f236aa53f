package relay

// Stored is closed once the last stored event has been taken from Events, so wait on both.
// It stays open if the subscription ends before that.
func (sub *Subscription) Stored() <-chan struct{} { return sub.stored }
