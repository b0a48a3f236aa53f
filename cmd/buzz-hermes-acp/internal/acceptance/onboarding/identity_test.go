package onboarding_test

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/rig"
	"buzz-hermes-acp/runtime/nostr"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// bareStage has no settings, so only commands that use no server may run on it as it is.
func bareStage(t *testing.T) stage {
	t.Helper()
	s := plainStage(t)
	s.Env = rig.Home(s.Dir)
	return s
}

func (s stage) wantPrivate(path string) {
	s.T.Helper()
	info, err := os.Stat(path)
	s.Must(err)
	if runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		s.T.Errorf("%s has mode %s", path, info.Mode())
	}
}

func (s stage) wantEmptyHome() {
	s.T.Helper()
	if names, _ := fs.Glob(os.DirFS(s.Dir), "*"); len(names) > 0 {
		s.T.Errorf("it left %v", names)
	}
}

func identityOf(key *nostr.SecretKey) string {
	return fmt.Sprintf("npub: %s\npubkey: %s\n", key.Public().Npub(), key.Public())
}

func TestIdentityCreatesOneKeyHoweverManyAsk(t *testing.T) {
	s := bareStage(t)
	var printed rig.Log
	var racing []*rig.Process
	for range 4 {
		cmd := s.Command("identity")
		cmd.Stdout = &printed
		racing = append(racing, s.Launch(cmd))
	}
	for _, p := range racing {
		p.Wait()
	}
	path := filepath.Join(s.Dir, ".nostr", "identity.json")
	s.wantPrivate(path)
	key, err := nostr.ParseSecretKey(decode[map[string]string](t, s.read(path))["private_key"])
	s.Must(err)
	if got := printed.String() + s.succeed("", "identity").Stdout; got != strings.Repeat(identityOf(key), 5) {
		t.Errorf("they printed:\n%s", got)
	}
	if want := fmt.Sprintf("{\n  \"private_key\": %q,\n  \"public_key\": %q,\n  \"npub\": %q\n}\n", key.Hex(), key.Public(), key.Public().Npub()); s.read(path) != want {
		t.Errorf("the file is not in the shared format")
	}
}

func TestIdentityTakesTheFirstOfItsSources(t *testing.T) {
	s := bareStage(t)
	for _, give := range []func(*nostr.SecretKey){
		func(k *nostr.SecretKey) { s.write(".nostr/identity.json", `{"private_key":"`+k.Nsec()+`"}`) },
		func(k *nostr.SecretKey) { s.Env["NOSTR_KEY_FILE"] = s.write("k.json", `{"private_key":"`+k.Hex()+`"}`) },
		func(k *nostr.SecretKey) { s.Env["NOSTR_PRIVATE_KEY"] = ` "` + strings.ToUpper(k.Hex()) + `" ` },
		func(k *nostr.SecretKey) { s.Env["BUZZ_PRIVATE_KEY_FILE"] = s.write("k.txt", k.Nsec()+"\r\n") },
	} {
		key := nostr.GenerateKey()
		give(key)
		contains(t, s.succeed("", "identity").Stdout, identityOf(key))
	}
}

func TestIdentityNeverOverwritesAFileOrTakesAnNpub(t *testing.T) {
	s := bareStage(t)
	for _, text := range []string{"", "{broken " + s.Agent.Hex(), `{"private_key":"` + s.self.Npub() + `"}`} {
		path := s.write(".nostr/identity.json", text)
		stderr := s.exits(1, "", "identity").Stderr
		contains(t, stderr, "identity.json")
		lacks(t, stderr, s.Agent.Hex())
		if s.read(path) != text {
			t.Errorf("%q was overwritten", text)
		}
	}
	s.Env["NOSTR_PRIVATE_KEY"] = s.self.Npub()
	contains(t, s.exits(1, "", "identity").Stderr, "NOSTR_PRIVATE_KEY", "npub")
}

func TestAttestPrintsATagThatVerifiesAndStoresNothing(t *testing.T) {
	s := bareStage(t)
	for stdin, conditions := range map[string]string{s.Owner.Nsec() + "\r\n": "", s.Owner.Hex(): "kind=9&created_at<1900000000"} {
		tag, err := nostr.ParseAttestation(s.succeed(stdin, "attest", s.self.Npub(), "--conditions", conditions).Stdout)
		s.Must(err)
		if err := tag.Verify(s.self); err != nil || tag.Owner != s.Owner.Public() || tag.Conditions != conditions {
			t.Errorf("%v: %v", tag, err)
		}
	}
	contains(t, s.exits(2, "", "attest").Stderr, "identity")
	for _, out := range []rig.Outcome{
		s.exits(2, "", "attest", s.Owner.Nsec()),
		s.exits(2, "", "attest", s.self.Npub(), s.Owner.Nsec()),
		s.exits(1, s.Owner.Public().Npub(), "attest", s.self.Npub()),
		s.exits(1, s.Owner.Nsec(), "attest", s.Owner.Public().Npub()),
		s.exits(1, s.Owner.Nsec(), "attest", s.self.Npub(), "--conditions", "kind=01"),
	} {
		lacks(t, out.Stdout+out.Stderr, s.Owner.Nsec()[:12], `["auth"`)
	}
	s.wantEmptyHome()
}

func TestHelpIsAsRecorded(t *testing.T) {
	s := bareStage(t)
	root := s.succeed("", "--help").Stdout
	help := "$ --help\n" + root
	for _, command := range regexp.MustCompile(`(?m)^  ([a-z]+)  `).FindAllStringSubmatch(root, -1) {
		help += fmt.Sprintf("\n$ %s --help\n%s", command[1], s.succeed("", command[1], "--help").Stdout)
	}
	const golden = "testdata/help.txt"
	if *update {
		s.Must(os.WriteFile(golden, []byte(help), 0o644))
	}
	if help != strings.ReplaceAll(s.read(golden), "\r\n", "\n") {
		t.Errorf("the help differs from %s, which -update rewrites:\n%s", golden, help)
	}
	s.wantEmptyHome()
}

func TestAMistypedCommandLineSaysWhatToType(t *testing.T) {
	s := bareStage(t)
	contains(t, s.exits(2, "", "rely").Stderr, "did you mean `buzz-hermes-acp relay`")
	contains(t, s.exits(2, "", "doctor", "--jsno").Stderr, "`buzz-hermes-acp doctor --help`")
	contains(t, s.exits(1, "", "relay").Stderr, "`buzz-hermes-acp init`")
	contains(t, s.succeed("", "version").Stdout, s.succeed("", "--version").Stdout, "buzz-hermes-acp ")
}
