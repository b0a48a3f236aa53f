package exchange

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/textutil"
)

const (
	// maxLookups bounds the paths that are looked up for one answer.
	maxLookups = MaxFiles * maxReadings
	// maxShownName is the most characters of a file's name that a note repeats.
	maxShownName = 80
)

// lookups finds out about the paths in one answer, each once.
type lookups struct {
	ctx    context.Context
	folder Folder
	copies Copies
	known  map[string]lookup
	broken error // why the store cannot be asked
}

type lookup struct {
	info Info
	err  error
}

func (f Folder) newLookups(ctx context.Context, copies Copies) *lookups {
	l := &lookups{ctx: ctx, folder: f, copies: copies, known: map[string]lookup{}}
	if f.exchange.Store == nil {
		l.broken = errNoExchange
	}
	return l
}

// stat describes the file at a path, or the copy of it that the model was asked for.
func (l *lookups) stat(path string) (Info, error) {
	found, ok := l.known[path]
	switch {
	case ok:
		return found.info, found.err
	case l.broken != nil:
		return Info{}, l.broken
	case len(l.known) >= maxLookups:
		return Info{}, ErrTooMany
	}
	found.info, found.err = l.folder.exchange.Store.Stat(l.ctx, l.folder.name, cmp.Or(l.copies[path], path))
	if _, ok := errors.AsType[serveError](found.err); ok {
		l.broken = found.err
	}
	switch {
	case l.copies[path] != "" && errors.Is(found.err, errMissing):
		found.err = errNotCopied
	case isElsewhere(path, found.err) && isForeign(l.folder.name, path):
		found.err = errForeign
	case isElsewhere(path, found.err) && isSensitive(path):
		found.err = errSensitive
	}
	l.known[path] = found
	return found.info, found.err
}

// isElsewhere reports whether the error for a path leaves it possible that Hermes can read the file.
// A relative path may start from Hermes's own working directory, and Hermes's write_file tool makes
// files that no other user can read.
func isElsewhere(path string, err error) bool {
	return errors.Is(err, errOutside) || errors.Is(err, errUnreadable) || errors.Is(err, errMissing) && !isAbsolute(path)
}

func (l *lookups) exists(path string) bool {
	_, err := l.stat(path)
	return err == nil
}

func (l *lookups) isSaved(path string) bool {
	info, _ := l.stat(path)
	return info.Saved
}

// references returns all the ways in which a text names files, in order and without overlaps.
func (l *lookups) references(text string) []reference {
	found := slices.DeleteFunc(findReferences(text, l.exists), func(r reference) bool {
		return r.inCode && !l.exists(r.path) && !hasOwnLine(text, r) && !handsOver(text, r) // an example
	})
	for _, others := range [][]reference{findLinks(text, l), findMentions(text, l)} {
		taken := make([]markdown.Span, len(found))
		for i, r := range found {
			taken[i] = r.Span
		}
		for _, r := range others {
			next, _ := slices.BinarySearchFunc(taken, r.Start+1, func(s markdown.Span, end int) int { return s.End - end })
			if next == len(taken) || taken[next].Start >= r.End {
				found = append(found, r)
			}
		}
		slices.SortFunc(found, func(a, b reference) int { return a.Start - b.Start })
	}
	return found
}

func hasOwnLine(text string, r reference) bool {
	before := text[max(0, r.Start-maxReference):r.Start]
	after, _, _ := strings.Cut(text[r.End:min(len(text), r.End+maxReference)], "\n")
	return isOnlyMarkup(before[strings.LastIndexByte(before, '\n')+1:] + after)
}

// Collect passes each file that a text names to take, once, and closes it afterwards. It returns the
// text without the references to them, and a note about each that failed. The text must hold no
// delivery block. Copies may be nil.
func (f Folder) Collect(ctx context.Context, text string, copies Copies, take func(*File) error) (rest string, notes []string) {
	text = WithoutDirectives(text)
	l := f.newLookups(ctx, copies)
	results := map[string]error{} // by the path in the exchange, or as written if there is none
	taken := 0
	collect := func(r reference) error {
		info, err := l.stat(r.path)
		if err != nil && r.optional {
			return err
		}
		key := cmp.Or(info.Path, r.path)
		if result, tried := results[key]; tried {
			return result
		}
		if err == nil && taken == MaxFiles {
			err = ErrTooMany
		} else if err == nil {
			taken++
			err = f.take(ctx, info.Path, baseName(r.path), take)
		}
		if err != nil {
			notes = append(notes, CannotAttach(baseName(r.path), err))
		}
		results[key] = err
		return err
	}
	rest = replaceReferences(text, l.references(text), func(r reference) string {
		switch err := collect(r); {
		case err == nil && (!r.optional || r.label != ""):
			return r.label
		case r.inCode || r.optional:
			return text[r.Start:r.End]
		default:
			return showName(baseName(r.path))
		}
	})
	return rest, notes
}

func (f Folder) take(ctx context.Context, path, name string, take func(*File) error) error {
	file, err := f.exchange.Store.Open(ctx, f.name, path)
	if err != nil {
		return err
	}
	defer file.Close()
	file.Name = name
	return take(file)
}

// CannotAttach returns the note that says why a file is not with its answer.
func CannotAttach(name string, cause error) string {
	return fmt.Sprintf("I could not attach %s: %s.", showName(name), strings.TrimSuffix(cause.Error(), "."))
}

func showName(name string) string { return markdown.Code(textutil.OneLine(name, maxShownName)) }
