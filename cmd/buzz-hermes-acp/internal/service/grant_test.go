//go:build unix

package service

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/federated"
	"buzz-hermes-acp/runtime/nostr"
)

func TestARunningServiceIsHandedANewGrant(t *testing.T) {
	key, runtimeDir := nostr.GenerateKey(), t.TempDir()
	federation := func(env settings.Values) settings.Federation {
		saved := settings.Values{settings.PrivateKey: key.Nsec(), settings.RelayURL: "wss://relay.example", settings.IdentityURL: "https://id.example"}
		return check.Must(settings.Source{File: filepath.Join(t.TempDir(), "env"), Env: env, Saved: saved}.Buzz(false)).Federation
	}
	admin, service := federation(nil), federation(settings.Values{"RUNTIME_DIRECTORY": runtimeDir})
	grant := federated.Grant{Token: "at the start", Adapter: "https://id.example", Agent: key.Public(), Issued: time.Now()}
	check.Must(service.SaveGrant(grant))
	grant.Token, grant.Issued = "later", grant.Issued.Add(time.Hour)
	file := check.Must(admin.SaveGrant(grant))

	check.NoError(t, handGrant(file, filepath.Join(runtimeDir, "not running")))
	check.NoError(t, handGrant(file, runtimeDir))
	newest, from, err := service.Grant()
	check.NoError(t, err)
	check.Equal(t, "grant", newest.Token, "later")
	check.Equal(t, "mode", check.Must(os.Stat(from)).Mode().Perm(), 0o600)
	check.Equal(t, "files", len(check.Must(os.ReadDir(runtimeDir))), 1)
	check.Equal(t, "the adapter for another relay", federation(settings.Values{settings.RelayURL: "wss://other.example"}).URL, "")
}
