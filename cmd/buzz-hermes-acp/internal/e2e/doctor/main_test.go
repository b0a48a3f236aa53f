// Package doctor makes the mistakes that people make in a set-up, and tests that doctor shows each of them
// once, with the value that it found and a fix that works.
package doctor

import (
	"slices"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type finding struct{ Name, Status, Detail, Fix string }

func findings(env *testenv.Env, args ...string) []finding {
	env.T.Helper()
	out := env.Run("", append([]string{"doctor", "--json"}, args...)...)
	for name, value := range env.Vars {
		if strings.HasSuffix(name, "_KEY") || strings.HasSuffix(name, "_TOKEN") {
			check.Lacks(env.T, out.Stdout+out.Stderr, value)
		}
	}
	return testenv.Decode[struct{ Checks []finding }](env.T, out.Stdout).Checks
}

// patient is a set-up, and the arguments that name its settings.
type patient struct {
	*testenv.Env
	args []string
}

// problems leaves out two warnings that every test has: Hermes runs as its user, and no profile is published.
func (p patient) problems() []finding {
	return slices.DeleteFunc(findings(p.Env, p.args...), func(f finding) bool {
		return f.Status == "ok" || f.Status == "skip" || f.Status == "warn" && (f.Name == "key" || f.Name == "directory")
	})
}

// has wants one problem and no other, such as "fail tools", which says some things. It returns the fix.
func (p patient) has(problem string, says ...string) (fix string) {
	p.T.Helper()
	found := p.problems()
	if len(found) != 1 || found[0].Status+" "+found[0].Name != problem {
		p.T.Fatalf("want only %q, got %+v", problem, found)
	}
	p.T.Logf("%s: %s\n    Fix: %s", problem, found[0].Detail, found[0].Fix)
	check.Contains(p.T, found[0].Detail+"\n"+found[0].Fix, says...)
	return found[0].Fix
}

// isWell wants no problem, and some checks to have run and passed.
func (p patient) isWell(passed ...string) {
	p.T.Helper()
	for _, f := range findings(p.Env, p.args...) {
		if f.Status == "ok" {
			passed = slices.DeleteFunc(passed, func(name string) bool { return name == f.Name })
		}
	}
	if found := p.problems(); len(found)+len(passed) > 0 {
		p.T.Fatalf("not passed: %v; problems: %+v", passed, found)
	}
}

// with sets a variable for as long as during runs.
func (p patient) with(name, value string, during func()) {
	old, wasSet := p.Vars[name]
	p.Vars[name] = value
	during()
	if p.Vars[name] = old; !wasSet {
		delete(p.Vars, name)
	}
}
