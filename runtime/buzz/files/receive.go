package files

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/files/media"
	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/retry"
	"buzz-hermes-acp/runtime/textutil"
)

// A download is tried for about six seconds, which outlasts a restart of the relay. One that the relay
// asks to put off, or that breaks off late, is tried again within retryTimeout of its start.
const (
	downloadAttempts = 7
	retryTimeout     = 30 * time.Second
)

// receiver fetches the files of one turn.
type receiver struct {
	*Carrier
	inbox  *exchange.Inbox
	files  int  // how many have been tried
	images int  // how many are shown
	gaveUp bool // a file has used up its attempts, so each of the others gets one
}

// received is what became of one file. It may be saved, and it may be shown: as an image, or quoted.
type received struct {
	saved     exchange.Info
	mediaType string
	image     runtime.Image
	text      string // the file's, or a voice note's transcript
	isQuoted  bool

	fetchErr error // why nothing could be done with it
	saveErr  error
	showErr  error // why an image, a text or a voice note is not shown
}

// quote shows a file that is text. If one that seems to be cannot be read, it keeps the reason.
func (f *received) quote(content []byte) {
	if text, err := textutil.Decode(content); err == nil {
		f.text, f.isQuoted = text, true
	} else if errors.Is(err, textutil.ErrEncoding) || strings.HasPrefix(f.mediaType, "text/") {
		f.showErr = err
	}
}

// conjunction continues a sentence about the file, which may have said where that is saved.
func (f received) conjunction() string {
	if f.saved.Path != "" {
		return " and"
	}
	return ","
}

// failure returns why the model has nothing of the file.
func (f received) failure() error {
	if f.showErr != nil && f.saveErr != nil {
		return fmt.Errorf("%w, and %w", f.showErr, f.saveErr)
	}
	return cmp.Or(f.fetchErr, f.showErr, f.saveErr)
}

// notes returns what the person who attached the file needs to know.
func (f received) notes(a attachment) []string {
	name, shown := markdown.Code(a.name()), f.isQuoted || f.image.Data != nil
	switch {
	case !shown && f.saved.Path == "":
		return []string{fmt.Sprintf("I could not read %s: %v.", name, f.failure())}
	case f.showErr != nil && a.isVoiceNote():
		return []string{fmt.Sprintf("I could not transcribe %s: %v.", name, f.showErr)}
	case f.showErr != nil && !errors.Is(f.showErr, textutil.ErrEncoding) && !errors.Is(f.showErr, textutil.ErrBinary): // Hermes can open such a text itself
		return []string{fmt.Sprintf("I saved %s for Hermes, but could not show it as an image: %v.", name, f.showErr)}
	case f.saveErr != nil && !exchange.IsUnavailable(f.saveErr):
		return []string{fmt.Sprintf("I read %s, but could not save it for Hermes: %v.", name, f.saveErr)}
	default:
		return nil
	}
}

// receive saves a file for the model, and reads it if it is an image, a short text or a voice note.
func (r *receiver) receive(ctx context.Context, a attachment) (f received) {
	r.files++
	limit := exchange.MaxFiles
	if r.inbox.Err() != nil {
		limit = maxFilesIn
	}
	if r.files > limit {
		return received{fetchErr: fmt.Errorf("I read at most %d files at a time", limit)} //nolint:staticcheck // a sentence for the channel
	}
	policy := retry.Policy{First: 300 * time.Millisecond, Longest: 3 * time.Second, Attempts: downloadAttempts, Timeout: func(err error) time.Duration {
		if r.gaveUp || !relay.MayDownloadLater(err) {
			return 0
		}
		return retryTimeout
	}}
	err := retry.Run(ctx, policy, func() error {
		f = r.download(ctx, a)
		return cmp.Or(f.fetchErr, f.saveErr) // a file is saved as it arrives
	})
	r.gaveUp = r.gaveUp || relay.MayDownloadLater(err)
	return f
}

// download is one attempt of [receiver.receive].
func (r *receiver) download(ctx context.Context, a attachment) (f received) {
	body, err := r.Relay.Media.Open(ctx, a.Blob, a.maxSize())
	if errors.Is(err, relay.ErrTooLarge) && !a.untrusted {
		err = exchange.ErrTooLarge
	}
	if err != nil {
		return received{fetchErr: err}
	}
	defer body.Close()
	buffered := bufio.NewReaderSize(body, maxTextFileIn+1)
	head, err := buffered.Peek(maxTextFileIn + 1)
	f.mediaType = exchange.TypeOf(a.Name, a.MIME, head)
	var content io.Reader = buffered
	switch {
	case errors.Is(err, io.EOF): // the head is the whole file
		content = bytes.NewReader(head)
		if r.files <= maxFilesIn && !a.isVoiceNote() && !media.IsImage(head) {
			f.quote(head)
		}
	case err != nil:
		return received{fetchErr: err}
	}

	if show := r.showing(a, head, &f); show != nil {
		// It is needed twice, and must match its hash before it is decoded or sent on.
		file, err := exchange.Spool(a.name(), func(w io.Writer) error {
			_, err := exchange.CopyTo(w, content)
			return err
		})
		if err != nil {
			return received{fetchErr: err}
		}
		defer file.Close()
		f.showErr, content = show(ctx, file), file.Reader()
	}
	if !a.again {
		f.saved, f.saveErr = r.inbox.Save(ctx, string(a.message)+a.URL, r.Mask(cmp.Or(a.Name, path.Base(a.URL))), body.MaxSize, content)
	}
	return f
}

// showing returns a function that records in f how an image or a voice note is shown. For any other file
// it returns nil, as it does when it can tell at once that the file is not shown.
func (r *receiver) showing(a attachment, head []byte, f *received) func(context.Context, *exchange.File) error {
	switch isImage := media.IsImage(head); {
	case isImage && r.images >= maxImagesIn:
		f.showErr = fmt.Errorf("at most %d images fit in one request", maxImagesIn)
	case isImage:
		return func(_ context.Context, file *exchange.File) (err error) {
			f.image.MIME, f.image.Data, err = media.ForModel(file.Reader())
			if err == nil {
				r.images++
			}
			return err
		}
	case a.isVoiceNote() && r.Transcriber == nil:
		f.showErr = errors.New("voice notes are transcribed only if BUZZ_HERMES_TRANSCRIBE_URL is set")
	case a.isVoiceNote():
		return func(ctx context.Context, file *exchange.File) (err error) {
			f.text, err = r.Transcriber.transcribe(ctx, file, a.MIME)
			f.isQuoted = err == nil
			return err
		}
	}
	return nil
}
