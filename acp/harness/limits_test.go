package harness

import (
	"fmt"
	"slices"
	"testing"

	"buzz-hermes-acp/acp/harness/harnesstest"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

func TestTooManyRecordsOrTagsAreRefusedByTheirLimit(t *testing.T) {
	crowded := message("a", slices.Repeat([]nostr.Tag{{"t"}}, 100_000)...)
	roundTrip(t, harnesstest.Batch{ChannelName: "ops", Events: []nostr.Event{crowded}})
	for limit, events := range map[string][]nostr.Event{
		"limit of 1000 records": slices.Repeat([]nostr.Event{message("a")}, maxRecords+1),
		"limit of 500000 tags":  slices.Repeat([]nostr.Event{crowded}, 3),
	} {
		_, err := Parse(harnesstest.Batch{ChannelName: "ops", Events: events}.Blocks())
		check.Contains(t, fmt.Sprint(err), limit)
	}
}
