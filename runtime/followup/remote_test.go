package followup_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/followup"
)

func TestARemoteTableShowsWhatServeSees(t *testing.T) {
	var problem error
	handler := followup.Handler(func(_ context.Context, pids []int) (seen []followup.Sighting, _ error) {
		for _, pid := range pids {
			seen = append(seen, followup.Sighting{PID: pid, Start: strings.Repeat("0", 60), OfHermes: true})
		}
		return seen, problem
	})
	server := httptest.NewServer(http.MaxBytesHandler(handler, followup.MaxLookBytes))
	defer server.Close()
	table := followup.RemoteTable(server.Client(), server.URL, "token")

	pids := make([]int, 2500) // more than one request holds
	for i := range pids {
		pids[i] = 4_000_000 + i
	}
	seen := check.Must(table(t.Context(), pids))
	check.Equal(t, "sightings", len(seen), len(pids))
	check.Equal(t, "the last", seen[len(seen)-1], followup.Sighting{PID: pids[len(pids)-1], Start: strings.Repeat("0", 60), OfHermes: true})

	problem = followup.ErrOutOfSight
	_, err := table(t.Context(), pids)
	check.ErrorIs(t, err, followup.ErrOutOfSight)

	for _, body := range []string{"", `{"pid":1}`, `["1"]`, "[1.5]", "[" + strings.Repeat("1,", 1000) + "1]"} {
		res := httptest.NewRecorder()
		handler.ServeHTTP(res, httptest.NewRequest(http.MethodPost, "/processes", strings.NewReader(body)))
		check.Equal(t, "the status for a bad body", res.Code, http.StatusBadRequest)
	}
}
