package profile

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/buzz/files/media"
	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/transport"
)

const (
	// originField is a member of the profile that records what its picture was made from. It is kept there,
	// and not in the state, so that init and a service, which have different states, upload only once between them.
	originField    = "picture_origin"
	maxPictureSize = 10 << 20
	// pictureTimeout is how long a picture may hold back the profile.
	pictureTimeout = 30 * time.Second
	// pictureRetry is how long a picture that failed is left alone.
	pictureRetry = time.Hour
)

// picture holds the profile's two members for its picture. The zero value changes neither.
type picture struct{ url, origin string }

// pictureFrom returns a picture whose origin is a hash, which reveals neither a path nor a private URL.
func pictureFrom(source []byte, link string) picture {
	return picture{link, fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%x %s", sha256.Sum256(source), link)))}
}

func (p picture) set(f fields) {
	if p.url == "" {
		return
	}
	setField(f, "picture", p.url)
	delete(f, originField)
	if p.origin != "" {
		setField(f, originField, p.origin)
	}
}

// PictureFile returns the path in a picture setting, or "" if the setting is a URL of anything but a file.
func PictureFile(setting string) string {
	link, err := url.Parse(setting)
	switch {
	case err == nil && link.Scheme == "file":
		return link.Path
	case strings.Contains(setting, "://") || strings.HasPrefix(setting, "data:"):
		return ""
	}
	return setting
}

// avatar puts the agent's picture in the relay's media store. A relay with private media shows an avatar
// only if the profile's own key has uploaded it.
type avatar struct {
	mu      sync.Mutex
	retryAt time.Time // until when a picture that failed is left alone
}

// choose returns the picture that the profile is to have. After a failure that is the zero value.
func (a *avatar) choose(ctx context.Context, store *relay.Media, setting string, published fields) (picture, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if setting == "" || time.Now().Before(a.retryAt) {
		return picture{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, pictureTimeout)
	defer cancel()
	have := picture{published.text("picture"), published.text(originField)}
	var chosen picture
	var err error
	if path := PictureFile(setting); path != "" {
		chosen, err = uploadFile(ctx, store, path, have)
	} else {
		chosen, err = uploadLink(ctx, store, setting, have)
	}
	if err != nil {
		a.retryAt = time.Now().Add(pictureRetry)
	}
	return chosen, err
}

func uploadFile(ctx context.Context, store *relay.Media, path string, have picture) (picture, error) {
	file, err := exchange.OpenLocal(path)
	if err != nil {
		return picture{}, fmt.Errorf("%s: %w", path, err)
	}
	defer file.Close()
	if file.Size > maxPictureSize {
		return picture{}, fmt.Errorf("%s is larger than %d bytes", path, maxPictureSize)
	}
	sum := sha256.New()
	if _, err := io.Copy(sum, file.Reader()); err != nil {
		return picture{}, err
	}
	if have == pictureFrom(sum.Sum(nil), have.url) {
		return have, nil
	}
	stored, err := upload(ctx, store, file.Reader())
	if err != nil {
		return picture{}, fmt.Errorf("%s: %w", path, err)
	}
	return pictureFrom(sum.Sum(nil), stored), nil
}

// uploadLink copies a picture from the web. The link itself is never published, since any part of it may be a secret.
func uploadLink(ctx context.Context, store *relay.Media, setting string, have picture) (picture, error) {
	if have == pictureFrom([]byte(setting), have.url) {
		return have, nil
	}
	if strings.HasPrefix(setting, "data:") {
		return picture{url: setting}, nil
	}
	link, err := url.Parse(setting)
	if err != nil {
		return picture{}, errors.New("it is not a valid URL") // the parser's error repeats it
	}
	if link.Scheme != "http" && link.Scheme != "https" {
		return picture{}, fmt.Errorf("a %s URL cannot be fetched", link.Scheme)
	}
	data, err := store.Download(ctx, relay.Blob{URL: setting}, maxPictureSize)
	if errors.Is(err, relay.ErrForeign) {
		data, err = transport.Fetch(ctx, link, maxPictureSize)
	}
	if err != nil {
		return picture{}, err
	}
	stored, err := upload(ctx, store, exchange.NewFile("", data).Reader())
	if err != nil {
		return picture{}, err
	}
	return pictureFrom([]byte(setting), stored), nil
}

// upload stores an image without its metadata, and returns its URL. It refuses any other kind of file.
func upload(ctx context.Context, store *relay.Media, image *io.SectionReader) (string, error) {
	var clean bytes.Buffer
	if err := media.Clean(&clean, image); err != nil {
		return "", err
	}
	blob, err := store.Upload(ctx, "avatar", clean.Bytes())
	return blob.URL, err
}
