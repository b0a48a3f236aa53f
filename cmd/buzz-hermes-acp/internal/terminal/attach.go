package terminal

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/files/media"
	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/textutil"
)

// maxQuoted is the most text of all files together that goes into a prompt.
const maxQuoted = 4 << 20

// Attach reads the user's files, and returns what [WithAttached] adds to a prompt for them. Text is quoted, an
// image is shown to the model, and any other file is saved in the folder.
func Attach(ctx context.Context, folder exchange.Folder, paths []string) (runtime.Input, error) {
	if len(paths) > exchange.MaxFiles {
		return runtime.Input{}, fmt.Errorf("at most %d files can be attached", exchange.MaxFiles)
	}
	a := attacher{inbox: folder.Inbox()}
	for _, path := range paths {
		if err := a.add(ctx, path); err != nil {
			if cause, ok := errors.AsType[*fs.PathError](err); ok {
				err = cause.Err
			}
			return runtime.Input{}, fmt.Errorf("cannot attach %s: %w", path, err)
		}
	}
	return a.Input, nil
}

// WithAttached returns a prompt with the result of [Attach] after it.
func WithAttached(prompt string, attached runtime.Input) runtime.Input {
	return runtime.Input{Text: prompt + attached.Text, Images: attached.Images}
}

type attacher struct {
	runtime.Input
	inbox *exchange.Inbox
}

func (a *attacher) add(ctx context.Context, path string) error {
	data, err := readFile(path)
	if err != nil {
		return err
	}
	if media.IsImage(data) {
		mime, image, err := media.ForModel(io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
		a.Images = append(a.Images, runtime.Image{MIME: mime, Data: image})
		return err
	}
	words, problem := a.quote(path, data)
	if problem != nil {
		file := runtime.Attachment{Label: path, Name: filepath.Base(path), Data: data}
		if words, err = file.Save(ctx, a.inbox, rand.Text()); err != nil {
			return fmt.Errorf("%w, and %w", problem, err)
		}
	}
	a.Text += runtime.Note(words)
	return nil
}

func (a *attacher) quote(path string, data []byte) (string, error) {
	text, err := textutil.Decode(data)
	switch {
	case err != nil:
		return "", err
	case len(a.Text)+len(text) > maxQuoted:
		return "", fmt.Errorf("a prompt takes at most %d MiB of text from files", maxQuoted>>20)
	}
	return runtime.QuoteAttachment(path, text)
}

// readFile also reads a pipe, whose size is not known beforehand.
func readFile(path string) ([]byte, error) {
	tooLarge := fmt.Errorf("it is larger than %d MiB", exchange.MaxSize>>20)
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > exchange.MaxSize {
		return nil, tooLarge
	}
	data, err := io.ReadAll(io.LimitReader(file, exchange.MaxSize+1))
	if len(data) > exchange.MaxSize {
		return nil, tooLarge
	}
	return data, err
}
