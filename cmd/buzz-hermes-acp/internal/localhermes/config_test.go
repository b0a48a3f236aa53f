package localhermes

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/check"
)

type files map[string]string

// newHome writes files into a new directory, and returns the environment that makes it Hermes's home.
func newHome(t *testing.T, content files) settings.Values {
	dir := t.TempDir()
	for name, text := range content {
		path := filepath.Join(dir, name)
		check.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	}
	return settings.Values{"HERMES_HOME": dir, "HERMES_MANAGED_DIR": filepath.Join(dir, "managed")}
}

func TestTheModeIsReadAsHermesReadsIt(t *testing.T) {
	for text, want := range map[string]Mode{
		"":                                     Unset,
		"approvals:\n":                         Unset,
		"approvals: {timeout: 600}":            Unset,
		"approvals:\n  # mode: manual\n":       Unset,
		"approvals.mode: manual":               Unset,
		"agent:\n  approvals: {mode: manual}":  Unset,
		"approvals: manual":                    Unset,
		"- approvals":                          Unset,
		"approvals: {mode: manual}\nmodel: [":  Unset,
		"approvals: {mode: manual}\n---\na: 1": Unset,
		"approvals: {mode: manual}\na: !env B": Unset,
		"approvals: {mode: manual} # \xe9":     Unset,
		"approvals:\n\tmode: manual":           Unset,
		"approvals: &a {<<: *a}":               Unset,

		"approvals: {mode: manual}\napprovals: {timeout: 5}": Unset,
		"approvals: {timeout: 5}\napprovals: {mode: smart}":  Smart,
		"base: &b {mode: smart}\napprovals: {<<: *b}":        Smart,
		"base: &b {mode: smart}\napprovals: *b":              Smart,

		"\uFEFF---\r\napprovals:\r\n  mode: manual\r\n": Manual,

		"approvals: {mode: ' Smart '}":       Smart,
		"approvals: {mode: off}":             Off,
		"approvals: {mode: 'OFF'}":           Off,
		"approvals: {mode: no}":              Off,
		"approvals: {mode: 'no'}":            Manual,
		"approvals: {mode: on}":              Manual,
		"approvals: {mode: auto}":            Manual,
		"approvals:\n  mode:\n":              Manual,
		"approvals:\n  mode: ${CHOSEN}":      Smart,
		"approvals:\n  mode: ${env:CHOSEN}":  Smart,
		"approvals:\n  mode: ${NOT_DEFINED}": Manual,
	} {
		check.Equal(t, text, OwnConfig(newHome(t, files{"config.yaml": text, ".env": "CHOSEN=smart"})).Mode(), want)
	}
}

func TestTheAdministratorsFileWins(t *testing.T) {
	env := newHome(t, files{"config.yaml": "approvals: {mode: off}", "managed/config.yaml": "approvals: {mode: manual}"})
	check.Equal(t, "mode", OwnConfig(env).Mode(), Manual)
}

func TestTheProfileIsChosenAsHermesChoosesIt(t *testing.T) {
	env := newHome(t, files{
		"config.yaml": "approvals: {mode: manual}", "active_profile": "work\n",
		"profiles/work/config.yaml":  "approvals: {mode: smart}\ngateway: {multiplex_profiles: true}",
		"profiles/guest/config.yaml": "approvals: {mode: off}",
	})
	check.Equal(t, "the active profile", OwnConfig(env).Mode(), Smart)
	check.Equal(t, "a flag", homeFor(env, "", profileFlag([]string{"hermes", "-p", "guest", "gateway"})).config("").Mode(), Off)
	check.Equal(t, "a prefix", homeFor(env, "", "").config("guest").Mode(), Off)
	check.Equal(t, "the default profile's prefix", homeFor(env, "", "").config("default").Mode(), Manual)
	check.Equal(t, "a prefix that the gateway ignores", homeFor(env, "", "default").config("guest").Mode(), Manual)
	env["HERMES_HOME"] = filepath.Join(env["HERMES_HOME"], "profiles", "guest")
	check.Equal(t, "a profile as the home", OwnConfig(env).Mode(), Off)
}

func TestTheEnvFileIsReadPastAStrayLine(t *testing.T) {
	env := newHome(t, files{".env": "stray words\nBASE=se\nexport API_SERVER_KEY=\"${BASE}cret\" # mine\nX='open\nAPI_SERVER_PORT=${PORT:-9000}\nHERMES_YOLO_MODE=On"})
	env["API_SERVER_KEY"] = "stale"
	c := OwnConfig(env)
	check.Equal(t, "key, port and yolo", []any{c.APIKey(), c.APIPort(), c.Yolo()}, []any{"secret", 9000, true})
	c = OwnConfig(newHome(t, files{".env": "K=secret", "config.yaml": "platforms: {api_server: {extra: {key: '${K}', port: 9001}}}"}))
	check.Equal(t, "from config.yaml", []any{c.APIKey(), c.APIPort(), c.Yolo()}, []any{"secret", 9001, false})
}

func TestTheTimeoutFollowsEachVersionsKeyAndDefault(t *testing.T) {
	const s = time.Second
	for text, want := range map[string][]time.Duration{
		"":                                 {300 * s, 60 * s, 300 * s, 60 * s},
		"timeout: 600":                     {300 * s, 600 * s, 600 * s, 300 * s},
		"timeout: 600, gateway_timeout: 9": {9 * s, 600 * s, 600 * s, 9 * s},
		"timeout: 8.9":                     {300 * s, 8 * s, 8 * s, 8 * s},
		"timeout: '010'":                   {300 * s, 10 * s, 10 * s, 10 * s},
		"timeout: 010":                     {300 * s, 8 * s, 8 * s, 8 * s},
		"timeout: 1:30":                    {300 * s, 90 * s, 90 * s, 90 * s},
		"timeout: 10m":                     {300 * s, 60 * s, 300 * s, 60 * s},
		"timeout: -1":                      {300 * s, time.Millisecond, time.Millisecond, time.Millisecond},
	} {
		c := OwnConfig(newHome(t, files{"config.yaml": "approvals: {" + text + "}"}))
		check.Equal(t, text, []time.Duration{c.ApprovalTimeout("0.18.2"), c.ApprovalTimeout("0.19.0"), c.ApprovalTimeout("0.20.1.2"), c.ApprovalTimeout("")}, want)
	}
}
