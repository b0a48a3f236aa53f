// Package files carries attachments both ways: from messages to the model, and from answers to the relay.
package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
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
	// imageBytes is what an image counts for in the background's budget: about the text that costs as many tokens.
	imageBytes = 3 << 10
	// headingBytes is the room that is kept for our own words around a file.
	headingBytes = 512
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

// Background is the messages around a turn's requests, as far as their files go.
type Background struct {
	Messages []Source      // the first have the first claim on the room
	Unread   []nostr.Event // their files are only named
	Room     int           // in bytes, of which an image takes [imageBytes]
}

// Source is a message whose files may be read.
type Source struct {
	nostr.Event
	// Again says that the backend has been given the files. It remembers text, so only images are read.
	Again bool
}

// Contents is what the model is given of some messages' files.
type Contents struct {
	Paragraphs []string // of the prompt: one for each file that was tried, and one for all that are left out
	Images     []runtime.Image
	NewImages  []nostr.ID // the messages whose images are shown for the first time
	Notes      []string   // for the people who asked, about their files that could not be read
	// BackgroundBytes is how much of [Background.Room] was used.
	BackgroundBytes int
}

// attachment is one file of a message.
type attachment struct {
	relay.Blob
	message nostr.ID
	again   bool // as [Source.Again]
}

func (a attachment) name() string { return message.Name(cmp.Or(a.Name, path.Base(a.URL))) }

func (a attachment) isImage() bool { return strings.HasPrefix(a.MIME, "image/") }

// attachmentsOf lists the files of some messages that are not among the listed URLs, and adds them there.
func (x *Exchange) attachmentsOf(sources []Source, listed map[string]bool) (found []attachment) {
	for _, s := range sources {
		for _, blob := range x.Attachments(&s.Event) {
			a := attachment{blob, s.ID, s.Again}
			if !listed[blob.URL] && (!s.Again || a.isImage() || a.MIME == "") {
				listed[blob.URL], found = true, append(found, a)
			}
		}
	}
	return found
}

func sourcesOf(events []nostr.Event) (sources []Source) {
	for _, e := range events {
		sources = append(sources, Source{Event: e})
	}
	return sources
}

// Read fetches what is attached to the requests and then, as far as there is room, to the background.
func (x *Exchange) Read(ctx context.Context, requests []nostr.Event, bg Background) (c Contents) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	listed, tried := map[string]bool{}, 0
	for _, a := range x.attachmentsOf(sourcesOf(requests), listed) {
		tried++
		text, image, err := x.readOne(ctx, a.Blob, tried, len(c.Images))
		c.add(a, markdown.Quote(text), image, err)
		if err != nil {
			c.Notes = append(c.Notes, fmt.Sprintf("I could not read %s: %v.", markdown.Code(a.name()), err))
		}
	}
	// Images go first, since a text file takes all the room that it can get.
	var images, others, leftOut []attachment
	for _, a := range x.attachmentsOf(bg.Messages, listed) {
		if a.isImage() {
			images = append(images, a)
		} else {
			others = append(others, a)
		}
	}
	for _, a := range slices.Concat(images, others) {
		room := bg.Room - c.BackgroundBytes - headingBytes
		if tried >= maxFilesIn || room < imageBytes || a.isImage() && len(c.Images) >= maxImagesIn {
			leftOut = append(leftOut, a)
			continue
		}
		tried++
		text, image, err := x.readOne(ctx, a.Blob, tried, len(c.Images))
		if a.again && text != "" {
			continue
		}
		// Secrets are masked first, or half of one could be left.
		quote, whole := markdown.QuoteWithin(x.Mask(text), room)
		if !whole {
			quote += "\n[the rest of this file is left out for lack of room; it is read whole if it is attached to a request]"
		}
		c.BackgroundBytes += c.add(a, quote, image, err)
	}
	c.nameLeftOut(append(leftOut, x.attachmentsOf(sourcesOf(bg.Unread), listed)...))
	return c
}

// add gives the model one file, or the reason why not, and returns the room that this takes.
func (c *Contents) add(a attachment, quote string, image runtime.Image, err error) (size int) {
	paragraph := fmt.Sprintf("File %q, attached to message %s", a.name(), a.message)
	switch {
	case err != nil:
		paragraph += fmt.Sprintf(", could not be read: %v.", err)
	case image.Data == nil:
		paragraph += ":\n" + quote
	case a.again:
		c.Images, size = append(c.Images, image), imageBytes
		paragraph += fmt.Sprintf(", is shown again as image %d.", len(c.Images))
	default:
		c.Images, c.NewImages, size = append(c.Images, image), append(c.NewImages, a.message), imageBytes
		paragraph += fmt.Sprintf(", is image %d.", len(c.Images))
	}
	c.Paragraphs = append(c.Paragraphs, paragraph)
	return size + len(paragraph)
}

func (c *Contents) nameLeftOut(leftOut []attachment) {
	if len(leftOut) == 0 {
		return
	}
	var names []string
	for _, a := range leftOut[:min(len(leftOut), maxFilesIn)] {
		names = append(names, strconv.Quote(a.name()))
	}
	if more := len(leftOut) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	paragraph := "These files of earlier messages are left out: " + strings.Join(names, ", ") + ". If you need one, ask for it to be attached to a request."
	c.Paragraphs = append(c.Paragraphs, paragraph)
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
