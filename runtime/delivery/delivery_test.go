package delivery

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/textutil"
)

const helloWorldRoot = "0x817f9cf412e48771da9077a54e99b92c920c5a08b06477d97fcc2b64ad9eea8f"

func blockOf(files ...File) string {
	var entries []map[string]string
	for _, f := range files {
		entries = append(entries, map[string]string{"name": f.Name, "content": string(f.Content)})
	}
	return openTag + "\n" + string(check.Must(textutil.JSON(map[string]any{"files": entries}))) + "\n" + closeTag
}

func file(name, content string) File { return File{name, []byte(content)} }

func TestExtract(t *testing.T) {
	a, b := file("a.csv", "x,`y\r\n"+closeTag), file("b.md", "```\n`"+blockOf(file("inner", "")))
	rest, files, _ := Extract("See `" + openTag + "` and a ` mark:\n" + blockOf(a) + "\n" + blockOf(b, a) + "\n\nBye.\n")
	if want := "See `" + openTag + "` and a ` mark:\n\nBye."; rest != want {
		t.Errorf("got %q, want %q", rest, want)
	}
	if want := []File{a, b, {"a-2.csv", a.Content}}; !reflect.DeepEqual(files, want) {
		t.Errorf("got %q, want %q", files, want)
	}
}

func TestUnusableBlockStaysInTheAnswer(t *testing.T) {
	good := blockOf(file("a", "b"))
	wrap := func(body string) string { return openTag + body + closeTag }
	for name, answer := range map[string]string{
		"none":         " plain \n",
		"fenced":       "```xml\n" + good + "\n```",
		"inline":       "like `" + strings.ReplaceAll(good, "\n", "") + "`",
		"indented":     "like\n\n    " + strings.ReplaceAll(good, "\n", "\n    "),
		"unclosed":     strings.TrimSuffix(good, closeTag),
		"bad JSON":     wrap(`{"files":[{"name":"a","content":"b"}`),
		"trailing":     wrap(`{"files":[{"name":"a","content":"b"}]} more`),
		"empty":        wrap(`{"files":[]}`),
		"null entry":   wrap(`{"files":[{"name":"a","content":"b"},null]}`),
		"not text":     wrap(`{"files":[{"name":"a","content":{"b":1}}]}`),
		"repeated key": wrap(`{"files":[{"name":"a","content":"b","name":"c","content":"d"}]}`),
		"too many":     blockOf(make([]File, maxFiles+1)...),
	} {
		if rest, files, _ := Extract(answer); rest != answer || files != nil {
			t.Errorf("%s: got %q and %d files", name, rest, len(files))
		}
	}
}

func TestSizeLimitIsExact(t *testing.T) {
	room := maxBlock - len(blockOf(file("a", ""))) + len(openTag+closeTag)
	for extra, want := range []int{1, 0} {
		if _, files, _ := Extract(blockOf(file("a", strings.Repeat("x", room+extra)))); len(files) != want {
			t.Errorf("%d bytes over the limit: got %d files", extra, len(files))
		}
	}
}

func TestNames(t *testing.T) {
	taken := uniqueNames{}
	for _, c := range [][2]string{
		{"../../etc/passwd", "passwd"}, {`C:\dir\Report.md`, "Report.md"}, {"report.MD", "report-2.MD"},
		{"", "file"}, {"..", "file-2"}, {".env", "_.env"}, {"nul.tar.gz", "_nul.tar.gz"}, {"COM¹", "_COM¹"},
		{"a:b?\n\u202e.txt. ", "a_b___.txt"}, {"résumé 1.txt", "résumé 1.txt"},
		{strings.Repeat("é", 200) + ".csv", strings.Repeat("é", 90) + "_.csv"},
	} {
		if got := taken.claim(c[0]); got != c[1] {
			t.Errorf("claim(%q) = %q, want %q", c[0], got, c[1])
		}
	}
}

func TestNoContentIsLost(t *testing.T) {
	entry := rapid.Custom(func(t *rapid.T) File {
		return file(rapid.StringMatching(`(a|A|con|-2|[./\\ :]){0,4}`).Draw(t, "name"),
			rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{openTag, closeTag, "\n```\n"})).Draw(t, "content"))
	})
	rapid.Check(t, func(t *rapid.T) {
		in := rapid.SliceOfN(entry, 1, 8).Draw(t, "files")
		rest, out, _ := Extract(blockOf(in...))
		if rest != "" || !slices.EqualFunc(in, out, func(a, b File) bool { return string(a.Content) == string(b.Content) }) {
			t.Fatalf("got %q and %q", rest, out)
		}
		checkNames(t, out)
	})
}

func checkNames(t interface{ Fatalf(string, ...any) }, files []File) {
	seen := map[string]bool{}
	for _, f := range files {
		name := strings.ToLower(f.Name)
		if seen[name] || name == "" || len(f.Name) > 255 || strings.ContainsAny(name, "/\\:\x00") || strings.Trim(name, ". ") != name || isDevice(name) {
			t.Fatalf("unsafe or repeated name %q", f.Name)
		}
		seen[name] = true
	}
}

