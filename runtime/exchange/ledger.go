package exchange

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/delivery"
)

const (
	// MaxTotal bounds the bytes that we keep in an exchange. It is room for two turns with ten of the largest files.
	MaxTotal = 2 << 30
	// maxRecords bounds their number, since every record is read each time that a file arrives.
	maxRecords = 2000
	// fileLife is how long a file is kept although there is room.
	fileLife = 30 * 24 * time.Hour
	// longestTurn is how long another sender's file is taken to be needed, since we cannot see that sender's turns.
	longestTurn = 24 * time.Hour
	// longestTransfer is the age at which a file that is still incomplete was left by a process that died.
	// It is also the time that the model has for a copy, after which a change makes the file the model's own.
	longestTransfer = time.Hour

	ledgerPrefix = ".buzz-hermes-acp-"
	recordSuffix = ".json"
	partSuffix   = ".part"
	// maxRecordSize is several times what the longest name needs.
	maxRecordSize = 4 << 10
)

// ledger lists the files that this user's processes have put in an exchange, and the copies that they have
// asked for, so that pruning deletes nothing else. It is a directory in the exchange, with one small file for each record.
//
// It needs no lock. A process writes its record before it adds up all of them, so of two that arrive
// together at least one counts both.
type ledger struct{ root *os.Root }

// record describes one file.
type record struct {
	Folder FolderName `json:"folder"`
	Dir    string     `json:"dir"`
	Name   string     `json:"name"`
	Size   int64      `json:"size"`
	Sender string     `json:"sender"`
	// At is when the record was made. A file that we write gets it as its time of modification.
	At time.Time `json:"at"`
}

func (r record) path() string { return path.Join(string(r.Folder), r.Dir, r.Name) }

// isValid reports whether the record names a place where we keep files.
func (r record) isValid() bool {
	return isDigestName(string(r.Folder), folderPrefix) && (isDigestName(r.Dir, receivedPrefix) || r.isCopy()) && r.Name == delivery.SafeName(r.Name)
}

// isCopy reports whether the model is to write the file.
func (r record) isCopy() bool { return isDigestName(r.Dir, copiesPrefix) }

// describes reports whether a file is the one that was recorded. One that was changed later is not ours.
func (r record) describes(file fs.FileInfo) bool {
	return file.Mode().IsRegular() && (file.ModTime().Equal(r.At) || r.isCopy() && file.ModTime().Sub(r.At) < longestTransfer)
}

// entry is a record in the ledger.
type entry struct {
	record
	stem       string // the path of the record, and of the file while it is written, without the suffix
	incomplete bool
}

func (ledger) dir() string { return ledgerPrefix + strconv.Itoa(os.Getuid()) }

// newEntry dates a record and gives it a place.
func (l ledger) newEntry(r record) (entry, error) {
	if err := l.root.Mkdir(l.dir(), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return entry{}, err
	}
	now := time.Now()
	r.At = now.Truncate(2 * time.Second) // every file system can store such a time
	return entry{record: r, stem: path.Join(l.dir(), fmt.Sprintf("%020d-%.8s", now.UnixNano(), rand.Text()))}, nil
}

func (l ledger) write(e entry) error {
	data, _ := json.Marshal(e.record) // strings, a number and the present time always encode
	return l.root.WriteFile(e.stem+recordSuffix, data, 0o600)
}

// expect records a copy that the model has yet to make.
func (l ledger) expect(r record) error {
	e, err := l.newEntry(r)
	if err != nil {
		return err
	}
	err = l.write(e)
	if err != nil {
		l.forget(e)
	}
	return err
}

// begin records a file, and returns a place for its content until [ledger.commit] or [ledger.forget].
func (l ledger) begin(r record) (entry, *os.File, error) {
	e, err := l.newEntry(r)
	if err != nil {
		return entry{}, nil, err
	}
	part, err := l.root.OpenFile(e.stem+partSuffix, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return entry{}, nil, err
	}
	_ = part.Chmod(fileMode) // whatever the umask; some mounts have no modes
	if err := l.write(e); err != nil {
		part.Close()
		l.forget(e)
		return entry{}, nil, err
	}
	return e, part, nil
}

