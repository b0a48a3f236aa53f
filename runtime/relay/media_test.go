package relay_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

func TestAttachmentsComeFromTagsAndOwnLinks(t *testing.T) {
	a := newUser(t, relay.Options{URL: "wss://relay.example"})
	hash := func(c string) string { return strings.Repeat(c, 64) }
	own := func(c, extension string) string { return "https://relay.example/media/" + hash(c) + extension }
	shouted := "HTTPS://Relay.Example:443/media/" + hash("b") + ".jpg"
	e := nostr.Event{
		Tags: nostr.Tags{
			{"imeta", "url /media/" + hash("a") + ".bin", "m text/csv", "size 7", "filename ../a b.csv"},
			{"imeta", "url https://files.example/x.png"}, {"imeta"},
		},
		Content: fmt.Sprintf("[a](%s) ![](%s), <%s> %s %s https://other.example/media/%s.png",
			own("a", ".bin"), shouted, own("b", ".jpg"), own("c", ".thumb.jpg"), own("d", "d"), hash("e")),
	}
	want := []relay.Blob{
		{URL: own("a", ".bin"), SHA256: hash("a"), MIME: "text/csv", Size: 7, Name: "a b.csv"},
		{URL: "https://files.example/x.png"},
		{URL: shouted, SHA256: hash("b"), MIME: "image/jpeg"},
	}
	if got := a.Media.Attachments(&e); !slices.Equal(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

// noRequests fails the test in place of dialling.
type noRequests struct{ *testing.T }

func (t noRequests) RoundTrip(r *http.Request) (*http.Response, error) {
	t.Errorf("requested %s", r.URL)
	return nil, http.ErrNotSupported
}

func TestDownloadRefusesWithoutARequest(t *testing.T) {
	c := relay.New(relay.Options{URL: "wss://relay.example", Key: nostr.GenerateKey(), HTTP: &http.Client{Transport: noRequests{t}}})
	file := "/media/" + strings.Repeat("a", 64) + ".png"
	for _, link := range list("", "https://other.example"+file, "http://relay.example"+file, "https://relay.example:8443"+file,
		"https://relay.example.other.example"+file, "https://relay.example@other.example"+file, "https://other.example/relay.example"+file,
		"https://relay.example/query", "https://relay.example"+file+"/../../query", "https://relay.example/x?"+file) {
		check.ErrorIs(t, errOf(c.Media.Download(t.Context(), relay.Blob{URL: link}, 10)), relay.ErrForeign)
	}
	check.ErrorIs(t, errOf(c.Media.Download(t.Context(), relay.Blob{URL: "https://relay.example" + file, Size: 11}, 10)), relay.ErrTooLarge)
	refused(t, errOf(c.Media.Upload(t.Context(), "empty", nil)), relay.Permanent, "empty")
}

func TestTransfersAreCheckedAgainstTheirHash(t *testing.T) {
	s := newFakeEnv(t, relaytest.Options{})
	blob := s.fake.PutBlob([]byte("minutes"))
	blob.SHA256 = strings.Repeat("a", 64)
	unknown(t, errOf(s.bot.Media.Download(t.Context(), blob, 100)))

	liar := stub(t, answering(`{"url":"/media/x","sha256":"x"}`))
	link := "http" + strings.TrimPrefix(liar.URL(), "ws") + "/media/" + blob.SHA256 + ".bin"
	unknown(t, errOf(liar.Media.Download(t.Context(), relay.Blob{URL: link}, 100)))
	unknown(t, errOf(liar.Media.Upload(t.Context(), "minutes", []byte("minutes"))))
}
