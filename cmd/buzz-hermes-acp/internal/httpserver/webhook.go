package httpserver

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strings"

	"github.com/google/uuid"

	"buzz-hermes-acp/runtime/buzz/listen"
	"buzz-hermes-acp/runtime/nostr"
)

const (
	maxWebhookBody = 16 << 10
	maxChannelID   = 256
)

// Webhook takes {"channel","event"} from a Buzz workflow. It answers once store has the request,
// since the workflow waits only ten seconds.
func Webhook(store func(nostr.ChannelID, nostr.ID) error, log *slog.Logger) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body struct {
			Channel string `json:"channel"`
			Event   string `json:"event"`
		}
		err := json.NewDecoder(r.Body).Decode(&body)
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			writeTooLarge(w, maxWebhookBody)
			return
		}
		channel, event := strings.TrimSpace(body.Channel), nostr.ID(strings.ToLower(strings.TrimSpace(body.Event)))
		if uuid.Validate(channel) == nil {
			channel = strings.ToLower(channel)
		}
		if err != nil || channel == "" || len(channel) > maxChannelID || !event.Valid() {
			writeError(w, http.StatusBadRequest, `expected {"channel":"<channel id>","event":"<event id, 64 hex digits>"}`)
			return
		}
		err = store(nostr.ChannelID(channel), event)
		if errors.Is(err, listen.ErrBusy) {
			writeError(w, http.StatusTooManyRequests, err.Error())
		} else if err != nil {
			log.Error("storing a webhook request", "err", err)
			writeError(w, http.StatusServiceUnavailable, "the request could not be stored")
		} else {
			writeJSON(w, http.StatusAccepted, "status", "accepted")
		}
	})
}
