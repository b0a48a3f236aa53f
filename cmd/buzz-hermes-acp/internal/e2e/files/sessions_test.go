package files

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime/check"
)

type object = map[string]any

func TestChatSavesWhatTheAnswerNames(t *testing.T) {
	inBothForms(t, copyingModel, func(tm *team) {
		table := tm.WriteFile("work/table.csv", "a,b\n")
		out := tm.MustRun("", "chat", "say The table.|MEDIA:"+table)
		check.Equal(tm.T, "output", out.Stdout, "The table.\n")
		check.Contains(tm.T, out.Stderr, "Saved in ", "table.csv")
		check.Equal(tm.T, "saved", tm.ReadFile("deliveries/table.csv"), "a,b\n")
		tm.Model.WantRuns(2)

		out = tm.MustRun("", "chat", "say MEDIA:"+table+".gone")
		check.Contains(tm.T, out.Stdout, table+".gone")
		check.Contains(tm.T, out.Stderr, "I could not attach `table.csv.gone`")
	})
}

func TestAnEditorSendsAndGetsAnyFile(t *testing.T) {
	inBothForms(t, copyingModel, func(tm *team) {
		pdf, large, project := documents()["q3 report.pdf"], strings.Repeat("\xff\x00", 3<<20), tm.T.TempDir()
		editor := tm.StartEditor()
		var session struct{ SessionID string }
		check.NoError(tm.T, editor.Call(tm.Context(), "session/new", object{"cwd": project, "mcpServers": []object{}}, &session))
		text := "say Both.|MEDIA:" + tm.WriteFile("work/small.pdf", string(pdf)) + "|MEDIA:" + tm.WriteFile("work/large.bin", large) + "\n"
		check.NoError(tm.T, editor.Call(tm.Context(), "session/prompt", object{"sessionId": session.SessionID, "prompt": []object{
			{"type": "text", "text": text},
			{"type": "resource", "resource": object{"uri": "file:///home/me/q3%20report.pdf", "blob": base64.StdEncoding.EncodeToString(pdf)}},
		}}, nil))

		saved := savedFile.FindStringSubmatch(tm.Model.WantRuns(2)[0].Input)
		check.Equal(tm.T, "what the model got", []string{filepath.Base(saved[1]), saved[2], tm.ReadFile(saved[1])}, []string{"q3 report.pdf", "application/pdf", string(pdf)})
		var got []string
		for _, update := range editor.Updates() {
			switch block := gjson.GetBytes(update.Raw, "content"); block.Get("type").Str {
			case "resource":
				got = append(got, block.Get("resource.uri").Str, block.Get("resource.blob").Str)
			case "resource_link":
				got = append(got, check.Must(url.Parse(block.Get("uri").Str)).Path)
			}
		}
		link := filepath.Join(project, "deliveries", "large.bin")
		check.Equal(tm.T, "what the editor got", got, []string{"delivery:///small.pdf", base64.StdEncoding.EncodeToString(pdf), filepath.ToSlash(link)})
		check.Equal(tm.T, "the large file is whole", tm.ReadFile(link) == large, true)

		check.NoError(tm.T, editor.Call(tm.Context(), "session/load", object{"sessionId": session.SessionID, "cwd": project, "mcpServers": []object{}}, nil))
		check.Equal(tm.T, "the answer, live and replayed", strings.Count(editor.Text(session.SessionID), "Both."), 2)
		check.Lacks(tm.T, editor.Text(session.SessionID), "done")
		check.Lacks(tm.T, fmt.Sprintf("%s", editor.Frames()), "Copy them")
	})
}

func TestALargeFileGoesToTheDirectoryOfAResumedSession(t *testing.T) {
	inBothForms(t, copyingModel, func(tm *team) {
		editor := tm.StartEditor()
		var session struct{ SessionID string }
		check.NoError(tm.T, editor.Call(tm.Context(), "session/new", object{"cwd": tm.T.TempDir()}, &session))
		text := "say MEDIA:" + tm.WriteFile("work/large.bin", strings.Repeat("\xff\x00", 3<<20)) + "\n"
		for _, systemPrompt := range []string{"", "Be brief."} {
			project := tm.T.TempDir()
			check.NoError(tm.T, editor.Call(tm.Context(), "session/resume", object{"sessionId": session.SessionID, "cwd": project, "systemPrompt": systemPrompt}, nil))
			check.Must(editor.Prompt(tm.Context(), session.SessionID, text))
			saved := check.Must(filepath.Glob(filepath.Join(project, "deliveries", "*.bin")))
			check.Equal(tm.T, fmt.Sprintf("files saved with the system prompt %q", systemPrompt), len(saved), 1)
		}
	})
}
