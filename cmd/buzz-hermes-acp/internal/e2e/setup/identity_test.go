package setup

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

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// newBareEnv has no settings, so only commands that use no server may run on it as it is.
func newBareEnv(t *testing.T) *testenv.Env {
	t.Helper()
	env := newEnv(t)
	env.ClearSettings()
	return env
}

func wantPrivate(t testenv.T, path string) {
	t.Helper()
	info, err := os.Stat(path)
	check.NoError(t, err)
	if runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("%s has mode %s", path, info.Mode())
	}
}

func wantEmptyHome(env *testenv.Env) {
	env.T.Helper()
	if names, _ := fs.Glob(os.DirFS(env.Dir), "*"); len(names) > 0 {
		env.T.Errorf("it left %v", names)
	}
}

func identityOf(key *nostr.SecretKey) string {
	return fmt.Sprintf("npub: %s\npubkey: %s\n", key.Public().Npub(), key.Public())
}

func TestIdentityCreatesOneKeyHoweverManyAsk(t *testing.T) {
	env := newBareEnv(t)
	var printed testenv.Log
	var racing []*testenv.Process
	for range 4 {
		cmd := env.Command("identity")
		cmd.Stdout = &printed
		racing = append(racing, env.StartCommand(cmd))
	}
	for _, p := range racing {
		p.Wait()
	}
	path := filepath.Join(env.Dir, ".nostr", "identity.json")
	wantPrivate(t, path)
	key, err := nostr.ParseSecretKey(testenv.Decode[map[string]string](t, env.ReadFile(path))["private_key"])
	check.NoError(t, err)
	if got := printed.String() + env.MustRun("", "identity").Stdout; got != strings.Repeat(identityOf(key), 5) {
		t.Errorf("they printed:\n%s", got)
	}
	if want := fmt.Sprintf("{\n  \"private_key\": %q,\n  \"public_key\": %q,\n  \"npub\": %q\n}\n", key.Hex(), key.Public(), key.Public().Npub()); env.ReadFile(path) != want {
		t.Errorf("the file is not in the shared format")
	}
}

func TestIdentityTakesTheFirstOfItsSources(t *testing.T) {
	env := newBareEnv(t)
	for _, give := range []func(*nostr.SecretKey){
		func(k *nostr.SecretKey) { env.WriteFile(".nostr/identity.json", `{"private_key":"`+k.Nsec()+`"}`) },
		func(k *nostr.SecretKey) {
			env.Vars["NOSTR_KEY_FILE"] = env.WriteFile("k.json", `{"private_key":"`+k.Hex()+`"}`)
		},
		func(k *nostr.SecretKey) { env.Vars["NOSTR_PRIVATE_KEY"] = ` "` + strings.ToUpper(k.Hex()) + `" ` },
		func(k *nostr.SecretKey) { env.Vars["BUZZ_PRIVATE_KEY_FILE"] = env.WriteFile("k.txt", k.Nsec()+"\r\n") },
	} {
		key := nostr.GenerateKey()
		give(key)
		check.Contains(t, env.MustRun("", "identity").Stdout, identityOf(key))
	}
}

func TestIdentityNeverOverwritesAFileOrTakesAnNpub(t *testing.T) {
	env := newBareEnv(t)
	for _, text := range []string{"", "{broken " + env.Agent.Hex(), `{"private_key":"` + env.Agent.Public().Npub() + `"}`} {
		path := env.WriteFile(".nostr/identity.json", text)
		stderr := env.WantExit(1, "", "identity").Stderr
		check.Contains(t, stderr, "identity.json")
		check.Lacks(t, stderr, env.Agent.Hex())
		if env.ReadFile(path) != text {
			t.Errorf("%q was overwritten", text)
		}
	}
	env.Vars["NOSTR_PRIVATE_KEY"] = env.Agent.Public().Npub()
	check.Contains(t, env.WantExit(1, "", "identity").Stderr, "NOSTR_PRIVATE_KEY", "npub")
}

func TestAttestPrintsATagThatVerifiesAndStoresNothing(t *testing.T) {
	env := newBareEnv(t)
	for stdin, conditions := range map[string]string{env.Owner.Nsec() + "\r\n": "", env.Owner.Hex(): "kind=9&created_at<1900000000"} {
		tag, err := nostr.ParseAttestation(env.MustRun(stdin, "attest", env.Agent.Public().Npub(), "--conditions", conditions).Stdout)
		check.NoError(t, err)
		if err := tag.Verify(env.Agent.Public()); err != nil || tag.Owner != env.Owner.Public() || tag.Conditions != conditions {
			t.Errorf("%v: %v", tag, err)
		}
	}
	check.Contains(t, env.WantExit(2, "", "attest").Stderr, "identity")
	for _, out := range []testenv.Result{
		env.WantExit(2, "", "attest", env.Owner.Nsec()),
		env.WantExit(2, "", "attest", env.Agent.Public().Npub(), env.Owner.Nsec()),
		env.WantExit(1, env.Owner.Public().Npub(), "attest", env.Agent.Public().Npub()),
		env.WantExit(1, env.Owner.Nsec(), "attest", env.Owner.Public().Npub()),
		env.WantExit(1, env.Owner.Nsec(), "attest", env.Agent.Public().Npub(), "--conditions", "kind=01"),
	} {
		check.Lacks(t, out.Stdout+out.Stderr, env.Owner.Nsec()[:12], `["auth"`)
	}
	wantEmptyHome(env)
}

func TestHelpIsAsRecorded(t *testing.T) {
	env := newBareEnv(t)
	root := env.MustRun("", "--help").Stdout
	help := "$ --help\n" + root
	for _, command := range regexp.MustCompile(`(?m)^  ([a-z]+)  `).FindAllStringSubmatch(root, -1) {
		help += fmt.Sprintf("\n$ %s --help\n%s", command[1], env.MustRun("", command[1], "--help").Stdout)
	}
	const golden = "testdata/help.txt"
	if *update {
		check.NoError(t, os.WriteFile(golden, []byte(help), 0o644))
	}
	recorded, err := os.ReadFile(golden)
	check.NoError(t, err)
	if help != strings.ReplaceAll(string(recorded), "\r\n", "\n") {
		t.Errorf("the help differs from %s, which -update rewrites:\n%s", golden, help)
	}
	wantEmptyHome(env)
}

func TestAMistypedCommandLineSaysWhatToType(t *testing.T) {
	env := newBareEnv(t)
	check.Contains(t, env.WantExit(2, "", "rely").Stderr, "did you mean `buzz-hermes-acp relay`")
	check.Contains(t, env.WantExit(2, "", "doctor", "--verbose").Stderr, "`buzz-hermes-acp doctor --help`")
	for line, says := range map[string]string{
		"stauts":             `there is no command "stauts"; did you mean ` + "`buzz-hermes-acp status`?",
		"help stauts":        "did you mean `buzz-hermes-acp status`?",
		"start":              "did you mean `buzz-hermes-acp relay`?",
		"chat --modle x hi":  "did you mean --model?",
		"doctor -json":       "did you mean --json?",
		"chat --model":       "flag needs an argument: --model; see",
		"chat ---":           "put -- before text",
		"status --discard x": `the number that ` + "`status` shows",
		"init --wait 10":     "such as 30s or 10m",
	} {
		check.Contains(t, env.WantExit(2, "", strings.Fields(line)...).Stderr, says)
	}
	check.Contains(t, env.WantExit(1, "", "relay").Stderr, "`buzz-hermes-acp init`")
	check.Contains(t, env.MustRun("", "version").Stdout, env.MustRun("", "--version").Stdout, "buzz-hermes-acp ")
}
