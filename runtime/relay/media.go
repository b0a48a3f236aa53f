package relay

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"

	"buzz-hermes-acp/runtime/nostr"

	"buzz-hermes-acp/runtime/textutil"
)

const (
	// transferTimeout lets the largest file that the relay takes, 100 MiB, through at 3 Mbit/s.
	transferTimeout = 5 * time.Minute
	// maxFileName is the relay's limit, in bytes.
	maxFileName = 255
	// mediaAuthLife is the longest that strict relays let a media signature last, in seconds.
	mediaAuthLife = 60
	// mediaAuthBackdate allows for a fast clock, in seconds: the relay tolerates only five.
	mediaAuthBackdate = 15
)

// ErrForeign means that a link does not lead to this relay's media store, and was not followed.
var ErrForeign = errors.New("the file is not on this relay")

// Media is the relay's media store, as one key uses it. It is safe for concurrent use.
type Media struct {
	endpoint *endpoint
	router   *router // knows whether the relay is a Buzz relay, which always has a store
	uploads  *quota
}

// Blob is a file in the relay's media store. Only the URL is always known.
type Blob struct {
	URL, SHA256, MIME string
	Size              int64
	Name              string
}

// Tag returns the imeta tag that attaches the blob to a message.
func (b Blob) Tag() nostr.Tag {
	tag := nostr.Tag{"imeta", "url " + b.URL, "m " + b.MIME, "x " + b.SHA256, "size " + strconv.FormatInt(b.Size, 10)}
	if name := fileName(b.Name); name != "" {
		tag = append(tag, "filename "+name)
	}
	return tag
}

// fileName reduces a name to what the relay accepts. A long one keeps its end, and so its extension.
func fileName(name string) string {
	name = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '_'
		}
		return r
	}, name[strings.LastIndexAny(name, `/\`)+1:])
	return strings.ToValidUTF8(name[max(0, len(name)-maxFileName):], "")
}

// mediaLink captures a link's relay, path, hash and extension, and a second extension, which only
// thumbnails have.
var mediaLink = textutil.Pattern(`((?i:https?)://(?:\[[0-9a-fA-F:.]+\])?[^\s<>()\[\]"']*?)(/media/([0-9a-f]{64})(?:\.([a-z0-9]{1,8}))?)(\.jpg)?\b`)

// location is where a link points in our relay's media store.
type location struct{ path, hash, extension string }

func (m *Media) locate(link string) (location, bool) {
	parts := mediaLink().FindStringSubmatch(link)
	if parts == nil || parts[0] != link || parts[5] != "" || !m.endpoint.isOwn(parts[1]) {
		return location{}, false
	}
	return location{parts[2], parts[3], parts[4]}, true
}

// Attachments lists the files of a message, each once: those in its imeta tags, wherever they are
// kept, and those on this relay that its text links to. All but the hash is the author's claim.
func (m *Media) Attachments(e *nostr.Event) []Blob {
	var blobs []Blob
	seen := map[string]bool{}
	add := func(b Blob) {
		identity := b.URL
		if at, ok := m.locate(b.URL); ok {
			identity, b.SHA256, b.MIME = at.hash, cmp.Or(b.SHA256, at.hash), cmp.Or(b.MIME, mimeOf(at.extension))
		}
		if b.URL != "" && !seen[identity] {
			seen[identity] = true
			blobs = append(blobs, b)
		}
	}
	for _, tag := range e.Tags.Named("imeta") {
		add(m.blobOf(tag))
	}
	for word := range strings.FieldsSeq(e.Content) {
		if !strings.Contains(word, "/media/") { // the pattern is slow on a long text
			continue
		}
		for _, link := range mediaLink().FindAllString(word, -1) {
			if _, ok := m.locate(link); ok {
				add(Blob{URL: link})
			}
		}
	}
	return blobs
}

func (m *Media) blobOf(imeta nostr.Tag) Blob {
	var b Blob
	for _, field := range imeta[1:] {
		switch key, value, _ := strings.Cut(field, " "); key {
		case "url":
			b.URL = value
		case "x":
			b.SHA256 = value
		case "m":
			b.MIME = value
		case "size":
			b.Size, _ = strconv.ParseInt(value, 10, 64) // unknown if malformed
		case "filename":
			b.Name = fileName(value)
		}
	}
	if strings.HasPrefix(b.URL, "/media/") {
		b.URL = m.endpoint.base + b.URL
	}
	return b
}

// mimeOf knows the extensions that the relay gives to what it recognises.
func mimeOf(extension string) string {
	switch extension {
	case "png", "gif", "webp":
		return "image/" + extension
	case "jpg":
		return "image/jpeg"
	case "mp4":
		return "video/mp4"
	case "pdf":
		return "application/pdf"
	default:
		return "application/octet-stream"
	}
}

// Upload stores a file. The relay tells its type from the bytes, and refuses images with metadata.
func (m *Media) Upload(ctx context.Context, name string, data []byte) (Blob, error) {
	return m.UploadFrom(ctx, name, bytes.NewReader(data), int64(len(data)))
}

// UploadFrom is [Media.Upload] for a file that need not be in memory. It reads the file twice, since
// the relay wants its hash first.
func (m *Media) UploadFrom(ctx context.Context, name string, file io.ReaderAt, size int64) (Blob, error) {
	if size == 0 {
		return Blob{}, &Refusal{Cause: Permanent, Reason: "an empty file cannot be attached"}
	}
	if err := m.uploads.take(ctx, forAnswers); err != nil {
		return Blob{}, err
	}
	sum := sha256.New()
	if n, err := io.Copy(sum, io.NewSectionReader(file, 0, size)); err != nil || n != size {
		return Blob{}, errors.New("the file could not be read to its end")
	}
	hash := hex.EncodeToString(sum.Sum(nil))
	header := m.mediaAuth("upload", hash)
	header.Set("X-Sha-256", hash)
	header.Set("Content-Type", "application/octet-stream")
	resp, err := m.endpoint.do(ctx, request{http.MethodPut, "/upload", header, io.NewSectionReader(file, 0, size), maxDocument, transferTimeout})
	if err != nil {
		return Blob{}, err
	}
	if resp.lacksRoute() && !m.router.hasBridge.Load() {
		return Blob{}, &Refusal{Cause: Permanent, Reason: "this relay does not store files"}
	}
	var stored struct{ URL, SHA256, Type string }
	if err := resp.decode(&stored); err != nil {
		m.uploads.pauseFor(err)
		return Blob{}, err
	}
	if stored.SHA256 != hash || stored.URL == "" {
		return Blob{}, errors.New("the relay acknowledged a different file")
	}
	return Blob{URL: stored.URL, SHA256: hash, MIME: stored.Type, Size: size, Name: fileName(name)}, nil
}

// mediaAuth signs for one action on one file on this relay.
func (m *Media) mediaAuth(verb, hash string) http.Header {
	_, address, _ := strings.Cut(m.endpoint.base, "://")
	host, _, _ := strings.Cut(address, "/")
	issued := nostr.Now() - mediaAuthBackdate
	return m.endpoint.authorize(nostr.Event{Kind: nostr.KindMediaAuth, CreatedAt: issued, Content: verb + " a file", Tags: nostr.Tags{
		{"t", verb}, {"x", hash}, {"server", host}, {"expiration", strconv.FormatInt(int64(issued+mediaAuthLife), 10)},
	}})
}
