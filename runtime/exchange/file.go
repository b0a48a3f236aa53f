package exchange

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"
)

const (
	// maxInMemory is the size up to which [Spool] needs no temporary file.
	maxInMemory = 512 << 10
	// copyBuffer is large enough that system calls are a small part of the time of a copy.
	copyBuffer = 256 << 10
	// readFlags has O_NONBLOCK, since opening a FIFO would otherwise wait for a writer.
	readFlags = os.O_RDONLY | syscall.O_NONBLOCK
)

// File is an open file, which can be read any number of times. Its holder must close it.
type File struct {
	Name    string // with no directory
	Size    int64
	content io.ReaderAt
	close   func()
}

// NewFile returns a file that is held in memory.
func NewFile(name string, content []byte) *File {
	return &File{name, int64(len(content)), bytes.NewReader(content), func() {}}
}

// OpenLocal opens a file of this machine that a person has named.
func OpenLocal(name string) (*File, error) {
	file, err := os.OpenFile(name, readFlags, 0)
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return nil, pathErr.Err
	}
	return regularFile(file, baseName(name))
}

// regularFile takes over an open file, and closes it unless it is regular and within [MaxSize].
func regularFile(file *os.File, name string) (*File, error) {
	info, err := file.Stat()
	switch {
	case err != nil:
		err = errUnreadable
	case !info.Mode().IsRegular():
		err = errIrregular
	case info.Size() > MaxSize:
		err = ErrTooLarge
	default:
		return &File{name, info.Size(), file, func() { file.Close() }}, nil
	}
	file.Close()
	return nil, err
}

// Reader returns a new reader of the whole file.
func (f *File) Reader() *io.SectionReader { return io.NewSectionReader(f.content, 0, f.Size) }

// Head returns the first n bytes of the file, or as many as can be read.
func (f *File) Head(n int) []byte {
	head := make([]byte, min(int64(n), f.Size))
	n, _ = f.content.ReadAt(head, 0)
	return head[:n]
}

// Close releases the file.
func (f *File) Close() { f.close() }

// Spool returns what fill writes, as a file. A large one is kept in a temporary file that has no name.
func Spool(name string, fill func(io.Writer) error) (*File, error) {
	var s spool
	if err := fill(&s); err != nil {
		s.close()
		return nil, err
	}
	if s.file == nil {
		return NewFile(name, s.memory), nil
	}
	return &File{name, s.size, s.file, s.close}, nil
}

type spool struct {
	memory []byte
	file   *os.File
	size   int64
}

func (s *spool) Write(p []byte) (int, error) {
	s.size += int64(len(p))
	if s.size <= maxInMemory {
		s.memory = append(s.memory, p...)
		return len(p), nil
	}
	var err error
	if s.file == nil {
		s.file, err = os.CreateTemp("", "buzz-hermes-acp-")
		if err == nil {
			_ = os.Remove(s.file.Name()) // so that a kill leaves nothing; Windows allows it only after the close
			_, err = s.file.Write(s.memory)
			s.memory = nil
		}
	}
	if err == nil {
		_, err = s.file.Write(p)
	}
	switch {
	case err == nil:
		return len(p), nil
	case errors.Is(writeRefusal(err), errDiskFull):
		return 0, errDiskFull
	default:
		return 0, errors.New("no temporary file can be written")
	}
}

func (s *spool) close() {
	if s.file != nil {
		s.file.Close()
		_ = os.Remove(s.file.Name())
	}
}

// watchedReader remembers its failure, so that a copy can tell a bad source from a bad destination.
type watchedReader struct {
	io.Reader
	err error
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}

// CopyTo is [io.Copy] with a buffer that suits large files.
func CopyTo(w io.Writer, r io.Reader) (int64, error) {
	// The wrappers hide ReadFrom and WriteTo, which would bring smaller buffers of their own.
	return io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{r}, make([]byte, copyBuffer))
}

// TypeOf returns a file's media type. Its first bytes decide, unless they show only text, a zip archive
// or nothing. Then its name decides, and failing that the type that its sender claimed.
func TypeOf(name, claimed string, head []byte) string {
	sniffed, _, _ := strings.Cut(http.DetectContentType(head), ";")
	const unknown = "application/octet-stream"
	// Text can have the signature of such a format, as "BMI," has, but it holds no NUL.
	family, _, _ := strings.Cut(sniffed, "/")
	isMedia := slices.Contains([]string{"image", "audio", "video", "font"}, family) || sniffed == "application/vnd.ms-fontobject"
	if isMedia && !bytes.Contains(head, []byte{0}) && head[0] < utf8.RuneSelf {
		sniffed = "text/plain"
	}
	if sniffed != unknown && sniffed != "text/plain" && sniffed != "application/zip" {
		return sniffed
	}
	for _, guess := range []string{mime.TypeByExtension(path.Ext(name)), claimed} {
		if mediaType, _, err := mime.ParseMediaType(guess); err == nil && mediaType != unknown && len(mediaType) < 128 {
			return mediaType
		}
	}
	return sniffed
}

// baseName returns the last element of a path of any operating system.
func baseName(name string) string { return path.Base(strings.ReplaceAll(name, `\`, "/")) }
