//go:build e2e

package files

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

var drawing = regexp.MustCompile(`draw (\S+) and say (.*)`)

// shellModel does everything with Hermes's terminal: it hashes the files that it is given, draws a chart
// by copying a template from its working directory, and makes the copies that it is asked for.
func shellModel(p hermestest.Prompt) hermestest.Reply {
	var commands []string
	answer := "done"
	for _, m := range savedFile.FindAllStringSubmatch(p.Input, -1) {
		commands, answer = append(commands, "sha256sum < '"+m[1]+"'"), strings.Join(p.ToolResults, " ")
	}
	for _, m := range wantedCopy.FindAllStringSubmatch(p.Input, -1) {
		commands = append(commands, fmt.Sprintf("cp '%s' '%s' && chmod a+r '%[2]s'", m[1], m[2]))
	}
	if all := drawing.FindAllStringSubmatch(p.Input, -1); commands == nil && all != nil {
		m := all[len(all)-1]
		commands, answer = []string{"cp template.png " + m[1]}, m[2]
	}
	if p.Round == 0 && commands != nil {
		return hermestest.Shell(strings.Join(commands, "; "))
	}
	return hermestest.Say(answer)
}

func TestRealHermesOpensAnyFileAndSendsOneFromAnywhere(t *testing.T) {
	hermes := testenv.StartRealHermes(t, hermestest.RealOptions{Script: shellModel})
	modes := map[string]func(*team){"relay": func(tm *team) { tm.StartRelayMode() }, "harness": (*team).startUnderHarness}
	for form, share := range forms {
		for mode, start := range modes {
			t.Run(form+" "+mode, func(t *testing.T) {
				tm := newTeam(t, nil)
				tm.UseRealHermes(hermes)
				tm.WriteFile(filepath.Join(hermes.WorkDir(), "template.png"), testenv.PNGWithMetadata())
				share(tm)
				start(tm)

				answer := tm.ask("what is in these?", tm.uploadDocuments()...)
				for _, data := range documents() {
					check.Contains(t, answer.Content, fmt.Sprintf("%x", sha256.Sum256(data)))
				}
				check.Lacks(t, answer.Content, "⚠️")

				for _, reference := range []string{"MEDIA:%s", "![chart](%s)"} {
					chart, rounds := filepath.Join(t.TempDir(), "chart.png"), len(tm.Model.Prompts())
					answer = tm.ask("draw " + chart + " and say Sales are up. " + fmt.Sprintf(reference, chart))
					check.Matches(t, answer.Content, `^Sales are up\.\n\n!\[chart\.png\]\(\S+\)$`)
					check.Equal(t, "files", tm.attachments(answer), map[string]string{"chart.png": string(testenv.PNG(8))})
					check.Equal(t, "rounds of the model, two for the work and two for the copy", len(tm.Model.Prompts())-rounds, 4)
				}
			})
		}
	}
}
