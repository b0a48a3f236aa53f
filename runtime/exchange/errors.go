package exchange

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
)

// refusal is a store's reason not to do something. Its value is its code on the wire.
type refusal string

// ErrTooLarge means that a file has more than [MaxSize] bytes.
const ErrTooLarge refusal = "too_large"

const (
	errOutside    refusal = "outside"
	errForeign    refusal = "foreign"
	errMissing    refusal = "missing"
	errLink       refusal = "link"
	errHardLink   refusal = "hard_link"
	errSensitive  refusal = "sensitive"
	errIrregular  refusal = "irregular"
	errUnreadable refusal = "unreadable"
	errNoRoot     refusal = "no_directory"
	errUnwritable refusal = "unwritable"
	errDiskFull   refusal = "disk_full"
	errFull       refusal = "full"
	errBadName    refusal = "bad_name"
)

func (r refusal) Error() string {
	switch r {
	case errOutside:
		return "the file is outside the shared directory"
	case errForeign:
		return "the file belongs to another conversation"
	case errMissing:
		return "the file does not exist"
	case errLink:
		return "the path does not lead to a file inside the shared directory"
	case errHardLink:
		return "the file is a hard link, and only a real copy is sent"
	case errSensitive:
		return "I do not fetch what looks like a secret or Hermes's own configuration"
	case errIrregular:
		return "the path is not a regular file"
	case errUnreadable:
		return "the file cannot be read"
	case ErrTooLarge:
		return fmt.Sprintf("the file is larger than %d MiB", MaxSize>>20)
	case errNoRoot:
		return "the shared directory cannot be opened"
	case errUnwritable:
		return "the shared directory cannot be written to"
	case errDiskFull:
		return "the disk is full"
	case errFull:
		return "the shared directory is full of files that unfinished work needs"
	case errBadName:
		return "the name is not one that the shared directory takes"
	default:
		return fmt.Sprintf("serve refused, with the code %.40q", string(r))
	}
}

var (
	errNoExchange = errors.New("no directory is shared with Hermes. To share one, set BUZZ_HERMES_FILES_DIR, " +
		"or BUZZ_HERMES_SERVE_URL if Hermes is on another host")
	errNoTools = errors.New("this model has no tools with which to open files")
	// ErrTooMany is why the files of an answer after the first [MaxFiles] are left out.
	ErrTooMany   = fmt.Errorf("at most %d files fit in one answer", MaxFiles)
	errInboxFull = fmt.Errorf("at most %d files are saved for one turn", MaxFiles)
	errNotCopied = errors.New("the file was not in the shared directory, and Hermes did not copy it there when I asked")
)

// IsUnavailable reports whether err only says that this agent is not set up to save files for its model.
func IsUnavailable(err error) bool {
	return errors.Is(err, errNoExchange) || errors.Is(err, errNoTools)
}

// writeRefusal returns the reason for a failure to write, without the path that err holds.
func writeRefusal(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return errDiskFull
	}
	return errUnwritable
}

// openRefusal returns the reason for a failure to open a file, without the path that err holds.
func openRefusal(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.ENAMETOOLONG):
		return errMissing
	case errors.Is(err, fs.ErrPermission):
		return errUnreadable
	default:
		return errLink
	}
}
