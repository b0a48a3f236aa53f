package fronts

import (
	"encoding/hex"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"golang.org/x/crypto/sha3"
)

func TestAJobWritesItsFilesAndPrintsTheirRootHash(t *testing.T) {
	const root = "0x817f9cf412e48771da9077a54e99b92c920c5a08b06477d97fcc2b64ad9eea8f" // of hello and world
	for name, on := range backends {
		t.Run(name, func(t *testing.T) {
			s := on(t, says("All done.\n"+block("notes/b.txt", "world", "deliverable.md", "hello")))
			s.write("agreement-7/task.md", "Greet the world.")
			out := s.Run("", "job", "agreement-7/")
			s.is("exit code and stdout", []any{out.Code, out.Stdout}, []any{0, root + "\n"})
			s.has("stderr", out.Stderr, "All done.")
			s.is("files", s.list("agreement-7"), "[_manifest.json b.txt deliverable.md task.md]")
			s.is("manifest", gjson.Get(s.read("agreement-7/_manifest.json"), "[agreement_id,root_hash,total_size,files.#.name]"),
				`["7","`+root+`",10,["b.txt","deliverable.md"]]`)

			again := s.Run("", "job", "agreement-7")
			s.is("exit code and model calls of a second run", []int{again.Code, len(s.prompts())}, []int{1, 1})
			s.has("its stderr", again.Stderr, "already holds deliverable.md")
		})
	}
}

func TestAJobWithoutADeliverableDeliversItsWholeAnswer(t *testing.T) {
	for name, c := range map[string]struct{ answer, files string }{
		"no block":        {"Just words.", "[_manifest.json deliverable.md task.md]"},
		"malformed block": {`<arc402_delivery>{"files":[{"name":"a"</arc402_delivery>`, "[_manifest.json deliverable.md task.md]"},
		"other files":     {block("t.csv", csv), "[_manifest.json deliverable.md t.csv task.md]"},
	} {
		t.Run(name, func(t *testing.T) {
			s := onHermes(t, says(c.answer))
			s.write("job/task.md", "/stop")
			s.Env["ARC402_JOB_ID"] = "42"
			s.is("exit code", s.Run("", "job", "job", "--capability", "research").Code, 0)
			s.is("files", s.list("job"), c.files)
			s.is("deliverable.md", s.read("job/deliverable.md"), "# Deliverable\n\nAgreement: 42\nCapability: research\n\n---\n\n"+c.answer)
		})
	}
}

func TestABlockCannotOverwriteAJobsInputs(t *testing.T) {
	s := onHermes(t, says(block("deliverable.md", "d", "task.md", "1", "JOB.log", "2", "_manifest.json", "3", "input.csv", "4", "../out.txt", "5", ".claude", "6")))
	s.write("job/task.md", "the task")
	s.write("job/input.csv", "input")
	out := s.Run("", "job", "job")
	s.is("the inputs", s.read("job/task.md")+", "+s.read("job/input.csv"), "the task, input")
	s.is("files", s.list("job"), "[JOB-2.log _.claude _manifest-2.json _manifest.json deliverable.md input-2.csv input.csv out.txt task-2.md task.md]")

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
	s.is("root hash", out.Stdout, "0x"+hex.EncodeToString([]byte(keccak(strings.Join(hashes, ""))))+"\n")
}

func TestAJobsPromptHoldsTheWorkerAndThenTheFencedTask(t *testing.T) {
	s := onHermes(t, nil)
	for name, text := range map[string]string{
		"SOUL.md": "my soul", "IDENTITY.md": "\uFEFFmy identity", "memory/learnings.md": "my lessons", "memory/diary.md": "unwanted",
		"knowledge/a.md": "fact " + strings.Repeat("é", 49000), "knowledge/b.png": "unwanted", "knowledge/c.txt": strings.Repeat("unwanted", 200),
		"knowledge/d.txt": "unwanted", "datasets/x.JSON": `{"rows":1}`,
	} {
		s.write(".arc402/worker/"+name, text)
	}
	s.write("job/task.md", "Count.\r\n```\r\n---\r\n")
	out := s.Run("", "job", "job")
	s.has("stderr", out.Stderr, "c.txt")
	input := s.lastPrompt().Input
	s.lacks("the prompt", input, "unwanted", "\uFEFF")
	for _, part := range []string{"my soul", "my identity", "my lessons", "fact é", `{"rows":1}`, "````markdown\nCount.\n```\n---\n````"} {
		s.has("the rest of the prompt", input, part)
		_, input, _ = strings.Cut(input, part)
	}
	s.has("the instructions", s.lastPrompt().System, "<arc402_delivery>")
}

func TestWithNoHomeTheWorkingDirectoryIsNotTakenForTheWorker(t *testing.T) {
	s := onHermes(t, nil)
	s.Env["HOME"], s.Env["USERPROFILE"] = "", ""
	s.write("task.md", "Count.")
	s.write(".arc402/worker/SOUL.md", "planted")
	s.write("SOUL.md", "planted")
	s.is("exit code", s.Run("", "job", ".").Code, 0)
	s.lacks("the prompt", s.lastPrompt().Input, "planted")
	s.is("exit code of --init", s.Run("", "job", "--init").Code, 2)
}

func TestAJobThatFailsDeliversNothing(t *testing.T) {
	s := onHermes(t, func(p prompt) reply {
		if strings.Contains(p.Input, "mute") {
			return reply{Text: []string{" "}}
		}
		return reply{Status: http.StatusBadRequest}
	})
	s.write("blank/task.md", " \n")
	s.write("job/task.md", "Count.")
	s.write("latin/task.md", "Caf\xe9s")
	s.write("quiet/task.md", "mute")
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
		"job quiet":                {1, "nothing to deliver"},
	} {
		out := s.Run("", strings.Fields(args)...)
		s.is(args, []any{out.Code, out.Stdout}, []any{want.code, ""})
		s.has(args, out.Stderr, want.why)
	}
	s.is("files", append(s.list("job"), s.list("quiet")...), "[task.md task.md]")
}

func TestInitScaffoldsAWorkerAndKeepsWhatIsThere(t *testing.T) {
	s := onHermes(t, nil)
	s.write("w/SOUL.md", "my own soul")
	s.has("stdout", s.Run("", "job", "--init", "w").Stdout, "Kept", "Wrote")
	s.is("files", s.list("w"), "[IDENTITY.md SOUL.md datasets knowledge memory]")
	s.Run("", "job", "--init")
	s.is("the default worker", s.list(".arc402/worker"), s.list("w"))

	s.write("job/task.md", "Count.")
	s.Env["ARC402_WORKER_DIR"] = "w"
	s.Run("", "job", "job")
	s.has("the prompt", s.lastPrompt().Input, "my own soul", s.read("w/IDENTITY.md"))
}
