package service

import (
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func TestADropInHoldsOnlyWhatThePackagedUnitLacks(t *testing.T) {
	const packaged = "[Service]\nExecStart=b relay\nLoadCredential=env:/e\nRestart=always\n"
	text, ok := DropIn(packaged, "[Service]\nExecStart=b relay --all\nLoadCredential=env:/e\nReadWritePaths=/x\nRestart=always\n")
	check.Equal(t, "the drop-in", []any{text, ok}, []any{"[Service]\nExecStart=\nExecStart=b relay --all\nReadWritePaths=/x\n", true})
	_, ok = DropIn(packaged, "[Service]\nExecStart=b serve\nLoadCredential=env:/other\n")
	check.Equal(t, "usable with other settings", ok, false)
}

func TestAUnitFollowsTheProgramButKeepsWhatAPersonWrote(t *testing.T) {
	unit := check.Must(fillUnit("/usr/bin/buzz-hermes-acp", "relay --all", nil))
	for old, want := range map[string]bool{
		check.Must(fillUnit("/usr/local/bin/buzz-hermes-acp", "relay", nil)):                true,
		check.Must(fillUnit("/usr/local/bin/my-wrapper", "relay", nil)):                     false,
		check.Must(fillUnit("/usr/bin/buzz-hermes-acp", "relay", []string{"MemoryMax=1G"})): false,
	} {
		check.Equal(t, old, CanReplace(old, unit), want)
	}
}
