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
	// maxLookups bounds the files that are opened to learn where an answer's paths end.
	maxLookups = MaxOut * maxReadings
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
	text, delivered, notes := delivery.Extract(answer)
	a := Attached{Notes: notes}
	succeeded := map[string]bool{} // by path, for each that has been tried
	text = WithoutDirectives(text)
	exists := x.existence()
	a.Text = replaceReferences(text, findReferences(text, exists), func(r reference) string {
		written := text[r.Start:r.End]
		if r.inCode && !exists(r.path) && !hasOwnLine(text, r) {
			return written // an example
		}
		name := path.Base(strings.ReplaceAll(r.path, `\`, "/"))
		if _, tried := succeeded[r.path]; !tried {
			succeeded[r.path] = x.attachOne(ctx, &a, name, func() (media.File, error) { return x.open(r.path) })
		}
		switch {
		case succeeded[r.path]:
			return r.label
		case r.inCode:
			return written
		default:
			return markdown.Code(message.Name(name))
		}
	})
	for _, file := range delivered {
		attached := x.attachOne(ctx, &a, file.Name, func() (media.File, error) { return media.File{Name: file.Name, Data: file.Content}, nil })
		if !attached && file.IsText() { // a delivered file exists nowhere else, so it goes in the text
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

// existence returns a function that reports whether a file can be attached. It opens each path once,
// and [maxLookups] in all.
func (x *Exchange) existence() func(path string) bool {
	known := map[string]bool{}
	return func(path string) bool {
		if _, ok := known[path]; !ok && len(known) < maxLookups {
			_, err := x.open(path)
			known[path] = err == nil
		}
		return known[path]
	}
}

func hasOwnLine(text string, r reference) bool {
	before := text[max(0, r.Start-maxReference):r.Start]
	after, _, _ := strings.Cut(text[r.End:min(len(text), r.End+maxReference)], "\n")
	return isOnlyMarkup(before[strings.LastIndexByte(before, '\n')+1:] + after)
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
