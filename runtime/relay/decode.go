package relay

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"

	fastjson "github.com/segmentio/encoding/json"
	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/nostr"
)

var errBrokenList = errors.New("its list is malformed or cut off")

// decodeEvents reads the answer to a query. An event that is past [eventLimits] is left out, since
// its author must not be able to make a whole thread unreadable.
func decodeEvents(resp response, log *slog.Logger) ([]nostr.Event, error) {
	body := bytes.TrimSpace(resp.body)
	if resp.status/100 != 2 || !bytes.HasPrefix(body, []byte("[")) {
		return nil, resp.decode(new([]nostr.Event))
	}
	entries, err := splitList(body)
	if err != nil {
		return nil, err
	}
	var found result
	for _, entry := range entries {
		if !withinLimits(entry, log) {
			continue
		}
		e, err := decodeEvent(entry)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", errUnexpected, err)
		}
		if err := found.add(e); err != nil {
			return nil, err
		}
	}
	return found.events, nil
}

// splitList returns the entries of a JSON list, up to [maxEvents], without checking what is inside them.
func splitList(list []byte) ([][]byte, error) {
	var entries [][]byte
	end, separator := 0, "["
	for _, entry := range gjson.ParseBytes(list).ForEach {
		if string(bytes.TrimSpace(list[end:entry.Index])) != separator {
			break
		}
		if len(entries) == maxEvents {
			return nil, errTooManyEvents
		}
		end, separator = entry.Index+len(entry.Raw), ","
		entries = append(entries, list[entry.Index:end])
	}
	if rest := list[max(end, len("[")):]; string(bytes.TrimSpace(rest)) != "]" {
		return nil, fmt.Errorf("%w: %w", errUnexpected, errBrokenList)
	}
	return entries, nil
}

// decodeEvent reads an event that is within [eventLimits], which bound its depth. Every turn reads
// its thread's latest events, and encoding/json takes several times as long for them.
func decodeEvent(data []byte) (e nostr.Event, err error) {
	err = fastjson.Unmarshal(data, &e)
	return e, err
}
