package buzz

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/media"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

const (
	// These keep one request, with its history, under Hermes's body limit of 10 MB.
	maxImagesIn   = 4
	maxFilesIn    = 10
	maxTextFileIn = 256 << 10
	// maxImageIn is the most that the relay stores for an image.
	maxImageIn = 50 << 20
	// maxFilesOut stays within the relay's 30 uploads a minute.
	maxFilesOut = 20
	// transferPatience bounds all of a turn's downloads, and then all of its uploads.
	transferPatience = 2 * time.Minute
)

func (t *Teammate) attachments(e *nostr.Event) []relay.Blob {
	if t.opts.Relay == nil {
		return nil
	}
	return t.opts.Relay.Attachments(e)
}

// readFiles fetches what is attached to the requests, and then to the background, newest first.
// It returns a paragraph of the prompt for each file, read or not.
func (t *Teammate) readFiles(ctx context.Context, j *job, background []nostr.Event) (parts []string, images []runtime.Image) {
	ctx, cancel := context.WithTimeout(ctx, transferPatience)
	defer cancel()
	var events []nostr.Event
	for _, m := range j.mentions {
		events = append(events, m.Event)
	}
	for _, e := range slices.Backward(background) {
		// What was posted around the thread, rather than in it, is not worth the tokens.
		if root := j.place.Thread.Root; j.place.DM || e.ID == root || e.Thread().Root == root {
			events = append(events, e)
		}
	}
	read := map[string]bool{}
	for i, e := range events {
		for _, blob := range t.attachments(&e) {
			requested := i < len(j.mentions)
			if read[blob.URL] {
				continue
			} else if len(read) >= maxFilesIn && !requested {
				return append(parts, "Files attached to older messages are left out."), images
			}
			read[blob.URL] = true
			name := oneLine(cmp.Or(blob.Name, path.Base(blob.URL)))
			heading := fmt.Sprintf("File %q, attached to message %s", name, e.ID)
			text, image, err := t.readFile(ctx, blob, len(read), len(images))
			switch {
			case err != nil:
				parts = append(parts, fmt.Sprintf("%s, could not be read: %v.", heading, err))
				if requested {
					j.note(fmt.Sprintf("I could not read %s: %v.", markdown.Code(name), err))
				}
			case image.Data != nil:
				images = append(images, image)
				parts = append(parts, fmt.Sprintf("%s, is image %d.", heading, len(images)))
			default:
				parts = append(parts, heading+":\n"+markdown.Quote(text))
			}
		}
	}
	return parts, images
}

func (t *Teammate) readFile(ctx context.Context, blob relay.Blob, position, images int) (text string, image runtime.Image, err error) {
	if position > maxFilesIn {
		return "", image, fmt.Errorf("I read at most %d files at a time", maxFilesIn) //nolint:staticcheck // a sentence for the channel
	}
	limit := int64(maxImageIn)
	if blob.MIME != "" && !strings.HasPrefix(blob.MIME, "image/") {
		limit = maxTextFileIn
	}
	errLimits := fmt.Errorf("only images up to %d MiB and text files up to %d KiB can be read", maxImageIn>>20, maxTextFileIn>>10)
	data, err := t.opts.Relay.Download(ctx, blob, limit)
	if errors.Is(err, relay.ErrTooLarge) {
		return "", image, errLimits
	} else if err != nil {
		return "", image, err
	}
	if image.MIME, image.Data, err = media.ForModel(data); !errors.Is(err, media.ErrNotImage) {
		if err == nil && images >= maxImagesIn {
			err = fmt.Errorf("at most %d images fit in one request", maxImagesIn)
		}
		return "", image, err
	}
	if text, ok := media.Text(data); ok && len(data) <= maxTextFileIn {
		return text, runtime.Image{}, nil
	}
	return "", image, errLimits
}

