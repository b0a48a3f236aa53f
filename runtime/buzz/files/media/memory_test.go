package media

import (
	"bytes"
	"image"
	"image/png"
	"io"
	"sync/atomic"
	"testing"

	"buzz-hermes-acp/runtime/check"
)

// probedFile calls probe whenever its middle is read, which only a decoder does.
type probedFile struct {
	*bytes.Reader
	probe func()
}

func (f probedFile) ReadAt(p []byte, at int64) (int, error) {
	if at >= bufferSize {
		f.probe()
	}
	return f.Reader.ReadAt(p, at)
}

func TestOneImageIsDecodedAtATime(t *testing.T) {
	var file bytes.Buffer
	check.NoError(t, (&png.Encoder{CompressionLevel: png.NoCompression}).Encode(&file, image.NewGray(image.Rect(0, 0, maxSide+1, 100))))
	var reads, unguarded atomic.Int32
	_, _, err := ForModel(io.NewSectionReader(probedFile{bytes.NewReader(file.Bytes()), func() {
		reads.Add(1)
		if decoding.TryLock() {
			decoding.Unlock()
			unguarded.Add(1)
		}
	}}, 0, int64(file.Len())))
	check.NoError(t, err)
	check.Equal(t, "decoded, while another could be", []bool{reads.Load() > 0, unguarded.Load() > 0}, []bool{true, false})
}
