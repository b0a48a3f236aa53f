package relay

import (
	"context"
	"slices"
	"sync"
)

// socketPool holds a client's sockets, and dials one when a call needs it. It is safe for concurrent use.
type socketPool struct {
	connect func(context.Context) (*Socket, error) // is [Client.Connect]
	dialing chan struct{}                          // held while a socket is dialled on demand

	mu      sync.Mutex
	sockets []*Socket // connected, oldest first
}

// with calls use with the socket that [socketPool.get] returns.
func (p *socketPool) with(ctx context.Context, use func(*Socket) error) error {
	s, err := p.get(ctx)
	if err != nil {
		return err
	}
	return use(s)
}

// get returns the live socket, dialling one if there is none.
func (p *socketPool) get(ctx context.Context) (*Socket, error) {
	select {
	case p.dialing <- struct{}{}:
		defer func() { <-p.dialing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s := p.live(); s != nil {
		return s, nil
	}
	return p.connect(ctx)
}

// live returns the newest socket that has not ended, or nil.
func (p *socketPool) live() *Socket {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sockets = slices.DeleteFunc(p.sockets, hasEnded)
	if len(p.sockets) == 0 {
		return nil
	}
	return p.sockets[len(p.sockets)-1]
}

func (p *socketPool) add(s *Socket) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sockets = append(slices.DeleteFunc(p.sockets, hasEnded), s)
}

func hasEnded(s *Socket) bool { return s.Err() != nil }
