package directory

import (
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func TestAChannelIsFoundByItsNameOrItsID(t *testing.T) {
	channels := []Channel{
		{ID: "a1", Name: "Release Notes"}, {ID: "b2", Name: "ops"}, {ID: "c3", Name: "OPS"}, {ID: "d4", Name: "DM", DM: true}, {ID: "e5", Name: "a1"}, {ID: "f6"},
	}
	for typed, want := range map[string]string{
		" #release notes ": "a1", "a1": "a1", "B2": "b2", "d4": "d4",
		"DM": ErrUnknownChannel.Error(), "#": ErrUnknownChannel.Error(),
		"#ops": `several are called "ops", so give one of their ids: b2, c3`,
	} {
		found, err := Find(channels, typed)
		got := string(found.ID)
		if err != nil {
			got = err.Error()
		}
		check.Equal(t, typed, got, want)
	}
}
