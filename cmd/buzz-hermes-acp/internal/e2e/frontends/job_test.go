package frontends

import (
	"encoding/hex"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"golang.org/x/crypto/sha3"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
)

func TestAJobWritesItsFilesAndPrintsTheirRootHash(t *testing.T) {
	const root = "0x817f9cf412e48771da9077a54e99b92c920c5a08b06477d97fcc2b64ad9eea8f" // of hello and world
	for name, on := range backends {
		t.Run(name, func(t *testing.T) {
			env := on(t, testenv.Says("All done.\n"+deliveryBlock("notes/b.txt", "world", "deliverable.md", "hello")))
			env.WriteFile("agreement-7/task.md", "Greet the world.")
			out := env.Run("", "job", "agreement-7/")
			check.Equal(t, "exit code and stdout", []any{out.Code, out.Stdout}, []any{0, root + "\n"})
			check.Contains(t, out.Stderr, "All done.")
			check.Equal(t, "files", env.ListDir("agreement-7"), []string{"_manifest.json", "b.txt", "deliverable.md", "task.md"})
			check.Equal(t, "manifest", gjson.Get(env.ReadFile("agreement-7/_manifest.json"), "[agreement_id,root_hash,total_size,files.#.name]").String(),
				`["7","`+root+`",10,["b.txt","deliverable.md"]]`)

			again := env.Run("", "job", "agreement-7")
			check.Equal(t, "exit code and model calls of a second run", []int{again.Code, len(env.Model.Prompts())}, []int{1, 1})
			check.Contains(t, again.Stderr, "already holds deliverable.md")
		})
	}
}

func TestAJobWithoutADeliverableDeliversItsWholeAnswer(t *testing.T) {
	for name, c := range map[string]struct{ answer, files string }{
		"no block":        {"Just words.", "_manifest.json deliverable.md task.md"},
		"malformed block": {`<arc402_delivery>{"files":[{"name":"a"</arc402_delivery>`, "_manifest.json deliverable.md task.md"},
		"other files":     {deliveryBlock("t.csv", csv), "_manifest.json deliverable.md t.csv task.md"},
	} {
		t.Run(name, func(t *testing.T) {
			env := onHermes(t, testenv.Says(c.answer))
			env.WriteFile("job/task.md", "/stop")
			env.Vars["ARC402_JOB_ID"] = "42"
			check.Equal(t, "exit code", env.Run("", "job", "job", "--capability", "research").Code, 0)
			check.Equal(t, "files", env.ListDir("job"), strings.Fields(c.files))
			check.Equal(t, "deliverable.md", env.ReadFile("job/deliverable.md"), "# Deliverable\n\nAgreement: 42\nCapability: research\n\n---\n\n"+c.answer)
		})
	}
}

func TestABlockCannotOverwriteAJobsInputs(t *testing.T) {
	env := onHermes(t, testenv.Says(deliveryBlock("deliverable.md", "d", "task.md", "1", "JOB.log", "2", "_manifest.json", "3", "input.csv", "4", "../out.txt", "5", ".claude", "6")))
	env.WriteFile("job/task.md", "the task")
	env.WriteFile("job/input.csv", "input")
	out := env.Run("", "job", "job")
	check.Equal(t, "the inputs", env.ReadFile("job/task.md")+", "+env.ReadFile("job/input.csv"), "the task, input")
	check.Equal(t, "files", env.ListDir("job"), []string{"JOB-2.log", "_.claude", "_manifest-2.json", "_manifest.json", "deliverable.md", "input-2.csv", "input.csv", "out.txt", "task-2.md", "task.md"})

	keccak := func(data string) string {
		h := sha3.NewLegacyKeccak256()
		h.Write([]byte(data))
		return string(h.Sum(nil))
	}
	var hashes []string
	for content := range strings.FieldsSeq("d 1 2 3 4 5 6 input") {
		hashes = append(hashes, keccak(content))
	}
	slices.Sort(hashes)
	check.Equal(t, "root hash", out.Stdout, "0x"+hex.EncodeToString([]byte(keccak(strings.Join(hashes, ""))))+"\n")
}

