package followup

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"
)

// A serve command beside Hermes offers its host's processes at POST /processes. The request is a list
// of ids, and the reply a list of [Sighting].
const (
	// MaxLookBytes bounds a request, and holds maxLook ids.
	MaxLookBytes = 16 << 10
	maxLook      = 1000
	maxSightings = 200 * maxLook // in bytes
	lookTimeout  = 5 * time.Second
)

// Handler offers a table to [RemoteTable]. Its caller checks the token, and applies [MaxLookBytes].
func Handler(table ProcessTable) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var pids []int
		if err := json.NewDecoder(r.Body).Decode(&pids); err != nil || len(pids) > maxLook {
			http.Error(w, fmt.Sprintf("the body must be a JSON list of at most %d process ids", maxLook), http.StatusBadRequest)
			return
		}
		sightings, err := table(r.Context(), pids)
		if err != nil {
			http.Error(w, err.Error(), http.StatusNotFound)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(append([]Sighting{}, sightings...)) // the client asks again
	})
}

// RemoteTable is the table of the serve command at an address.
func RemoteTable(client *http.Client, address, token string) ProcessTable {
	look := func(ctx context.Context, pids []int) (sightings []Sighting, err error) {
		ctx, cancel := context.WithTimeout(ctx, lookTimeout)
		defer cancel()
		body, _ := json.Marshal(pids) // numbers always encode
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, address+"/processes", bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		req.Header.Set("Authorization", "Bearer "+token)
		res, err := client.Do(req)
		if err != nil {
			return nil, err
		}
		defer res.Body.Close()
		switch res.StatusCode {
		case http.StatusOK:
			err = json.NewDecoder(io.LimitReader(res.Body, maxSightings)).Decode(&sightings)
			return sightings, err
		case http.StatusNotFound:
			return nil, ErrOutOfSight
		}
		return nil, errors.New(res.Status)
	}
	return func(ctx context.Context, pids []int) (all []Sighting, _ error) {
		for some := range slices.Chunk(pids, maxLook) {
			sightings, err := look(ctx, some)
			if err != nil {
				return nil, fmt.Errorf("/processes at BUZZ_HERMES_SERVE_URL: %w", err)
			}
			all = append(all, sightings...)
		}
		return all, nil
	}
}