func TestSaveNeverOverwrites(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "job")
	check.Must(Save(dir, []File{file("a.txt", "old")}))
	got := check.Must(Save(dir, []File{file("a.txt", "new"), file("../a.txt", "newer"), file("TASK.md", "")}, JobFiles()...))
	if want := []string{"a-2.txt", "a-3.txt", "TASK-2.md"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	for name, want := range map[string]string{"a.txt": "old", "a-2.txt": "new", "a-3.txt": "newer"} {
		if got := string(check.Must(os.ReadFile(filepath.Join(dir, name)))); got != want {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
}

func TestNothingIsWrittenThroughALink(t *testing.T) {
	dir, outside := t.TempDir(), filepath.Join(t.TempDir(), "target")
	for _, name := range []string{"a.txt", ManifestName} {
		if err := os.Symlink(outside, filepath.Join(dir, name)); err != nil {
			t.Skip(err)
		}
	}
	check.Must(Save(dir, []File{file("a.txt", "x")}))
	m := check.Must(WriteManifest(dir, "7", time.Now()))
	if _, err := os.Stat(outside); err == nil || len(m.Files) != 1 || m.Files[0].Name != "a-2.txt" {
		t.Errorf("a link was followed: %+v", m.Files)
	}
}

func TestALinkToAFileCountsAsThatFile(t *testing.T) {
	dir, elsewhere := t.TempDir(), t.TempDir()
	check.Must(Save(dir, []File{file("a.txt", "hello")}))
	check.Must(Save(elsewhere, []File{file("b.txt", "world")}))
	for name, target := range map[string]string{"link.txt": filepath.Join(elsewhere, "b.txt"), "folder": elsewhere} {
		if err := os.Symlink(target, filepath.Join(dir, name)); err != nil {
			t.Skip(err)
		}
	}
	check.Equal(t, "root", check.Must(WriteManifest(dir, "7", time.Now())).RootHash, helloWorldRoot)
}

func TestRootHash(t *testing.T) {
	root := func(contents ...string) string {
		dir := t.TempDir()
		for _, content := range contents {
			check.Must(Save(dir, []File{file("part.md", content)}))
		}
		return check.Must(WriteManifest(dir, "a", time.Now())).RootHash
	}
	for _, c := range [][2]string{
		{root(), "0xc5d2460186f7233c927e7db2dcc703c0e500b653ca82273b7bfad8045d85a470"},
		{root("hello"), "0x5d301403171467692c18ed2549c8e41e0c3f7451d43554323cf5cd1bed64b2bb"},
		{root("hello", "world"), helloWorldRoot},
		{root("world", "hello"), helloWorldRoot},
	} {
		if c[0] != c[1] {
			t.Errorf("got %s, want %s", c[0], c[1])
		}
	}
}

func TestManifestCoversOnlyTheDelivery(t *testing.T) {
	dir, now := t.TempDir(), time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	check.Must(Save(dir, []File{file("B.md", "world"), file("a.md", "hello"), file("task.md", "t"), file("job.log", "l")}))
	check.Must(Save(filepath.Join(dir, "sub"), []File{file("c", "c")}))
	check.Must(WriteManifest(dir, "7", now))
	m := check.Must(WriteManifest(dir, "7", now))
	want := `{"agreement_id":"7","files":[` +
		`{"name":"a.md","size":5,"hash":"0x1c8aff950685c2ed4bc3174f3472287b56d9517b9c948127319a09a7a36deac8"},` +
		`{"name":"B.md","size":5,"hash":"0x8452c9b9140222b08593a26daa782707297be9f7b3e8281d7b4974769f19afd0"}],` +
		`"root_hash":"` + helloWorldRoot + `","total_size":10,"created_at":"2026-01-02T03:04:05Z","updated_at":"2026-01-02T03:04:05Z"}`
	got := strings.Join(strings.Fields(string(check.Must(os.ReadFile(filepath.Join(dir, ManifestName))))), "")
	if got != want || m.RootHash != helloWorldRoot {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzExtract(f *testing.F) {
	f.Add("a\n"+blockOf(file("../x.md", "y"), file("X.md", ""))+"\n```\n"+blockOf(file("", "z")), "con .txt")
	f.Fuzz(func(t *testing.T, answer, name string) {
		rest, files, notes := Extract(answer)
		if files == nil && notes == nil && rest != answer {
			t.Fatalf("the answer changed to %q", rest)
		}
		checkNames(t, files)
		taken := uniqueNames{}
		checkNames(t, []File{{Name: taken.claim(name)}, {Name: taken.claim(name)}})
	})
}

func BenchmarkHostile(b *testing.B) {
	for _, unit := range []string{openTag, openTag + `{"`, openTag + `{"a":["`, `","` + openTag + `{`, blockOf(file("a", ""))} {
		answer := strings.Repeat(unit, 4<<20/len(unit))
		b.Run(unit, func(b *testing.B) {
			for b.Loop() {
				Extract(answer)
			}
		})
	}
}
