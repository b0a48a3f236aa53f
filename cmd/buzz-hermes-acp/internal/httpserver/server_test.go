package httpserver

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"buzz-hermes-acp/runtime/buzz/listen"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

func post(handler http.Handler, authorization, body string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	r.Header.Set("Authorization", authorization)
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, r)
	return w
}

func TestEndpointNeedsItsTokenAndASmallBody(t *testing.T) {
	ok := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	for name, c := range map[string]struct {
		token, authorization, body string
		want                       int
	}{
		"right token":  {"sesame", "bearer sesame", "1234", http.StatusOK},
		"wrong token":  {"sesame", "Bearer other", "", http.StatusUnauthorized},
		"wrong scheme": {"sesame", "Basic sesame", "", http.StatusUnauthorized},
		"no header":    {"sesame", "", "", http.StatusUnauthorized},
		"disabled":     {"", "Bearer ", "", http.StatusNotFound},
		"large body":   {"sesame", "Bearer sesame", "12345", http.StatusRequestEntityTooLarge},
	} {
		check.Equal(t, name, post(Endpoint{c.token, ok}.requireToken(4), c.authorization, c.body).Code, c.want)
	}
}

func TestOnlyAnotherOriginIsCrossOrigin(t *testing.T) {
	for origin, want := range map[string]bool{
		"": false, "https://Agent.invalid": false, "https://agent.invalid:8443": true, "https://other.invalid": true, "null": true,
	} {
		r := &http.Request{Host: "agent.invalid", Header: http.Header{"Origin": {origin}}}
		check.Equal(t, origin, crossOrigin(r), want)
	}
}

func TestWebhookAnswersAfterStoring(t *testing.T) {
	const channel = "0A1B2C3D-0000-4000-8000-00000000000F"
	event := strings.Repeat("AB", 32)
	valid := fmt.Sprintf(`{"channel":" %s ","event":%q}`, channel, event)
	stored := strings.ToLower(channel + " " + event)
	for name, c := range map[string]struct {
		body     string
		storeErr error
		want     int
		stored   string
	}{
		"stored":       {valid, nil, http.StatusAccepted, stored},
		"queue full":   {valid, listen.ErrBusy, http.StatusTooManyRequests, stored},
		"store failed": {valid, errors.New("/private/path"), http.StatusServiceUnavailable, stored},
		"no event":     {`{"channel":"ops"}`, nil, http.StatusBadRequest, ""},
		"not JSON":     {"channel=ops", nil, http.StatusBadRequest, ""},
	} {
		var got string
		store := func(channel nostr.ChannelID, event nostr.ID) error {
			got = string(channel) + " " + string(event)
			return c.storeErr
		}
		w := post(Webhook(store, slog.New(slog.DiscardHandler)), "", c.body)
		check.Equal(t, name, w.Code, c.want)
		check.Equal(t, name, got, c.stored)
		check.Lacks(t, w.Body.String(), "/private/path")
	}
}

func TestEachLineOfAWriteIsOneFrameAndEachFrameOneLine(t *testing.T) {
	server := httptest.NewServer(Socket(func(_ context.Context, in io.Reader, out io.Writer) error {
		line, err := bufio.NewReader(in).ReadString('\n')
		fmt.Fprintf(out, "%q\nsecond\n", line)
		return err
	}))
	defer server.Close()
	conn, _, err := websocket.Dial(t.Context(), server.URL, nil) //nolint:bodyclose // the library closes it
	check.NoError(t, err)
	check.NoError(t, conn.Write(t.Context(), websocket.MessageText, []byte("{\n}")))
	for _, want := range []string{`"{\r}\n"`, "second"} {
		_, frame, err := conn.Read(t.Context())
		check.NoError(t, err)
		check.Equal(t, "frame", string(frame), want)
	}
	_, _, err = conn.Read(t.Context())
	check.Equal(t, "close status", websocket.CloseStatus(err), websocket.StatusNormalClosure)
}
