package localhermes

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/check"
)

func readHomeFile(env settings.Values, name string) string {
	return string(check.Must(os.ReadFile(filepath.Join(env["HERMES_HOME"], name))))
}

func TestANewProfileGetsOnlyWhatItsModelNeeds(t *testing.T) {
	const dotenv = "API_SERVER_KEY=gateway-key\nOPENROUTER_API_KEY=a\nANTHROPIC_API_KEY=b\nGROQ_API_KEY=c\nMY_KEY=d\nGLM_API_KEY=e\nGITHUB_TOKEN=private\n"
	const rest = "\nmcp_servers: {private: {url: x}}\nfallback_providers: [{api_key: private}]\napprovals: {mode: off}\n"
	for config, want := range map[string]string{
		"model: some/model": "[OPENROUTER_API_KEY]",
		"model:\n  # api_key: private\n  provider: Anthropic":                                             "[ANTHROPIC_API_KEY]",
		"model: {provider: zai}":                                                                          "[GLM_API_KEY]",
		"model: {provider: custom, base_url: 'https://api.groq.invalid/v1'}":                              "[GROQ_API_KEY]",
		"x: &key '${MY_KEY}'\nmodel: {provider: custom, api_key: *key}":                                   "[MY_KEY]",
		"model: {provider: 'custom:lab'}\nproviders: {lab: {key_env: MY_KEY}, b: {api_key: private}}":     "[MY_KEY]",
		"model: {provider: my-lab}\ncustom_providers: [{name: My Lab, key_env: MY_KEY}, {name: private}]": "[MY_KEY]",
		"model: {provider: custom, api_key: '${BUZZ_PRIVATE_KEY}'}":                                       "[]",
	} {
		env := newHome(t, files{"config.yaml": config + rest, ".env": dotenv})
		env["BUZZ_PRIVATE_KEY"] = "private"
		gateway := OwnGateway(env)
		copied, err := gateway.CreateProfile(NewProfile{Name: "guest", Sections: []string{"approvals"}, Config: "timezone: UTC\n"})
		check.NoError(t, err)
		check.Equal(t, config, fmt.Sprint(copied), want)
		check.Lacks(t, readHomeFile(env, "profiles/guest/config.yaml")+readHomeFile(env, "profiles/guest/.env"), "private")
		check.Equal(t, "variables", strings.Count(readHomeFile(env, "profiles/guest/.env"), "\n"), len(copied)+1)

		main, made := gateway.Config(), gateway.Profile("guest")
		check.NoError(t, made.Err)
		for _, path := range []string{"model", "model.provider", "model.api_key", "providers.lab.key_env"} {
			check.Equal(t, path, made.Text(path), main.Text(path))
		}
		check.Equal(t, "the rest", []string{made.APIKey(), string(made.Mode()), made.Text("timezone")}, []string{"gateway-key", "off", "UTC"})
	}
}

func TestAProfileIsNeverOverwritten(t *testing.T) {
	env := newHome(t, files{"profiles/guest/SOUL.md": "mine"})
	_, err := OwnGateway(env).CreateProfile(NewProfile{Name: "guest", Files: files{"SOUL.md": "new"}})
	check.ErrorIs(t, err, fs.ErrExist)
	check.Equal(t, "its file", readHomeFile(env, "profiles/guest/SOUL.md"), "mine")
	for _, name := range []string{"default", "../outside", "Guest", ""} {
		_, err = OwnGateway(env).CreateProfile(NewProfile{Name: name})
		check.Contains(t, fmt.Sprint(err), "not a name that Hermes allows")
	}
	check.Equal(t, "profiles", OwnGateway(env).ProfileNames(), []string{"guest"})
}

func TestMultiplexingIsTurnedOnAndNothingElseChanges(t *testing.T) {
	for before, after := range map[string]string{
		"":                                     "gateway:\n  multiplex_profiles: true\n",
		"# mine\n\nb:   1\n\n\na: 'x' # end":   "# mine\n\nb:   1\n\n\na: 'x' # end\ngateway:\n  multiplex_profiles: true\n",
		"gateway: # g\n    # why\n    a: 1\n":  "gateway: # g\n    multiplex_profiles: true\n    # why\n    a: 1\n",
		"\ufeffgateway:\r\n  a: 1\r\nz: 1\r\n": "\ufeffgateway:\r\n  multiplex_profiles: true\r\n  a: 1\r\nz: 1\r\n",
		"gateway: {}\n":                        "gateway: {multiplex_profiles: true}\n",
		"gateway:\nz: 1\n":                     "gateway:\n  multiplex_profiles: true\nz: 1\n",
		`{"a": 1}`:                             `{gateway: {multiplex_profiles: true}, "a": 1}`,
		"gateway: {é: 1, multiplex_profiles: no}":                                 "gateway: {é: 1, multiplex_profiles: true}",
		"gateway:\n  multiplex_profiles: # x\n":                                   "gateway:\n  multiplex_profiles: true # x\n",
		"'multiplex_profiles': \"off\"  # x\ngateway: {multiplex_profiles: true}": "'multiplex_profiles': true  # x\ngateway: {multiplex_profiles: true}",
	} {
		env := newHome(t, files{"config.yaml": before})
		for _, wantChange := range []bool{true, false} {
			done, err := OwnGateway(env).Multiplex()
			check.NoError(t, err)
			check.Equal(t, "changed", done.Changed, wantChange)
			check.Equal(t, "config.yaml", readHomeFile(env, "config.yaml"), after)
		}
	}
	for _, content := range []files{{"config.yaml": "a: ["}, {"config.yaml": "a: 1\n---\nb: 2\n"}, {"config.yaml": "a: 1", ".env": multiplexVariable + "=0"}} {
		env := newHome(t, content)
		if _, err := OwnGateway(env).Multiplex(); err == nil {
			t.Errorf("%q was taken", content)
		}
		check.Equal(t, "config.yaml", readHomeFile(env, "config.yaml"), content["config.yaml"])
	}
}

func TestMultiplexingKeepsWhatTheGatewayHadFromItsEnvironment(t *testing.T) {
	env := newHome(t, files{"config.yaml": "model: {provider: deepseek}", ".env": "# mine\nAPI_SERVER_PORT=1"})
	maps.Copy(env, settings.Values{"API_SERVER_PORT": "2", "API_SERVER_KEY": "k", "DEEPSEEK_API_KEY": "d", "SLACK_BOT_TOKEN": "s", "BUZZ_PRIVATE_KEY": "p"})
	done, err := OwnGateway(env).Multiplex()
	check.NoError(t, err)
	check.Equal(t, ".env", readHomeFile(env, ".env"), "# mine\nAPI_SERVER_PORT=1\nAPI_SERVER_KEY=k\nDEEPSEEK_API_KEY=d\n")
	check.Equal(t, "what the owner must move", done.Unsaved, []settings.Name{"SLACK_BOT_TOKEN"})
}
