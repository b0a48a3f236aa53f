package profile

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"image"
	"image/png"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

const linkSecret = "s3cr3t"

// pictureSite is a web server with pictures, beside a relay. It uses real sockets, since the fetch dials for itself.
type pictureSite struct {
	*httptest.Server
	t       *testing.T
	relay   *relaytest.Relay
	key     *nostr.SecretKey
	fetches atomic.Int64
}

func newPictureSite(t *testing.T, kind relaytest.Options) *pictureSite {
	s := &pictureSite{t: t, relay: relaytest.StartInMemory(kind), key: nostr.GenerateKey()}
	t.Cleanup(s.relay.Close)
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.fetches.Add(1)
		path, inPath := strings.CutPrefix(r.URL.Path, "/bot"+linkSecret)
		switch _, password, _ := r.BasicAuth(); path {
		case "/me.png":
			if !inPath && password != linkSecret && r.URL.Query().Get("token") != linkSecret {
				w.WriteHeader(http.StatusForbidden)
				return
			}
			_ = png.Encode(w, image.NewGray(image.Rect(0, 0, 2, 2)))
		case "/moved":
			http.Redirect(w, r, "/me.png?"+r.URL.RawQuery, http.StatusFound)
		case "/loop":
			http.Redirect(w, r, r.URL.String(), http.StatusFound)
		case "/page":
			_, _ = w.Write([]byte("<html>Sign in</html>"))
		case "/huge":
			_, _ = w.Write(make([]byte, maxPictureSize+1))
		case "/cut":
			panic(http.ErrAbortHandler)
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *pictureSite) withPassword(password string) string {
	return strings.Replace(s.URL, "://", "://me:"+password+"@", 1)
}

// publish does so as a new process, and checks that neither the profile nor the log has the secret.
func (s *pictureSite) publish(setting string) (link, logged string) {
	s.t.Helper()
	var out bytes.Buffer
	client, log := s.relay.Client(s.key), slog.New(slog.NewTextHandler(&out, nil))
	defer client.Close()
	pub := &Publisher{
		Relay: client, Directory: directory.New(directory.Options{Relay: client, Self: s.key.Public(), Log: log}),
		Signer: &message.Signer{Key: s.key, Mask: func(text string) string { return text }}, DefaultName: "Hermes", Log: log,
	}
	if _, err := pub.Publish(context.Background(), Profile{Picture: setting}, nil); !errors.Is(err, ErrNoRecords) {
		check.NoError(s.t, err)
	}
	content := s.relay.Events(nostr.Filter{Kinds: []nostr.Kind{nostr.KindProfile}})[0].Content
	check.Lacks(s.t, content+out.String(), linkSecret)
	var f fields
	check.NoError(s.t, json.Unmarshal([]byte(content), &f))
	return f.text("picture"), out.String()
}

func TestAPictureOnTheWebIsCopiedToTheRelayOnce(t *testing.T) {
	s := newPictureSite(t, relaytest.Options{Later: true})
	for _, setting := range []string{s.URL + "/me.png?token=" + linkSecret, s.withPassword(linkSecret) + "/me.png", s.URL + "/moved?token=" + linkSecret} {
		link, logged := s.publish(setting)
		check.Contains(t, link, "/media/")
		check.Equal(t, "log", logged, "")
		before := s.fetches.Load()
		s.publish(setting)
		check.Equal(t, "fetches after a restart", s.fetches.Load(), before)
	}
}

func TestAPicturesURLIsNeverPublishedOrLogged(t *testing.T) {
	s := newPictureSite(t, relaytest.Options{Later: true})
	settings := []string{
		s.withPassword(linkSecret+"%zz") + "/me.png", // it does not parse
		strings.Replace(s.withPassword(linkSecret), "http", "ftp", 1) + "/me.png",
		strings.Replace(s.URL, "http", "htp", 1) + "/bot" + linkSecret + "/me.png",
	}
	for _, path := range []string{"/gone", "/loop", "/page", "/huge", "/cut"} {
		settings = append(settings, s.URL+path+"?token="+linkSecret, s.URL+path+"#"+linkSecret, s.withPassword(linkSecret)+path, s.URL+"/bot"+linkSecret+path)
	}
	for _, setting := range settings {
		link, logged := s.publish(setting)
		check.Equal(t, "the picture for "+setting, link, "")
		check.Contains(t, logged, "cannot upload BUZZ_AGENT_PICTURE")
	}
}

func TestARelayThatStoresNoFilesGetsOnlyADataURL(t *testing.T) {
	s := newPictureSite(t, relaytest.Options{Plain: true})
	link, logged := s.publish(s.URL + "/bot" + linkSecret + "/me.png")
	check.Equal(t, "the picture", link, "")
	check.Contains(t, logged, "does not store files")
	const data = "data:image/gif;base64,R0lGODlhAQABAAAAACw="
	link, _ = s.publish(data)
	check.Equal(t, "the picture", link, data)
}

func TestTheProfileKeepsItsPictureIfANewOneCannotBeFetched(t *testing.T) {
	s := newPictureSite(t, relaytest.Options{Later: true})
	first, _ := s.publish(s.URL + "/bot" + linkSecret + "/me.png")
	check.Contains(t, first, "/media/")
	link, logged := s.publish(s.URL + "/gone")
	check.Equal(t, "the picture", link, first)
	check.Contains(t, logged, "404")
}
