package settings

import (
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

func core(t *testing.T, env, saved Values) Core {
	t.Helper()
	env[StateDir] = t.TempDir()
	c, err := Source{Env: env, Saved: saved}.Core()
	check.NoError(t, err)
	return c
}

func TestAHermesSettingWinsOverAProvider(t *testing.T) {
	if c := core(t, Values{providerName: "databricks"}, Values{HermesKey: "saved"}); c.Provider != nil || c.HermesKey != "saved" {
		t.Errorf("%+v", c)
	}
	if c := core(t, Values{providerName: " Groq ", "GROQ_API_KEY": "g"}, nil); c.Provider == nil || c.Provider.BaseURL != "https://api.groq.com/openai/v1" {
		t.Errorf("%+v", c)
	}
}

func TestASavedProviderKeyStaysWithItsURL(t *testing.T) {
	saved := Values{providerName: "ollama", providerKey: "saved"}
	if c := core(t, Values{}, saved); c.Provider.Key != "saved" || c.KeyWithheld {
		t.Errorf("at its own URL: %+v", c.Provider)
	}
	if c := core(t, Values{providerURL: "https://other.invalid/v1"}, saved); c.Provider.Key != "" || !c.KeyWithheld {
		t.Errorf("at another: %+v", c.Provider)
	}
}

func TestOnlyTheProvidersKeyInUseIsSaved(t *testing.T) {
	want := Values{providerName: "groq", "GROQ_API_KEY": "in use"}
	env := Values{"OPENAI_API_KEY": "unrelated", "LOG_LEVEL": "debug", "BUZZ_HERMES_DEBUG": "1", "PATH": "/bin"}
	maps.Copy(env, want)
	if got := (Source{Env: env}).ToSave(true); !maps.Equal(got, want) {
		t.Errorf("saved %v", got)
	}
}

func TestDurationsMayBePlainSeconds(t *testing.T) {
	for text, want := range map[string]time.Duration{"": 30 * time.Second, "45": 45 * time.Second, "0.5": time.Second / 2, `"2 M"`: 2 * time.Minute} {
		if got := core(t, Values{"BUZZ_HERMES_KEEPALIVE": text}, nil).Keepalive; got != want {
			t.Errorf("%q gives %s", text, got)
		}
	}
}

func TestAPastedHandleIsOneThatCanBeTyped(t *testing.T) {
	if b, _ := (Source{Env: Values{Handle: "“@Zoë\u00a0Ops”"}}).Buzz(true); b.Handle != "Zoë Ops" {
		t.Errorf("the handle is %q", b.Handle)
	}
}

func TestAnotherProgramsEnvironmentDoesNotStopUs(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", "")
	for _, home := range []string{"", file(t, "not a directory")} {
		t.Setenv("HOME", home)
		source, err := Load([]string{"LOG_LEVEL=trace"}, "", false)
		if err != nil {
			t.Fatal(err)
		}
		if core, err := source.Core(); err != nil || *core.LogLevel != slog.LevelDebug || !filepath.IsAbs(core.StateDir) {
			t.Errorf("with HOME=%q: %+v, %v", home, core, err)
		}
	}
}

func TestAnAgentThatTakesRequestsNeedsAnOwnerOtherThanItself(t *testing.T) {
	key := nostr.GenerateKey()
	for owner, problem := range map[string]string{"": "only the owner may ask", key.Public().Npub(): "is the agent's own key"} {
		source := Source{Env: Values{RelayURL: "wss://relay.invalid", PrivateKey: key.Hex(), Owner: owner}}
		_, err := source.Standalone(false)
		check.NoError(t, err)
		_, err = source.Standalone(true)
		check.Contains(t, fmt.Sprint(err), problem)
	}
}
