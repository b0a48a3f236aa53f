package settings

import (
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func TestAMisspeltSettingIsFoundAndOtherProgramsVariablesAreNot(t *testing.T) {
	d := Diagnostics{
		Env: Values{
			"BUZZ_RELAY_ULR": "x", "BUZZ_HERMES_COLOUR": "x", HermesKey + "_FILE": "x",
			"GROK_API_KEY": "x", "HERMES_MODEL": "x", "BUZZ_ACP_MODEL": "x", "BUZZ_ACP_AGENT_COMMAND": "x",
		},
		Saved: Values{"buzz_hermes_team": "x", "BUZZ_HERMES_CHANELS": "x", "HERMES_URL": "x", "BUZZ_PROGRESS": "x", "TZ": "x", RelayURL: "x"},
	}
	check.Equal(t, "found", d.Misspellings(), []Misspelling{
		{"BUZZ_HERMES_CHANELS", "BUZZ_HERMES_CHANNELS"}, {"BUZZ_HERMES_COLOUR", ""}, {"BUZZ_PROGRESS", "BUZZ_HERMES_PROGRESS"},
		{"BUZZ_RELAY_ULR", RelayURL}, {"HERMES_URL", HermesURL}, {"buzz_hermes_team", Team},
	})
}

func TestOnlyAnotherValueOverridesASavedOne(t *testing.T) {
	d := Diagnostics{
		Env:   Values{HermesURL: "a", RelayURL: " same", Handle: "", Team: "unsaved"},
		Saved: Values{HermesURL: "b", RelayURL: "same", Handle: "Atlas"},
	}
	check.Equal(t, "overridden", d.Overridden(), []Name{HermesURL})
}
