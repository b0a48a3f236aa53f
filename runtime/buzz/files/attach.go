package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/files/media"
	"buzz-hermes-acp/runtime/delivery"
	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/relay"
)

const (
	// uploadRetry is how long a failed upload is tried again while the relay serves other calls.
	uploadRetry = 10 * time.Second
	// signatureSize is enough of a file's beginning to tell an image by.
	signatureSize = 16
)

// Attached is an answer whose files are on the relay.
type Attached struct {
	Text  string // the answer without the references to them
	Files []relay.Blob
	Notes []string // about the files that could not be attached
}

// Attach uploads the files that an answer in a conversation delivers or names. Copies may be nil.
// While the relay cannot be used at all it waits, as the answer would have to.
func (c *Carrier) Attach(ctx context.Context, id runtime.ConversationID, answer string, copies exchange.Copies) (a Attached) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	limit := time.AfterFunc(transferTimeout, func() { cancel(context.DeadlineExceeded) })
	defer limit.Stop()
	awaitRelay := func() (wasAway bool) {
		if !c.UnderHarness && limit.Stop() {
			defer limit.Reset(transferTimeout)
		}
		return c.Relay.AwaitService(ctx, func(err error) {
			c.Log.Warn("an answer waits until its files can be uploaded", "conversation", id, "err", err)
		})
	}
	uploads := 0
	upload := func(file *exchange.File) error {
		if uploads == exchange.MaxFiles {
			return exchange.ErrTooMany
		}
		uploads++
		blob, err := c.upload(ctx, file, awaitRelay)
		if err == nil && !slices.Contains(a.Files, blob) {
			a.Files = append(a.Files, blob)
		}
		return err
	}
	text, delivered, notes := delivery.Extract(answer)
	a.Text, a.Notes = c.Folder(id).Collect(ctx, text, copies, upload)
	a.Notes = append(notes, a.Notes...)
	for _, file := range delivered {
		err := upload(exchange.NewFile(file.Name, file.Content))
		if err == nil {
			continue
		}
		a.Notes = append(a.Notes, exchange.CannotAttach(file.Name, err))
		if file.IsText() { // a delivered file exists nowhere else, so it goes in the text
			a.Text += "\n\n" + markdown.Code(file.Name) + ":\n\n" + markdown.Fence(string(file.Content), "")
		}
	}
	return a
}

// Upload puts a file on the relay, without an image's metadata and without our secrets.
func (c *Carrier) Upload(ctx context.Context, file *exchange.File) (relay.Blob, error) {
	return c.upload(ctx, file, nil)
}

// upload calls awaitRelay, which may be nil, when its attempts have failed. If the relay was away, it begins again.
func (c *Carrier) upload(ctx context.Context, file *exchange.File, awaitRelay func() (wasAway bool)) (relay.Blob, error) {
	clean, err := c.cleaner(file)
	if err != nil {
		return relay.Blob{}, err
	}
	if clean != nil {
		file, err = exchange.Spool(file.Name, clean)
		if err != nil {
			return relay.Blob{}, err
		}
		defer file.Close()
	}
	send := func() (relay.Blob, error) {
		return c.Relay.Media.UploadFrom(ctx, c.Mask(file.Name), file.Reader(), file.Size)
	}
	for {
		blob, err := relay.Retry(ctx, uploadRetry, send)
		if err == nil || relay.IsFinal(err) || ctx.Err() != nil || awaitRelay == nil {
			return blob, withAdvice(err)
		}
		if !awaitRelay() { // only its media store fails, or it has come back this moment
			blob, err = send()
			return blob, withAdvice(err)
		}
	}
}

// cleaner returns a function that writes what may be published of a file, or nil if all of it may be.
func (c *Carrier) cleaner(file *exchange.File) (clean func(io.Writer) error, _ error) {
	if media.IsImage(file.Head(signatureSize)) {
		return func(w io.Writer) error { return media.Clean(w, file.Reader()) }, nil
	}
	found, err := exchange.HasSecret(file.Reader(), c.Mask)
	if err != nil {
		return nil, errors.New("the file cannot be read")
	}
	if !found {
		return nil, nil
	}
	return func(w io.Writer) error {
		_, err := exchange.CopyTo(w, exchange.MaskText(file.Reader(), c.Mask))
		return err
	}, nil
}

// withAdvice adds to the relay's refusal of a file what a person can do about it.
func withAdvice(err error) error {
	refusal, ok := errors.AsType[*relay.Refusal](err)
	if !ok {
		return err
	}
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(refusal.Reason, phrase) })
	}
	switch {
	case says("too large", "HTTP 413", "length limit"):
		return fmt.Errorf("%w. Ask for a smaller file, or for it in parts", err)
	case says("content type", "unsupported", "video", "moov", "metadata", "invalid image"):
		return fmt.Errorf("%w. It does not store such files, so ask for another format", err)
	default:
		return err
	}
}
