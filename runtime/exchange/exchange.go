// Package exchange moves files to and from the machine on which the model's tools run. The exchange
// is a directory there, with a folder for each conversation. We reach it directly ([Dir]), or through
// a serve command on that machine ([Remote]).
//
// The package's errors are short clauses that are fit for a channel: none holds a path.
package exchange

import (
	"context"
	"io"
	"strings"

	"buzz-hermes-acp/runtime/delivery"
	"buzz-hermes-acp/runtime/textutil"
)

const (
	// MaxSize is the largest file that goes either way. It is the most that the relay takes for anything but video.
	MaxSize = 100 << 20
	// MaxFiles is how many files a turn may be given, and how many its answer may have, within the relay's 30 uploads a minute.
	MaxFiles = 20

	// The names of the exchange's directories are one of these prefixes and a digest.
	folderPrefix   = "conv-" // a conversation's folder
	receivedPrefix = "in-"   // in that folder, the directory of one file that was sent to the model
	copiesPrefix   = "out-"  // in that folder, the directory of one request for copies
	digestLength   = 16
)

// Store is one of the two forms of the exchange. Its methods are safe for concurrent use.
type Store interface {
	// Check returns the exchange's path, once it has seen that a file can be written there.
	Check(ctx context.Context) (path string, err error)
	// Reserve makes a place for a copy that the model will be asked for, after it has pruned older files.
	// The copy is then pruned as if it had come through Put.
	Reserve(ctx context.Context, folder FolderName, file Incoming) (Info, error)
	// Put writes a file, after it has pruned older ones to make room. The file appears whole or not at all.
	Put(ctx context.Context, folder FolderName, file Incoming, content io.Reader) (Info, error)
	// Stat and Open take a path as the model wrote it: absolute, or relative to the folder or to the
	// exchange. They refuse a file outside the exchange, and one in another folder.
	Stat(ctx context.Context, folder FolderName, path string) (Info, error)
	Open(ctx context.Context, folder FolderName, path string) (*File, error)
}

// FolderName is the name of a conversation's folder.
type FolderName string

func folderOf(conversation string) FolderName { return FolderName(folderPrefix + digest(conversation)) }

// Incoming describes a file for [Store.Put] or [Store.Reserve].
type Incoming struct {
	Dir, Name string // where it goes in the folder
	Size      int64  // the most bytes that it may have
	// Sender names the state whose turn needs the file, and Busy lists the folders in which that state
	// has unfinished work. Nothing in those is pruned, except in the file's own folder as a last resort.
	Sender string
	Busy   []FolderName
	Keep   []string // the directories of the turn's other files, which are never pruned for it
}

// Info describes a file in the exchange.
type Info struct {
	Path string `json:"path"` // as the model's tools see it
	Size int64  `json:"size"`
	// Saved says that the file is in the conversation's folder, and was not sent to the model.
	Saved bool `json:"saved,omitempty"`
}

// Exchange is a [Store] as the conversations of one state use it. The zero value has no store, and
// its errors say how to get one.
type Exchange struct {
	Store Store
	// Sender is as in [Incoming]. Busy, which may be nil, returns the conversations that have unfinished work.
	Sender string
	Busy   func() ([]string, error)
	// Mask, which may be nil, hides secrets in text.
	Mask func(string) string
	// NoTools says that the model cannot open or copy files. It can only name those that are in the exchange.
	NoTools bool
}

// Folder is one conversation's view of an [Exchange].
type Folder struct {
	exchange Exchange
	name     FolderName
}

// Folder returns the folder of a conversation. It does no I/O.
func (x Exchange) Folder(conversation string) Folder { return Folder{x, folderOf(conversation)} }

// incoming describes a file for this folder, with what pruning has to spare for it.
func (f Folder) incoming(dir, name string, keep []string) (Incoming, error) {
	file := Incoming{Dir: dir, Name: delivery.SafeName(name), Sender: f.exchange.Sender, Keep: keep}
	if f.exchange.Busy == nil {
		return file, nil
	}
	conversations, err := f.exchange.Busy()
	for _, conversation := range conversations {
		file.Busy = append(file.Busy, folderOf(conversation))
	}
	return file, err
}

// Instruction returns the sentence that tells the model how to hand over a file, or "" if there is no
// exchange. It is the same on every turn. A folder on this machine is named in it, and so is created.
// Where a remote folder lies is not known without a call, so the model learns that when it matters.
func (f Folder) Instruction() string {
	switch store := f.exchange.Store.(type) {
	case nil:
		return ""
	case *Dir:
		store.makeFolder(f.name) // the model can still create it, and doctor reports the cause
		return "To attach any other file, save it under " + store.pathOf(string(f.name)) + " and write MEDIA:<its path> on a line of its own."
	default:
		return "To attach any other file, write MEDIA:<its absolute path> on a line of its own."
	}
}

func digest(text string) string { return textutil.Digest(text)[:digestLength] }

// isDigestName reports whether name is prefix and a digest, in any case, since some file systems ignore that.
func isDigestName(name, prefix string) bool {
	rest, ok := strings.CutPrefix(strings.ToLower(name), prefix)
	return ok && len(rest) == digestLength && strings.Trim(rest, "0123456789abcdef") == ""
}
