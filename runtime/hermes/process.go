package hermes

import "context"

// processReply answers GET /health/detailed.
type processReply struct {
	PID int `json:"pid"`
}

// PID returns the id of the server's process on its own machine.
func (b *Backend) PID(ctx context.Context) (int, error) {
	reply, err := get[processReply](ctx, b.client, "../health/detailed")
	return reply.PID, b.endpoint.Explain(err)
}
