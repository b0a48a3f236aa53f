package relay

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
)

var errWrongHash = errors.New("the file does not match its hash")

// MayDownloadLater reports whether an error of [Media.Open], or of reading its file, may not happen again.
func MayDownloadLater(err error) bool {
	_, refused := errors.AsType[*Refusal](err)
	return refused && !IsFinal(err) || errors.Is(err, ErrNoAnswer) || errors.Is(err, errBrokeOff)
}

// Download is [Media.Open] for a file that may be held in memory.
func (m *Media) Download(ctx context.Context, b Blob, limit int64) ([]byte, error) {
	file, err := m.Open(ctx, b, limit)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(file)
	if err != nil {
		return nil, err
	}
	return data, nil
}

// Open begins to fetch a file of at most limit bytes. It returns [ErrForeign], without any request,
// for a link to anywhere but this relay's media store, and [ErrTooLarge].
func (m *Media) Open(ctx context.Context, b Blob, limit int64) (*BlobReader, error) {
	at, ok := m.locate(b.URL)
	if !ok {
		return nil, ErrForeign
	}
	if b.Size > limit {
		return nil, tooLarge(limit)
	}
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	resp, err := m.endpoint.send(ctx, request{method: http.MethodGet, path: at.path, header: m.mediaAuth("get", at.hash)}) //nolint:bodyclose // the BlobReader does
	if err != nil {
		cancel()
		return nil, err
	}
	r := &BlobReader{MaxSize: limit, body: resp.Body, cancel: cancel, sum: sha256.New(), want: at.hash}
	switch {
	case resp.StatusCode != http.StatusOK:
		err = missingOrRefused(failure(resp))
	case resp.ContentLength > limit:
		err = tooLarge(limit)
	case cmp.Or(b.SHA256, at.hash) != at.hash:
		err = errWrongHash
	case resp.ContentLength >= 0:
		r.MaxSize = resp.ContentLength
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func tooLarge(limit int64) error { return fmt.Errorf("the file is %w of %d bytes", ErrTooLarge, limit) }

func missingOrRefused(resp response) error {
	if resp.status == http.StatusNotFound && resp.relayError() == "not found" {
		return &Refusal{Cause: Permanent, Reason: "there is no such file"}
	}
	return resp.refusal()
}

// BlobReader is a file on its way from the relay. It ends with [io.EOF] only if the file matched its hash.
type BlobReader struct {
	// MaxSize is the file's size, or the caller's limit if the relay gave none.
	MaxSize int64

	body   io.ReadCloser
	cancel context.CancelFunc
	sum    hash.Hash
	want   string
	size   int64
}

func (r *BlobReader) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	r.sum.Write(p[:n])
	r.size += int64(n)
	switch {
	case r.size > r.MaxSize:
		return 0, tooLarge(r.MaxSize)
	case errors.Is(err, io.EOF) && hex.EncodeToString(r.sum.Sum(nil)) != r.want:
		return 0, errWrongHash
	case err != nil && !errors.Is(err, io.EOF):
		return 0, fmt.Errorf("%w: %w", errBrokeOff, err)
	}
	return n, err
}

// Close ends the transfer.
func (r *BlobReader) Close() {
	r.body.Close()
	r.cancel()
}
