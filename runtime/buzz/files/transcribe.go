package files

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/textutil"
	"buzz-hermes-acp/runtime/transport"
)

const (
	// transcribeTimeout bounds how long a turn waits for one transcript.
	transcribeTimeout = 2 * time.Minute
	// maxAPIMessage is how many characters of the API's complaint a note repeats.
	maxAPIMessage = 200
)

var errNoSpeech = errors.New("no speech was recognised")

// Transcriber turns voice notes into text, through an OpenAI-compatible API.
type Transcriber struct {
	URL        string // the API's base, or its whole /audio/transcriptions route
	Key, Model string // the key may be ""
	// HTTP must follow no redirect.
	HTTP *http.Client
}

// Check has the API transcribe a second of silence, which tries its address, the key and the model.
func (t *Transcriber) Check(ctx context.Context) error {
	// The header of a WAV file with 32,000 bytes of 16-bit samples, in one channel at 16 kHz.
	const header = "RIFF\x24\x7d\x00\x00WAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00\x80\x3e\x00\x00\x00\x7d\x00\x00\x02\x00\x10\x00data\x00\x7d\x00\x00"
	silence := exchange.NewFile("silence.wav", append([]byte(header), make([]byte, 32_000)...))
	if _, err := t.transcribe(ctx, silence, "audio/wav"); !errors.Is(err, errNoSpeech) {
		return err
	}
	return nil
}

func (t *Transcriber) transcribe(ctx context.Context, file *exchange.File, mediaType string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, transcribeTimeout)
	defer cancel()
	req, err := t.newRequest(ctx, file, mediaType)
	if err != nil {
		return "", errors.New("BUZZ_HERMES_TRANSCRIBE_URL is not a usable address")
	}
	resp, err := t.HTTP.Do(req)
	if errors.Is(err, transport.ErrPlainText) {
		return "", fmt.Errorf("BUZZ_HERMES_TRANSCRIBE_URL is not used, since %w", transport.ErrPlainText)
	} else if err != nil {
		return "", errors.New("the API at BUZZ_HERMES_TRANSCRIBE_URL did not answer")
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxTextFileIn)) // one that is cut short is not valid JSON
	var reply struct{ Text *string }
	switch {
	case resp.StatusCode == http.StatusUnauthorized: // its message may quote part of the key
		return "", errors.New("the transcription API refuses BUZZ_HERMES_TRANSCRIBE_API_KEY")
	case resp.StatusCode != http.StatusOK:
		words := cmp.Or(gjson.GetBytes(body, "error.message").Str, http.StatusText(resp.StatusCode))
		if t.Key != "" {
			words = strings.ReplaceAll(words, t.Key, "") // before it is shortened, or half of it could be left
		}
		return "", fmt.Errorf("the transcription API answered with HTTP %d, %s", resp.StatusCode, markdown.Code(textutil.OneLine(words, maxAPIMessage)))
	case json.Unmarshal(body, &reply) != nil || reply.Text == nil:
		return "", errors.New("the transcription API's answer holds no transcript")
	case strings.TrimSpace(*reply.Text) == "":
		return "", errNoSpeech
	}
	return strings.TrimSpace(*reply.Text), nil
}

// newRequest puts the file between the parts of a form, so that it is never held whole.
func (t *Transcriber) newRequest(ctx context.Context, file *exchange.File, mediaType string) (*http.Request, error) {
	const route = "/audio/transcriptions"
	var frame bytes.Buffer // writing to it cannot fail
	form := multipart.NewWriter(&frame)
	_ = form.WriteField("model", t.Model)
	_, _ = form.CreateFormFile("file", "voice-note"+audioExtension(file.Name, mediaType))
	split := frame.Len()
	_ = form.Close()
	body := io.MultiReader(bytes.NewReader(frame.Bytes()[:split]), file.Reader(), bytes.NewReader(frame.Bytes()[split:]))
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSuffix(t.URL, route)+route, body)
	if err != nil {
		return nil, err
	}
	req.ContentLength = int64(frame.Len()) + file.Size
	req.Header.Set("Content-Type", form.FormDataContentType())
	if t.Key != "" {
		req.Header.Set("Authorization", "Bearer "+t.Key)
	}
	return req, nil
}

// audioExtension returns the extension by which such APIs tell a recording's format.
func audioExtension(name, mediaType string) string {
	known := []string{".flac", ".m4a", ".mp3", ".mp4", ".mpeg", ".mpga", ".oga", ".ogg", ".wav", ".webm"}
	mediaType, _, _ = strings.Cut(mediaType, ";")
	for _, extension := range []string{strings.ToLower(path.Ext(name)), "." + strings.TrimPrefix(path.Base(mediaType), "x-")} {
		if slices.Contains(known, extension) {
			return extension
		}
	}
	return ".ogg" // Opus is the usual format that neither names
}
