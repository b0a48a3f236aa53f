// Package files carries attachments both ways: from messages to the model, and from answers to the relay.
package files

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

const (
	// These keep one request, with its history, under Hermes's body limit of 10 MB.
	maxImagesIn   = 4
	maxFilesIn    = 10 // a request's further files are only saved
	maxTextFileIn = 256 << 10
	// maxUntrustedFile keeps somebody outside the team from holding a member's turn up with downloads.
	maxUntrustedFile = 10 << 20
	// imageBytes is what an image counts for in the background's budget: about the text that costs as many tokens.
	imageBytes = 3 << 10
	// headingBytes is the room that is kept for our own words around a file, and for its path.
	headingBytes = 1024
	// transferTimeout bounds all of a turn's downloads, and then all of its uploads.
	transferTimeout = 10 * time.Minute
)

// Carrier moves files between the relay and the model. It is safe for concurrent use.
type Carrier struct {
	// Relay may be nil, and then no message has attachments.
	Relay    *relay.Client
	Exchange exchange.Exchange
	// Transcriber is nil if voice notes are not transcribed.
	Transcriber *Transcriber
	// Mask hides secrets in text.
	Mask func(string) string
	// UnderHarness counts a wait for the relay towards [transferTimeout], since the harness kills a process that is silent for long.
	UnderHarness bool
	Log          *slog.Logger
}

// Folder returns a conversation's part of the exchange.
func (c *Carrier) Folder(id runtime.ConversationID) exchange.Folder {
	return c.Exchange.Folder(string(id))
}

// Attachments lists the files of a message.
func (c *Carrier) Attachments(e *nostr.Event) []relay.Blob {
	if c.Relay == nil {
		return nil
	}
	return c.Relay.Media.Attachments(e)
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
	// Untrusted says that somebody outside the team has attached the files, and no member has asked for them.
	Untrusted bool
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
	message          nostr.ID
	again, untrusted bool // as in [Source]
}

func (a attachment) maxSize() int64 {
	if a.untrusted {
		return maxUntrustedFile
	}
	return exchange.MaxSize
}

func (a attachment) name() string { return message.Name(cmp.Or(a.Name, path.Base(a.URL))) }

func (a attachment) isImage() bool { return strings.HasPrefix(a.MIME, "image/") }

// isVoiceNote also knows the videos in which Buzz's apps wrap a recording, since the relay stores no audio.
func (a attachment) isVoiceNote() bool {
	return strings.HasPrefix(a.MIME, "audio/") || a.MIME == "video/mp4" && strings.HasPrefix(strings.ToLower(a.Name), "voice-note")
}

// attachmentsOf lists the files of some messages that are not among the listed URLs, and adds them there.
func (c *Carrier) attachmentsOf(sources []Source, listed map[string]bool) (found []attachment) {
	for _, s := range sources {
		for _, blob := range c.Attachments(&s.Event) {
			a := attachment{blob, s.ID, s.Again, s.Untrusted}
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

// Read fetches what is attached to a conversation's requests and then, as far as there is room, to the background.
func (c *Carrier) Read(ctx context.Context, id runtime.ConversationID, requests []nostr.Event, bg Background) (all Contents) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	listed, r := map[string]bool{}, &receiver{Carrier: c, inbox: c.Folder(id).Inbox()}
	for _, a := range c.attachmentsOf(sourcesOf(requests), listed) {
		file := r.receive(ctx, a)
		all.add(a, file, markdown.Quote(file.text))
		all.Notes = append(all.Notes, file.notes(a)...)
	}
	// Images go first, since a text file takes all the room that it can get.
	var images, others, leftOut []attachment
	for _, a := range c.attachmentsOf(bg.Messages, listed) {
		if a.isImage() {
			images = append(images, a)
		} else {
			others = append(others, a)
		}
	}
	for _, a := range slices.Concat(images, others) {
		room := bg.Room - all.BackgroundBytes - headingBytes
		canOnlyShow := a.again || r.inbox.Err() != nil
		tooLarge := a.untrusted && a.Size > maxUntrustedFile
		if tooLarge || r.files >= maxFilesIn || room < imageBytes || a.isImage() && r.images >= maxImagesIn && canOnlyShow {
			leftOut = append(leftOut, a)
			continue
		}
		file := r.receive(ctx, a)
		if a.again && file.image.Data == nil && !a.isImage() {
			continue
		}
		// Secrets are masked first, or half of one could be left.
		quote, whole := markdown.QuoteWithin(c.Mask(file.text), room)
		if !whole {
			quote += "\n[the rest of this file is left out for lack of room; it is read whole if it is attached to a request]"
		}
		all.BackgroundBytes += all.add(a, file, quote)
	}
	all.nameLeftOut(append(leftOut, c.attachmentsOf(sourcesOf(bg.Unread), listed)...))
	return all
}

// add gives the model one file, or the reason why not, and returns the room that this takes.
func (c *Contents) add(a attachment, file received, quote string) (size int) {
	origin := "message"
	if a.untrusted {
		origin = "the untrusted message"
	}
	paragraph := fmt.Sprintf("File %q, attached to %s %s", a.name(), origin, a.message)
	if file.saved.Path != "" {
		paragraph += fmt.Sprintf(", is saved at %s (%s, %d bytes)", markdown.Code(file.saved.Path), file.mediaType, file.saved.Size)
	}
	switch {
	case file.image.Data != nil && a.again:
		c.Images, size = append(c.Images, file.image), imageBytes
		paragraph += fmt.Sprintf(", is shown again as image %d.", len(c.Images))
	case file.image.Data != nil:
		c.Images, c.NewImages, size = append(c.Images, file.image), append(c.NewImages, a.message), imageBytes
		paragraph += fmt.Sprintf("%s is image %d.", file.conjunction(), len(c.Images))
	case file.isQuoted && a.isVoiceNote():
		paragraph += file.conjunction() + " is a voice note. A machine transcribed it as:\n" + quote
	case file.isQuoted:
		paragraph += ":\n" + quote
	case file.saved.Path == "":
		paragraph += fmt.Sprintf(", could not be read: %v.", file.failure())
	case file.showErr != nil:
		paragraph += fmt.Sprintf(". It is not shown to you: %v.", file.showErr)
	default:
		paragraph += "."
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
