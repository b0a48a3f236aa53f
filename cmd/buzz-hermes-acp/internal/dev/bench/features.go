package main

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// features runs each feature through each front end that has it.
func features(b *testenv.Program) {
	all, withProject := []frontEnd{relayMode, harness, localEditor, remoteEditor, chat}, []frontEnd{localEditor, chat}
	for _, feature := range []struct {
		name      string
		size      int
		unit      string
		frontEnds []frontEnd
		run       func(*testenv.Program, frontEnd, int) cost
	}{
		{"A long answer", 200, "KB", all, longAnswer},
		{"Approvals", 1, "commands", all, approvals},
		{"Progress of a turn of 4 s", 50, "steps", []frontEnd{relayMode, harness, chat}, progress},
		{"Reminders", 10, "results", all, reminders},
		{"Files in", 2, "files of 200 KB", all, filesIn},
		{"Files out", 2, "files of 200 KB", all, filesOut},
		{"A project: reads, searches and edits", 3, "calls", withProject, projectCalls},
		{"A project: a file rewritten", 1000, "lines", withProject, projectRewrite},
	} {
		for _, f := range feature.frontEnds {
			run := func(b *testenv.Program, size int) cost { return feature.run(b, f, size) }
			job{feature.name + ", in " + f.name, feature.size, feature.unit, run}.printGrowth(b)
		}
	}
}

// inSteps is a model that takes some steps, and then ends the turn.
func inSteps(count int, step hermestest.Script) hermestest.Script {
	return func(p hermestest.Prompt) hermestest.Reply {
		if p.Round < count {
			return step(p)
		}
		return hermestest.Say(lastWord)
	}
}

func longAnswer(b *testenv.Program, f frontEnd, kb int) cost {
	c, shown := f.ask(saying(b, prose(kb)+lastWord), request{text: "Report."})
	check.Equal(b, "paragraphs", strings.Count(shown, "nothing else changed"), strings.Count(prose(kb), "\n\n"))
	return c
}

func approvals(b *testenv.Program, f frontEnd, commands int) cost {
	env := scripted(b, inSteps(commands, func(p hermestest.Prompt) hermestest.Reply {
		return hermestest.Shell(fmt.Sprint("rm -rf ./build/cache-", p.Round)) // the fake runs nothing
	}))
	c, _ := f.ask(env, request{text: "Tidy up.", approvals: commands})
	check.Equal(b, "approved commands", len(env.Hermes.Executed()), commands)
	return c
}

// progress spreads its steps over a time that is long enough for a status message.
func progress(b *testenv.Program, f frontEnd, steps int) cost {
	const length = 4 * time.Second
	env := scripted(b, inSteps(steps, func(p hermestest.Prompt) hermestest.Reply {
		time.Sleep(length / time.Duration(steps))
		reply := hermestest.Shell(fmt.Sprint("echo host-", p.Round))
		reply.Text = []string{"Now ", fmt.Sprintf("**host %d**", p.Round), " is checked.\n"}
		return reply
	}))
	c, _ := f.ask(env, request{text: "Check the hosts."})
	check.Equal(b, "steps", len(env.Hermes.Executed()), steps)
	return c
}

// reminders has all jobs fire while no process runs, and measures the next request with their results.
func reminders(b *testenv.Program, f frontEnd, jobs int) cost {
	env := scripted(b, scheduleJobs)
	f.ask(env, request{text: strings.Repeat("§", jobs)})
	for _, id := range env.Hermes.Jobs.IDs() {
		env.Hermes.Jobs.Fire(id)
	}
	c, shown := f.ask(env, request{text: "Any news?", reports: jobs})
	check.Equal(b, "results", strings.Count(shown, jobResult), jobs)
	return c
}

// writeDocuments makes PDF files whose bytes are as good as random, as compressed ones are.
func writeDocuments(env *testenv.Env, dir string, count int) (paths []string) {
	random, data := rand.NewChaCha8([32]byte{}), make([]byte, 200_000)
	for i := range count {
		check.Must(random.Read(data))
		paths = append(paths, env.WriteFile(filepath.Join(dir, fmt.Sprintf("report-%d.pdf", i)), "%PDF-1.7\n"+string(data)))
	}
	return paths
}

func filesIn(b *testenv.Program, f frontEnd, count int) cost {
	env := scripted(b, func(p hermestest.Prompt) hermestest.Reply {
		return hermestest.Say(fmt.Sprintf("Got %d files. %s", strings.Count(p.Input, "is saved at"), lastWord))
	})
	env.Vars["BUZZ_HERMES_FILES_DIR"] = b.TempDir()
	c, shown := f.ask(env, request{text: "Read these.", files: writeDocuments(env, "inbox", count)})
	check.Contains(b, shown, fmt.Sprintf("Got %d files.", count))
	return c
}

func filesOut(b *testenv.Program, f frontEnd, count int) cost {
	var paths []string
	env := scripted(b, func(hermestest.Prompt) hermestest.Reply {
		return hermestest.Say("MEDIA:" + strings.Join(paths, "\nMEDIA:") + "\n" + lastWord)
	})
	env.Vars["BUZZ_HERMES_FILES_DIR"] = b.TempDir()
	paths = writeDocuments(env, env.Vars["BUZZ_HERMES_FILES_DIR"], count)
	c, shown := f.ask(env, request{text: "Send the reports."})
	check.Contains(b, shown, filepath.Base(paths[count-1]))
	check.Lacks(b, shown, "could not attach")
	return c
}

// sourceCode returns lines of a program. Another version differs in about a third of them.
func sourceCode(lines int, version uint64) string {
	random := rand.New(rand.NewPCG(version, 0))
	var code strings.Builder
	for i := range lines {
		switch {
		case i%4 == 3:
			code.WriteString("}\n")
		case random.IntN(4) == 0:
			fmt.Fprintf(&code, "\tlog(%d)\n", random.IntN(1000))
		default:
			fmt.Fprintf(&code, "\tvalue%d := compute(%d)\n", i, i*i%977)
		}
	}
	return code.String()
}

func projectCalls(b *testenv.Program, f frontEnd, calls int) cost {
	env := withLink(b, inSteps(calls, func(p hermestest.Prompt) hermestest.Reply {
		switch edits := p.Round / 3; p.Round % 3 {
		case 0:
			return projectCall(p, "project_search", map[string]any{"query": `release \d+`})
		case 1:
			return projectCall(p, "project_read", map[string]any{"path": "main.go"})
		default:
			return projectCall(p, "project_edit", map[string]any{"path": "main.go", "old_text": fmt.Sprint("release ", edits), "new_text": fmt.Sprint("release ", edits+1)})
		}
	}))
	file := env.WriteFile("project/main.go", "// release 0\n"+sourceCode(300, 1))
	c, _ := f.ask(env, request{text: "Release it.", project: filepath.Dir(file), approvals: calls / 3})
	check.Contains(b, env.ReadFile(file), fmt.Sprintf("release %d\n", calls/3))
	return c
}

func projectRewrite(b *testenv.Program, f frontEnd, lines int) cost {
	rewritten := sourceCode(lines, 2)
	env := withLink(b, inSteps(1, func(p hermestest.Prompt) hermestest.Reply {
		return projectCall(p, "project_write", map[string]any{"path": "main.go", "content": rewritten})
	}))
	file := env.WriteFile("project/main.go", sourceCode(lines, 1))
	c, _ := f.ask(env, request{text: "Rewrite it.", project: filepath.Dir(file), approvals: 1})
	check.Equal(b, "the file is rewritten", env.ReadFile(file) == rewritten, true)
	return c
}
