package files

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"buzz-hermes-acp/runtime/buzz/files/media"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/delivery"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/relay"
)

const (
	// MaxOut is how many files fit in one message, within the relay's 30 uploads a minute.
	MaxOut = 20
	// uploadRetry is how long a failed upload is tried again.
	uploadRetry = 10 * time.Second
)

// Attached is an answer whose files are on the relay.
type Attached struct {
	Text  string // the answer without the references to them
	Files []relay.Blob
	Notes []string // about the files that could not be attached

	uploads int
}

// Attach uploads the files that an answer delivers or names.
func (x *Exchange) Attach(ctx context.Context, answer string) Attached {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	var a Attached
	text, delivered := delivery.Extract(answer)
	succeeded := map[string]bool{} // by path, for each that has been tried
	a.Text = replaceMedia(text, func(named string) string {
		name := path.Base(strings.ReplaceAll(named, `\`, "/"))
		if _, tried := succeeded[named]; !tried {
			succeeded[named] = x.attachOne(ctx, &a, name, func() (media.File, error) { return x.open(named) })
		}
		if succeeded[named] {
			return ""
		}
		return markdown.Code(message.Name(name))
	})
	for _, file := range delivered {
		attached := x.attachOne(ctx, &a, file.Name, func() (media.File, error) { return media.File{Name: file.Name, Data: file.Content}, nil })
		if !attached { // a delivered file exists nowhere else, so it goes in the text
			a.Text += "\n\n" + markdown.Code(file.Name) + ":\n\n" + markdown.Fence(string(file.Content), "")
		}
	}
	return a
}

// attachOne adds a file to a, or else a note, and reports whether it added the file.
func (x *Exchange) attachOne(ctx context.Context, a *Attached, name string, open func() (media.File, error)) bool {
	var blob relay.Blob
	file, err := media.File{}, fmt.Errorf("at most %d files fit in one answer", MaxOut)
	if a.uploads < MaxOut {
		file, err = open()
	}
	if err == nil {
		a.uploads++
		blob, err = x.Upload(ctx, file)
	}
	if err != nil {
		a.Notes = append(a.Notes, fmt.Sprintf("I could not attach %s: %v.", markdown.Code(message.Name(name)), strings.TrimSuffix(err.Error(), ".")))
	} else if !slices.Contains(a.Files, blob) {
		a.Files = append(a.Files, blob)
	}
	return err == nil
}

func (x *Exchange) open(named string) (media.File, error) {
	if x.Dir == "" {
		return media.File{}, errors.New("no directory is shared for attachments (BUZZ_HERMES_FILES_DIR)")
	}
	return media.Open(x.Dir, named)
}

// Upload puts a file on the relay, without an image's metadata and without our secrets.
func (x *Exchange) Upload(ctx context.Context, file media.File) (relay.Blob, error) {
	data, err := media.Clean(file.Data)
	if err != nil {
		return relay.Blob{}, err
	}
	if utf8.Valid(data) {
		data = []byte(x.Mask(string(data)))
	}
	return relay.Retry(ctx, uploadRetry, func() (relay.Blob, error) { return x.Relay.Upload(ctx, x.Mask(file.Name), data) })
}