// commit moves a complete file to its place, unless something else is there.
func (l ledger) commit(e entry) error {
	if _, err := l.root.Lstat(e.path()); err == nil {
		return errLink
	}
	_ = l.root.Chtimes(e.stem+partSuffix, time.Time{}, e.At) // without it the file counts as changed, and is kept
	if err := l.root.Rename(e.stem+partSuffix, e.path()); err != nil {
		return writeRefusal(err)
	}
	return nil
}

// forget drops a record, and its file if that is incomplete.
func (l ledger) forget(e entry) {
	_ = l.root.Remove(e.stem + partSuffix)
	_ = l.root.Remove(e.stem + recordSuffix)
}

// entries returns the files that are still as we wrote them, oldest first, and forgets the others.
func (l ledger) entries() (found []entry) {
	names, _ := fs.ReadDir(l.root.FS(), l.dir()) // a record has just been written there
	for _, name := range names {
		stem, isRecord := strings.CutSuffix(path.Join(l.dir(), name.Name()), recordSuffix)
		e := entry{stem: stem}
		if !isRecord || !l.read(&e) {
			continue
		}
		// In this order, a file that is committed meanwhile is seen in one of its two places.
		_, partErr := l.root.Lstat(stem + partSuffix)
		info, err := l.root.Lstat(e.path())
		switch {
		case partErr == nil, err != nil && e.isCopy():
			e.incomplete = true
		case err == nil && e.describes(info):
			e.Size = info.Size()
		default:
			l.forget(e)
			continue
		}
		found = append(found, e)
	}
	return found
}

// read fills in a record, and reports whether it is whole and names a place where we put files.
func (l ledger) read(e *entry) bool {
	file, err := l.root.OpenFile(e.stem+recordSuffix, readFlags, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	err = json.NewDecoder(io.LimitReader(file, maxRecordSize)).Decode(&e.record)
	return err == nil && e.isValid()
}

// prune deletes old files, and then the oldest of the others until all fit within limit. It spares those
// that unfinished work may need, and reports whether the file that is arriving fits. What earlier turns of
// that file's conversation were given goes last, and has to go, or one conversation could fill the exchange for good.
func (l ledger) prune(folder FolderName, arriving Incoming, limit int64) bool {
	var total int64
	var idle, earlier []entry
	entries := l.entries()
	count := len(entries)
	remove := func(e entry) {
		if l.remove(e) {
			total, count = total-e.Size, count-1
		}
	}
	for _, e := range entries {
		total += e.Size
		age := time.Since(e.At)
		sameSender := arriving.Sender != "" && e.Sender == arriving.Sender
		switch {
		case e.incomplete && age > longestTransfer && (!e.isCopy() || age > longestTurn):
			remove(e)
		case e.incomplete, e.Folder == folder && slices.Contains(arriving.Keep, e.Dir):
		case e.Folder == folder:
			earlier = append(earlier, e)
		case slices.Contains(arriving.Busy, e.Folder), !sameSender && age < longestTurn:
		case age > fileLife:
			remove(e)
		default:
			idle = append(idle, e)
		}
	}
	fits := func() bool { return total <= limit && count <= maxRecords }
	for _, e := range slices.Concat(idle, earlier) {
		if !fits() {
			remove(e)
		}
	}
	return fits()
}

// remove deletes a file and its record, and the file's directory if Hermes has added nothing to that.
func (l ledger) remove(e entry) bool {
	if !e.incomplete {
		if err := l.root.Remove(e.path()); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return false
		}
	}
	_ = l.root.Remove(path.Dir(e.path()))
	l.forget(e)
	return true
}
