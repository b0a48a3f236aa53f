package directory

import (
	"context"
	"log/slog"

	"buzz-hermes-acp/runtime/nostr"
)

// WithNames returns a log that follows each attribute whose value is a public key or a channel's id
// with the cached name, as in channel_name=ops. It never asks the relay.
func (d *Directory) WithNames(log *slog.Logger) *slog.Logger {
	return slog.New(namingHandler{log.Handler(), d})
}

type namingHandler struct {
	slog.Handler
	dir *Directory
}

func (h namingHandler) Handle(ctx context.Context, r slog.Record) error {
	named := slog.NewRecord(r.Time, r.Level, r.Message, r.PC)
	r.Attrs(func(a slog.Attr) bool {
		named.AddAttrs(a)
		var name string
		switch id := a.Value.Any().(type) {
		case nostr.PubKey:
			name = h.dir.NameOf(id)
		case nostr.ChannelID:
			name = h.dir.Channel(id).Name
		}
		if name != "" {
			named.AddAttrs(slog.String(a.Key+"_name", name))
		}
		return true
	})
	return h.Handler.Handle(ctx, named)
}

func (h namingHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return namingHandler{h.Handler.WithAttrs(attrs), h.dir}
}

func (h namingHandler) WithGroup(name string) slog.Handler {
	return namingHandler{h.Handler.WithGroup(name), h.dir}
}