func TestAJobsPromptHoldsTheWorkerAndThenTheFencedTask(t *testing.T) {
	env := onHermes(t, nil)
	for name, text := range map[string]string{
		"SOUL.md": "my soul", "IDENTITY.md": "\uFEFFmy identity", "memory/learnings.md": "my lessons", "memory/diary.md": "unwanted",
		"knowledge/a.md": "fact " + strings.Repeat("é", 49000), "knowledge/b.png": "unwanted", "knowledge/c.txt": strings.Repeat("unwanted", 200),
		"knowledge/d.txt": "unwanted", "datasets/x.JSON": `{"rows":1}`,
	} {
		env.WriteFile(".arc402/worker/"+name, text)
	}
	env.WriteFile("job/task.md", "Count.\r\n```\r\n---\r\n")
	out := env.Run("", "job", "job")
	check.Contains(t, out.Stderr, "c.txt")
	input := env.Model.LastPrompt().Input
	check.Lacks(t, input, "unwanted", "\uFEFF")
	for _, part := range []string{"my soul", "my identity", "my lessons", "fact é", `{"rows":1}`, "````markdown\nCount.\n```\n---\n````"} {
		check.Contains(t, input, part)
		_, input, _ = strings.Cut(input, part)
	}
	check.Contains(t, env.Model.LastPrompt().System, "<arc402_delivery>")
}

func TestWithNoHomeTheWorkingDirectoryIsNotTakenForTheWorker(t *testing.T) {
	env := onHermes(t, nil)
	env.Vars["HOME"], env.Vars["USERPROFILE"] = "", ""
	env.WriteFile("task.md", "Count.")
	env.WriteFile(".arc402/worker/SOUL.md", "planted")
	env.WriteFile("SOUL.md", "planted")
	check.Equal(t, "exit code", env.Run("", "job", ".").Code, 0)
	check.Lacks(t, env.Model.LastPrompt().Input, "planted")
	check.Equal(t, "exit code of --init", env.Run("", "job", "--init").Code, 2)
}

func TestAJobThatFailsDeliversNothing(t *testing.T) {
	env := onHermes(t, func(p prompt) reply {
		if strings.Contains(p.Input, "mute") {
			return reply{Text: []string{" "}}
		}
		return reply{Status: http.StatusBadRequest}
	})
	env.WriteFile("blank/task.md", " \n")
	env.WriteFile("job/task.md", "Count.")
	env.WriteFile("latin/task.md", "Caf\xe9s")
	env.WriteFile("quiet/task.md", "mute")
	for args, want := range map[string]struct {
		code int
		why  string
	}{
		"job":                      {2, "name the job's directory"},
		"job nowhere":              {1, "task.md"},
		"job latin":                {1, "not UTF-8"},
		"job blank":                {1, "is empty"},
		"job job --worker nowhere": {1, "the worker directory"},
		"job job":                  {1, "scripted provider failure"},
		"job quiet":                {1, "without an answer"},
	} {
		out := env.Run("", strings.Fields(args)...)
		check.Equal(t, args, []any{out.Code, out.Stdout}, []any{want.code, ""})
		check.Contains(t, out.Stderr, want.why)
	}
	check.Equal(t, "files", append(env.ListDir("job"), env.ListDir("quiet")...), []string{"task.md", "task.md"})
}

func TestInitScaffoldsAWorkerAndKeepsWhatIsThere(t *testing.T) {
	env := onHermes(t, nil)
	env.WriteFile("w/SOUL.md", "my own soul")
	check.Contains(t, env.Run("", "job", "--init", "w").Stdout, "Kept", "Wrote")
	check.Equal(t, "files", env.ListDir("w"), []string{"IDENTITY.md", "SOUL.md", "datasets", "knowledge", "memory"})
	env.Run("", "job", "--init")
	check.Equal(t, "the default worker", env.ListDir(".arc402/worker"), env.ListDir("w"))

	env.WriteFile("job/task.md", "Count.")
	env.Vars["ARC402_WORKER_DIR"] = "w"
	env.Run("", "job", "job")
	check.Contains(t, env.Model.LastPrompt().Input, "my own soul", env.ReadFile("w/IDENTITY.md"))
}
