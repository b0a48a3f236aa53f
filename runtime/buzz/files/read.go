// Package files carries attachments both ways: from messages to the model, and from answers to the relay.
package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/files/media"
	"buzz-hermes-acp/runtime/buzz/message"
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
	// transferTimeout bounds all of a turn's downloads, and then all of its uploads.
	transferTimeout = 2 * time.Minute
)

// Exchange moves files between the relay and the model. It is safe for concurrent use.
type Exchange struct {
	// Relay may be nil, and then no message has attachments.
	Relay *relay.Client
	// Dir is the one directory from which the model can have files attached; "" for none.
	Dir string
	// Mask hides secrets in text.
	Mask func(string) string
}

// Attachments lists the files of a message.
func (x *Exchange) Attachments(e *nostr.Event) []relay.Blob {
	if x.Relay == nil {
		return nil
	}
	return x.Relay.Attachments(e)
}

// Contents is what the model is given of some messages' files.
type Contents struct {
	Paragraphs []string // of the prompt: one for each file, whether or not it could be read
	Images     []runtime.Image
	Notes      []string // for the people who asked, about their files that could not be read
}

// Read fetches what is attached to the requests and then, as far as there is room, to the background.
func (x *Exchange) Read(ctx context.Context, requests, background []nostr.Event) (c Contents) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	read := map[string]bool{}
	for i, e := range slices.Concat(requests, background) {
		requested := i < len(requests)
		for _, blob := range x.Attachments(&e) {
			if read[blob.URL] {
				continue
			} else if len(read) >= maxFilesIn && !requested {
				c.Paragraphs = append(c.Paragraphs, "Files attached to older messages are left out.")
				return c
			}
			read[blob.URL] = true
			name := message.Name(cmp.Or(blob.Name, path.Base(blob.URL)))
			heading := fmt.Sprintf("File %q, attached to message %s", name, e.ID)
			text, image, err := x.readOne(ctx, blob, len(read), len(c.Images))
			switch {
			case err != nil:
				c.Paragraphs = append(c.Paragraphs, fmt.Sprintf("%s, could not be read: %v.", heading, err))
				if requested {
					c.Notes = append(c.Notes, fmt.Sprintf("I could not read %s: %v.", markdown.Code(name), err))
				}
			case image.Data != nil:
				c.Images = append(c.Images, image)
				c.Paragraphs = append(c.Paragraphs, fmt.Sprintf("%s, is image %d.", heading, len(c.Images)))
			default:
				c.Paragraphs = append(c.Paragraphs, heading+":\n"+markdown.Quote(text))
			}
		}
	}
	return c
}

func (x *Exchange) readOne(ctx context.Context, blob relay.Blob, position, images int) (text string, image runtime.Image, err error) {
	if position > maxFilesIn {
		return "", image, fmt.Errorf("I read at most %d files at a time", maxFilesIn) //nolint:staticcheck // a sentence for the channel
	}
	limit := int64(maxImageIn)
	if blob.MIME != "" && !strings.HasPrefix(blob.MIME, "image/") {
		limit = maxTextFileIn
	}
	errLimits := fmt.Errorf("only images up to %d MiB and text files up to %d KiB can be read", maxImageIn>>20, maxTextFileIn>>10)
	data, err := x.Relay.Download(ctx, blob, limit)
	if errors.Is(err, relay.ErrTooLarge) {
		return "", image, errLimits
	} else if err != nil {
		return "", image, err
	}
	image.MIME, image.Data, err = media.ForModel(data)
	if !errors.Is(err, media.ErrNotImage) {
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
