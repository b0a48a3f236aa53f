package relaytest

import (
	"bytes"
	"net/http"
	"strconv"
	"strings"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/textutil"
)

const (
	maxFile = 100 << 20
	// maxMediaAuthSeconds is how long a signature for a file may be valid. Older relays allow more.
	maxMediaAuthSeconds = 60
	octetStream         = "application/octet-stream"
)

type blob struct {
	mime string
	data []byte
}

// extensions has the file extension of each type that the relay serves. It stores other allowed files as octetStream.
var extensions = map[string]string{
	"image/png": "png", "image/jpeg": "jpg", "image/gif": "gif", "image/webp": "webp", "video/mp4": "mp4",
	"application/pdf": "pdf", "application/zip": "zip", octetStream: "bin",
}

// sniff returns the type of a file, and whether the relay stores that type.
func sniff(data []byte) (mime string, allowed bool) {
	mime, _, _ = strings.Cut(http.DetectContentType(data), ";")
	family, _, _ := strings.Cut(mime, "/")
	switch {
	case extensions[mime] != "" && mime != octetStream:
		return mime, true
	case bytes.HasPrefix(data, []byte("\x7fELF")), bytes.HasPrefix(data, []byte("MZ")):
		return "application/x-executable", false
	case mime == "text/html", family == "audio", family == "image", family == "video":
		return mime, false
	}
	return octetStream, true
}

// PutBlob stores any file, unchecked.
func (r *Relay) PutBlob(data []byte) relay.Blob { return r.state.putBlob(data) }

func (st *state) putBlob(data []byte) relay.Blob {
	mime, allowed := sniff(data)
	if !allowed {
		mime = octetStream
	}
	hash := textutil.Digest(data)
	st.mu.Lock()
	defer st.mu.Unlock()
	st.blobs[hash] = blob{mime, bytes.Clone(data)}
	return relay.Blob{URL: st.blobURL(hash, mime), SHA256: hash, MIME: mime, Size: int64(len(data))}
}

// Blob returns the file with the given hash, or nil.
func (r *Relay) Blob(sha string) []byte {
	r.state.mu.Lock()
	defer r.state.mu.Unlock()
	return bytes.Clone(r.state.blobs[sha].data)
}

func (st *state) blobURL(hash, mime string) string {
	return st.httpURL() + "/media/" + hash + "." + extensions[mime]
}

// authorizeMedia checks the signature that allows one action on one file.
func (s *server) authorizeMedia(req request, verb, hash string) (nostr.PubKey, *reply) {
	denied := fail(http.StatusUnauthorized, "authentication failed")
	e := signedHeader(req, nostr.KindMediaAuth)
	if e == nil {
		return "", denied
	}
	seconds, _ := strconv.ParseInt(e.Tags.Value("expiration"), 10, 64) // zero has expired
	expires := nostr.Timestamp(seconds)
	if e.Content == "" || e.Tags.Value("t") != verb || e.Tags.Value("x") != hash || e.Tags.Value("server") != s.state.host ||
		e.CreatedAt > s.state.now()+5 || expires <= s.state.now() || expires > e.CreatedAt+maxMediaAuthSeconds {
		return "", denied
	}
	if !s.state.authorizeKey(e.PubKey, ownerInHeader(req, e.PubKey)) {
		return "", fail(http.StatusForbidden, "relay membership required")
	}
	return e.PubKey, nil
}

func (s *server) upload(req request) *reply {
	hash := textutil.Digest(req.body)
	key, refusal := s.authorizeMedia(req, "upload", hash)
	mime, allowed := sniff(req.body)
	switch {
	case refusal != nil:
		return refusal
	case req.Header.Get("X-Sha-256") != hash:
		return fail(http.StatusUnauthorized, "authentication failed")
	case s.state.useQuota(uploadQuota, key) != "":
		return fail(http.StatusTooManyRequests, "upload rate limit exceeded")
	case !allowed:
		return fail(http.StatusUnsupportedMediaType, "disallowed content type: "+mime)
	case strings.HasPrefix(mime, "image/"):
		if refusal := checkImage(mime, req.body); refusal != nil {
			return refusal
		}
	}
	b := s.state.putBlob(req.body)
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	s.state.uploads[upload{hash, key}] = true
	return &reply{http.StatusOK, map[string]any{"url": b.URL, "sha256": hash, "size": b.Size, "type": b.MIME, "uploaded": s.state.now()}}
}

func (s *server) download(req request) *reply {
	hash, extension, _ := strings.Cut(req.PathValue("file"), ".")
	key, refusal := s.authorizeMedia(req, "get", hash)
	if refusal != nil {
		return refusal
	}
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	b, ok := s.state.blobs[hash]
	if !ok || extension != "" && extension != extensions[b.mime] || s.state.later().hidesBlob(hash, key) {
		return fail(http.StatusNotFound, "not found")
	}
	return &reply{http.StatusOK, b}
}