// mediaPattern matches a path that has a line to itself, and may then hold spaces (but no colon,
// which would begin the next reference), or else one that is quoted or ends at a space.
var mediaPattern = sync.OnceValue(func() *regexp.Regexp {
	const start = `(?:[/~.]|[A-Za-z]:[\\/])`
	return regexp.MustCompile(`(?m)^MEDIA:[ \t]*(` + start + `[^\r\n:]*\.\w+)[ \t\r]*$` +
		`|\bMEDIA:(?:[ \t]*"([^"\n]+)"|[ \t]*'([^'\n]+)'|[ \t]*` + "`([^`\n]+)`" + `|[ \t]*(` + start + `\S*[^\s.,;:!?)*])|(\S+\.\w+))`)
})

// attach uploads the files that an answer delivers or names, and returns the text without them.
func (t *Teammate) attach(ctx context.Context, j *job, res runtime.Result) (string, []relay.Blob) {
	ctx, cancel := context.WithTimeout(ctx, transferPatience)
	defer cancel()
	var blobs []relay.Blob
	uploads := 0
	add := func(name string, open func() (media.File, error)) bool {
		var blob relay.Blob
		file, err := media.File{}, fmt.Errorf("at most %d files fit in one answer", maxFilesOut)
		if uploads < maxFilesOut {
			file, err = open()
		}
		if err == nil {
			uploads++
			blob, err = t.upload(ctx, file)
		}
		if err != nil {
			j.note(fmt.Sprintf("I could not attach %s: %v.", markdown.Code(oneLine(name)), strings.TrimSuffix(err.Error(), ".")))
		} else if !slices.Contains(blobs, blob) {
			blobs = append(blobs, blob)
		}
		return err == nil
	}
	text, delivered := res.Delivery()
	attached := map[string]bool{} // by path, for each that has been tried
	text = replaceMedia(text, func(named string) string {
		name := path.Base(strings.ReplaceAll(named, `\`, "/"))
		if _, tried := attached[named]; !tried {
			attached[named] = add(name, func() (media.File, error) { return t.openShared(named) })
		}
		if attached[named] {
			return ""
		}
		return markdown.Code(oneLine(name))
	})
	for _, file := range delivered {
		// A delivered file exists nowhere else, so one that cannot be attached goes in the text.
		if !add(file.Name, func() (media.File, error) { return media.File{Name: file.Name, Data: file.Content}, nil }) {
			text += "\n\n" + markdown.Code(file.Name) + ":\n\n" + markdown.Fence(string(file.Content), "")
		}
	}
	return text, blobs
}

func (t *Teammate) openShared(named string) (media.File, error) {
	if t.opts.FilesDir == "" {
		return media.File{}, errors.New("no directory is shared for attachments (BUZZ_HERMES_FILES_DIR)")
	}
	return media.Open(t.opts.FilesDir, named)
}

// replaceMedia replaces each MEDIA: reference outside code with what replace gives for its path.
func replaceMedia(text string, replace func(path string) string) string {
	if !strings.Contains(text, "MEDIA:") {
		return text
	}
	var out strings.Builder
	code, done := markdown.CodeSpans(text), 0
	for _, match := range mediaPattern().FindAllStringSubmatchIndex(text, -1) {
		for len(code) > 0 && code[0].End <= match[0] {
			code = code[1:]
		}
		if len(code) > 0 && code[0].Start <= match[0] {
			continue
		}
		group := 2 + slices.IndexFunc(match[2:], func(at int) bool { return at >= 0 })
		out.WriteString(text[done:match[0]] + replace(text[match[group]:match[group+1]]))
		done = match[1]
	}
	return out.String() + text[done:]
}

func (t *Teammate) upload(ctx context.Context, file media.File) (relay.Blob, error) {
	data, err := media.Clean(file.Data)
	if err != nil {
		return relay.Blob{}, err
	}
	if utf8.Valid(data) {
		data = []byte(t.mask(string(data)))
	}
	return persist(ctx, 2*flushPatience, func() (relay.Blob, error) { return t.opts.Relay.Upload(ctx, t.mask(file.Name), data) })
}
