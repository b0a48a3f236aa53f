package exchange

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/panics"
)

// fixture is an exchange in one of its forms, with the folder of the conversation "ours".
type fixture struct {
	*testing.T
	Exchange
	dir  *Dir
	ours Folder
}

func newFixture(t *testing.T) *fixture {
	dir := NewDir(filepath.Join(t.TempDir(), "files"))
	check.NoError(t, os.Mkdir(dir.path, 0o700))
	f := &fixture{T: t, dir: dir, Exchange: Exchange{Store: dir, Sender: "us"}}
	f.ours = f.Folder("ours")
	return f
}

func inBothForms(t *testing.T, test func(*fixture)) {
	t.Run("directory", func(t *testing.T) { test(newFixture(t)) })
	t.Run("serve", func(t *testing.T) {
		f := newFixture(t)
		server := httptest.NewServer(Handler(f.dir))
		defer server.Close()
		f.Store = Remote{URL: server.URL, HTTP: server.Client()}
		f.ours = f.Folder("ours")
		test(f)
	})
}

// write creates a file as Hermes would. A relative name is in the exchange.
func (f *fixture) write(name, content string) string {
	if !filepath.IsAbs(name) {
		name = f.dir.pathOf(name)
	}
	check.NoError(f, os.MkdirAll(filepath.Dir(name), 0o700))
	check.NoError(f, os.WriteFile(name, []byte(content), 0o600))
	return name
}

func (f *fixture) link(target, name string) {
	if err := os.Symlink(target, f.dir.pathOf(name)); err != nil {
		f.Skip(err)
	}
}

func save(in *Inbox, name, content string) (Info, error) {
	return in.Save(context.Background(), name, name, int64(len(content)), strings.NewReader(content))
}

// send gives a conversation a file in a turn of its own, and returns its path.
func (f *fixture) send(conversation, name, content string) string {
	f.Helper()
	info, err := save(f.Folder(conversation).Inbox(), name, content)
	check.NoError(f, err)
	return info.Path
}

// files returns the names of all files beside and in the exchange, except its records.
func (f *fixture) files() (names []string) {
	check.NoError(f, filepath.WalkDir(filepath.Dir(f.dir.path), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !strings.HasSuffix(entry.Name(), recordSuffix) {
			names = append(names, entry.Name())
		}
		return err
	}))
	return names
}

func exists(paths ...string) (found []bool) {
	for _, path := range paths {
		_, err := os.Stat(path)
		found = append(found, err == nil)
	}
	return found
}

func TestAnyNameEndsUpInTheConversationsFolder(t *testing.T) {
	inBothForms(t, func(f *fixture) {
		for name, want := range map[string]string{
			"report.pdf": "report.pdf", "../../etc/passwd": "passwd", `..\..\x.txt`: "x.txt", "..": "file", "": "file", ".bashrc": "_.bashrc",
			"a\nb\x00?.txt": "a_b__.txt", "报告 1&2#%.xlsx": "报告 1&2#%.xlsx", "NUL.txt": "_NUL.txt", "\xff.bin": "\ufffd.bin",
			strings.Repeat("é", 300) + ".zip": strings.Repeat("é", 90) + "_.zip",
		} {
			path := f.send("ours", name, "of "+name)
			check.Equal(f, "name", filepath.Base(path), want)
			check.Equal(f, "folder", filepath.Dir(filepath.Dir(path)), f.dir.pathOf(string(f.ours.name)))
			check.Equal(f, "content", string(check.Must(os.ReadFile(path))), "of "+name)
		}
		for _, file := range []Incoming{{Dir: "..", Name: "a"}, {Dir: receivedPrefix + digest(""), Name: "../a"}} {
			_, err := f.Store.Put(f.Context(), f.ours.name, file, strings.NewReader(""))
			check.ErrorIs(f, err, errBadName)
		}
		_, err := f.Store.Reserve(f.Context(), "other", Incoming{Dir: copiesPrefix + digest(""), Name: "a"})
		check.ErrorIs(f, err, errBadName)
	})
}

func TestAFileThatFailsLeavesNothingAndKeepsItsCause(t *testing.T) {
	inBothForms(t, func(f *fixture) {
		cause := errors.New("the file does not match its hash")
		_, err := f.ours.Inbox().Save(f.Context(), "a", "a", 1<<20, io.MultiReader(strings.NewReader("half"), iotest.ErrReader(cause)))
		check.ErrorIs(f, err, cause)
		_, err = f.ours.Inbox().Save(f.Context(), "b", "b", MaxSize+1, strings.NewReader("x"))
		check.ErrorIs(f, err, ErrTooLarge)
		_, err = f.ours.Inbox().Save(f.Context(), "c", "c", 1, strings.NewReader("more than it said"))
		check.Equal(f, "refused", err != nil, true)
		check.Eventually(f, "no file to be left", func() bool { return f.files() == nil })
	})
}

