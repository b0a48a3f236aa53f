package exchange

import (
	"context"
	"errors"
	"io"
	"path"
	"slices"
)

// Inbox saves the files that one turn is given. It is for one goroutine.
type Inbox struct {
	folder Folder
	dirs   []string // of the files so far
	broken error
}

// Inbox returns an inbox for a new turn.
func (f Folder) Inbox() *Inbox {
	in := &Inbox{folder: f}
	switch {
	case f.exchange.NoTools:
		in.broken = errNoTools
	case f.exchange.Store == nil:
		in.broken = errNoExchange
	}
	return in
}

// Err returns the reason why no file can be saved, or nil.
func (in *Inbox) Err() error { return in.broken }

// Save writes a file of at most size bytes, under a safe form of its name and without our secrets if it
// is text. The source says where it came from. A file that was saved from there before is left as it is.
func (in *Inbox) Save(ctx context.Context, source, name string, size int64, content io.Reader) (Info, error) {
	if in.broken != nil {
		return Info{}, in.broken
	}
	x, folder := in.folder.exchange, in.folder.name
	if len(in.dirs) == MaxFiles {
		return Info{}, errInboxFull
	}
	file, err := in.folder.incoming(receivedPrefix+digest(source), name, in.dirs)
	if err != nil {
		return Info{}, errUnwritable
	}
	file.Size = size
	if !slices.Contains(in.dirs, file.Dir) { // it is there if an earlier attempt failed
		in.dirs = append(in.dirs, file.Dir)
	}
	info, err := x.Store.Stat(ctx, folder, path.Join(file.Dir, file.Name))
	if _, unreachable := errors.AsType[serveError](err); unreachable {
		in.broken = err
	}
	if err == nil || in.broken != nil {
		return info, err
	}
	if x.Mask != nil {
		content = MaskText(content, x.Mask)
	}
	return x.Store.Put(ctx, folder, file, content)
}
