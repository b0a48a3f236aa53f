package faults

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

var (
	savedFile  = regexp.MustCompile("is saved at `([^`]+)`")
	wantedCopy = regexp.MustCompile("(?m)^- `([^`]+)` to `([^`]+)`")
)

// files are the attachments of mentions and answers.
type files struct {
	env                 *testenv.Env
	exchange, elsewhere string

	mu     sync.Mutex
	opened map[string]bool // by name, the attachments that the model has found whole
}

func newFiles(env *testenv.Env) *files {
	f := &files{env: env, exchange: env.T.TempDir(), elsewhere: env.T.TempDir(), opened: map[string]bool{}}
	env.Vars["BUZZ_HERMES_FILES_DIR"] = f.exchange
	return f
}

// contentOf returns some 100 KB that only the file of that name has.
func contentOf(name string) string {
	return "%PDF-1.7\n%\xe2\xe3\xcf\xd3\n" + strings.Repeat(name+"\n", 100_000/len(name))
}

// upload returns the tag of a new attachment.
func (f *files) upload(n int) nostr.Tag {
	name := fmt.Sprintf("in-%d.pdf", n)
	blob := f.env.Relay.PutBlob([]byte(contentOf(name)))
	blob.Name = name
	return blob.Tag()
}

var attachedName = regexp.MustCompile(`in-\d+\.pdf`)

// nameOf returns the name of the file that a mention has, or that its answer should have.
func nameOf(m mention) string {
	if m.task == readTask {
		return attachedName.FindString(fmt.Sprint(m.Tags))
	}
	return fmt.Sprintf("out-%.16s.pdf", m.ID)
}

// read opens a mention's attachment at the path that the model's input gives.
func (f *files) read(m mention, input string) {
	name := nameOf(m)
	for _, match := range savedFile.FindAllStringSubmatch(input, -1) {
		if filepath.Base(match[1]) != name {
			continue
		}
		if data, err := os.ReadFile(match[1]); string(data) != contentOf(name) {
			f.env.T.Errorf("the model found %d bytes of %s: %v", len(data), name, err)
		}
		f.mu.Lock()
		f.opened[name] = true
		f.mu.Unlock()
	}
}

// write makes the file for a mention's answer, and returns its path.
func (f *files) write(m mention) string {
	path := filepath.Join(f.exchange, nameOf(m))
	if m.task == copyTask {
		path = filepath.Join(f.elsewhere, nameOf(m))
	}
	f.save(path, nameOf(m))
	return path
}

// makeCopies does what a request for copies asks, and reports whether the input is one.
func (f *files) makeCopies(input string) bool {
	copies := wantedCopy.FindAllStringSubmatch(input, -1)
	for _, paths := range copies {
		f.save(paths[2], filepath.Base(paths[1]))
	}
	return copies != nil
}

func (f *files) save(path, name string) {
	if err := os.WriteFile(path, []byte(contentOf(name)), 0o600); err != nil {
		f.env.T.Errorf("the model cannot save a file: %v", err)
	}
}

// check asserts that each file of an answered mention arrived once and whole, or that the answer says why not.
func (f *files) check(answered []answer) {
	t, copies := f.env.T, f.countCopies()
	f.mu.Lock()
	defer f.mu.Unlock()
	var in, out, noted int
	for _, a := range answered {
		name := nameOf(a.to)
		switch {
		case a.to.task != readTask && a.to.task != sendTask && a.to.task != copyTask:
		case a.to.task == readTask && f.opened[name] && copies[name] == 1:
			in++
		case a.to.task != readTask && f.env.Posts.Attachments(a.Event)[name] == contentOf(name) && copies[name] == 1:
			out++
		case regexp.MustCompile("could not (read|attach) `" + name).MatchString(a.Content):
			noted++
			t.Logf("%.8s was told: %s", a.to.ID, a.Content[strings.Index(a.Content, "⚠️"):])
		default:
			t.Errorf("%s arrived %d times, or not whole, and its answer is %q", name, copies[name], a.Content)
		}
	}
	t.Logf("%d files: %d reached the model, %d reached the channel, %d told why not", in+out+noted, in, out, noted)
	wantSome(t, "files that reached the model", in)
	wantSome(t, "files that reached the channel", out)
}

// countCopies returns how often each attachment of a mention is in the exchange, and each of an answer on the relay.
func (f *files) countCopies() map[string]int {
	copies := map[string]int{}
	check.NoError(f.env.T, filepath.WalkDir(f.exchange, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && attachedName.MatchString(entry.Name()) {
			copies[entry.Name()]++
		}
		return err
	}))
	for _, post := range f.env.Posts.Messages() {
		if post.Tags.Named("imeta") != nil {
			for name := range f.env.Posts.Attachments(post) {
				copies[name]++
			}
		}
	}
	return copies
}
