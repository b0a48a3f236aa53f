package service

import (
	"os"
	"path/filepath"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

func TestThePackagedUnitIsWhatInitWritesForOneAgent(t *testing.T) {
	dir := t.TempDir()
	envFile, keyFile := filepath.Join(dir, "env"), filepath.Join(dir, "identity.json")
	check.NoError(t, os.WriteFile(keyFile, []byte(`{"nsec":"`+nostr.GenerateKey().Nsec()+`"}`), 0o600))
	check.NoError(t, os.WriteFile(envFile, []byte("NOSTR_KEY_FILE="+keyFile+"\n"), 0o600))
	written := check.Must(UnitFor("/usr/bin/agent", settings.Installation{EnvFile: envFile}))
	check.Equal(t, "the unit", check.Must(PackagedUnit("/usr/bin/agent", dir)), written+"\n[Unit]\nAssertPathExists="+envFile+"\n")
}