func TestALinkInPlaceOfAFolderIsNotWrittenThrough(t *testing.T) {
	inBothForms(t, func(f *fixture) {
		f.link(f.TempDir(), string(f.ours.name))
		theirs := filepath.Dir(f.write(string(folderOf("theirs"))+"/x", ""))
		f.link(filepath.Base(theirs), string(folderOf("third")))
		for _, conversation := range []string{"ours", "third"} {
			_, err := save(f.Folder(conversation).Inbox(), "a.txt", "a")
			check.ErrorIs(f, err, errLink)
		}
		check.Equal(f, "files", f.files(), []string{"x"})
	})
}

func TestOnlyTheExchangeIsReadAndNoOtherConversationsFolder(t *testing.T) {
	inBothForms(t, func(f *fixture) {
		own, alias := string(f.ours.name), filepath.Join(filepath.Dir(f.dir.path), "alias")
		private, shared := f.write(f.dir.path+"-private", "private"), f.write("sub/a.txt", "hello")
		theirs := f.send("theirs", "salaries.csv", "private")
		relative := check.Must(filepath.Rel(f.dir.path, theirs))
		f.write(own+"/mine/a.txt", "hello")
		check.NoError(f, os.Truncate(f.write("big", ""), MaxSize+1))
		f.link(f.dir.path, "../alias")
		f.link(filepath.Join("..", "files-private"), "out")
		f.link(private, own+"/absolute")
		f.link("sub", "in")
		f.link(filepath.Join("..", relative), own+"/borrowed.csv")
		for _, path := range []string{"sub/a.txt", "./in/a.txt", "mine/a.txt", shared, filepath.Join(alias, "sub", "a.txt")} {
			file, err := f.Store.Open(f.Context(), f.ours.name, path)
			check.NoError(f, err)
			check.Equal(f, path, []string{file.Name, string(file.Head(100))}, []string{"a.txt", "hello"})
			file.Close()
		}
		for path, want := range map[string]error{
			private: errOutside, private + "-missing": errOutside, "../files-private": errOutside, f.dir.path + "/../files-private": errOutside,
			"~/a.txt": errOutside, "out": errLink, "absolute": errLink, "missing": errMissing, "sub": errIrregular, "big": ErrTooLarge,
			theirs: errForeign, relative: errForeign, "../" + relative: errForeign, "borrowed.csv": errForeign, theirs + "-missing": errForeign,
			ledger{}.dir(): errForeign,
		} {
			_, err := f.Store.Open(f.Context(), f.ours.name, path)
			check.ErrorIs(f, err, want)
			check.Lacks(f, want.Error(), "/", `\`)
		}
		_, err := NewDir(private).Open(f.Context(), f.ours.name, "a")
		check.ErrorIs(f, err, errNoRoot)
	})
}

func TestPruningTakesOnlyOurOwnFilesOldestFirst(t *testing.T) {
	inBothForms(t, func(f *fixture) {
		f.dir.limit = 12
		edited, oldest, newer := f.send("a", "edited", "1234"), f.send("b", "oldest", "1234"), f.send("c", "newer", "1234")
		f.write(edited, "5678")
		beside, saved := f.write(filepath.Join(filepath.Dir(oldest), "unpacked"), strings.Repeat("x", 100)), f.write("saved", "x")
		first := f.send("d", "first", "1234")
		check.Equal(f, "with room", exists(edited, oldest, newer, first), []bool{true, true, true, true})
		second := f.send("d", "second", "1234")
		check.Equal(f, "without", exists(edited, oldest, newer, first, second, beside, saved), []bool{true, false, true, true, true, true, true})
	})
}

func TestCopiesThatWeAskedForArePrunedToo(t *testing.T) {
	inBothForms(t, func(f *fixture) {
		f.dir.limit = 8
		copyFor := func(conversation string) string {
			return f.write(f.Folder(conversation).RequestCopies(f.Context(), "MEDIA:/srv/a.png").Files[0].To, "12345")
		}
		held, reworked := copyFor("held"), copyFor("reworked")
		check.NoError(f, os.Chtimes(reworked, time.Time{}, time.Now().Add(2*longestTransfer)))
		f.Busy = func() ([]string, error) { return []string{"held"}, nil }
		oldest := copyFor("a")
		beside := f.write(filepath.Join(filepath.Dir(oldest), "mine.png"), "x")
		newest := copyFor("b")
		check.Equal(f, "kept", exists(held, reworked, oldest, beside, newest), []bool{true, true, false, true, true})
	})
}

func TestPruningSparesWhatUnfinishedWorkNeeds(t *testing.T) {
	inBothForms(t, func(f *fixture) {
		f.dir.limit = 12
		f.Sender = "another agent"
		foreign := f.send("elsewhere", "foreign", "1234")
		f.Sender = "us"
		waiting, earlier := f.send("waiting", "waiting", "1234"), f.send("ours", "earlier", "1234")
		f.Busy = func() ([]string, error) { return []string{"waiting", "ours"}, nil }
		inbox := f.Folder("ours").Inbox()
		first := check.Must(save(inbox, "first", "1234"))
		_, err := save(inbox, "second", "1234")
		check.ErrorIs(f, err, errFull)
		check.Equal(f, "kept", exists(foreign, waiting, earlier, first.Path), []bool{true, true, false, true})
	})
}

func TestOldFilesAndAbandonedTransfersGoAlthoughThereIsRoom(t *testing.T) {
	f := newFixture(t)
	old, recent := f.send("a", "old", "x"), f.send("b", "recent", "x")
	root := check.Must(os.OpenRoot(f.dir.path))
	defer root.Close()
	l := ledger{root}
	_, part, err := l.begin(record{Folder: folderOf("c"), Dir: receivedPrefix + digest(""), Name: "abandoned"})
	check.NoError(t, errors.Join(err, part.Close()))
	for _, e := range l.entries() {
		age := map[string]time.Duration{"old": fileLife, "abandoned": longestTransfer}[e.Name]
		then := e.At.Add(-age - time.Minute)
		text := strings.Replace(string(check.Must(root.ReadFile(e.stem+recordSuffix))), e.At.Format(time.RFC3339), then.Format(time.RFC3339), 1)
		check.NoError(t, root.WriteFile(e.stem+recordSuffix, []byte(text), 0o600))
		if !e.incomplete {
			check.NoError(t, root.Chtimes(e.path(), then, then))
		}
	}
	f.send("d", "new", "x")
	check.Equal(t, "kept", exists(old, recent), []bool{false, true})
	check.Equal(t, "files", len(f.files()), 2)
}

func TestAFileThatWasSavedBeforeIsLeftAsHermesChangedIt(t *testing.T) {
	inBothForms(t, func(f *fixture) {
		path := f.write(f.send("ours", "a.txt", "old"), "edited")
		check.Equal(f, "path", f.send("ours", "a.txt", "old"), path)
		check.Equal(f, "content", string(check.Must(os.ReadFile(path))), "edited")
	})
}

func TestRemoteNamesWhatIsWrongWithTheServeCommand(t *testing.T) {
	for status, want := range map[int]error{http.StatusUnauthorized: errBadToken, http.StatusNotFound: errNoEndpoint, http.StatusOK: errNoEndpoint} {
		calls := 0
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			calls++
			w.WriteHeader(status)
		}))
		folder := Exchange{Store: Remote{URL: server.URL, HTTP: server.Client()}}.Folder("ours")
		_, notes := folder.Collect(t.Context(), "MEDIA:/a.png\nMEDIA:/b.png", nil, nil)
		server.Close()
		check.Equal(t, "notes", notes, []string{CannotAttach("a.png", want), CannotAttach("b.png", want)})
		check.Equal(t, "calls", calls, 1)
	}
}

type panickingReader struct{}

func (panickingReader) Read([]byte) (int, error) { panic("a bug") }

func TestPanicWhileSendingAFileEndsOnlyItsAgent(t *testing.T) {
	f := newFixture(t)
	server := httptest.NewServer(Handler(f.dir))
	defer server.Close()
	var caught error
	ctx := panics.WithHandler(t.Context(), func(err error) { caught = err })
	_, err := Remote{URL: server.URL, HTTP: server.Client()}.Put(ctx, f.ours.name, Incoming{Name: "a.txt"}, panickingReader{})
	check.Equal(t, "the upload failed", err != nil, true)
	check.Equal(t, "the handler got the panic", panics.Is(caught), true)
}
