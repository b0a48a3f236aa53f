package exchange

import (
	"context"
	"crypto/rand"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"buzz-hermes-acp/runtime/delivery"
	"buzz-hermes-acp/runtime/markdown"
)

// CopyRequest asks the model to copy into its conversation's folder the files that an answer names and
// that we cannot reach. We never read such a file ourselves, so Hermes's own rights decide what can be
// sent. The request is stored while it waits, so its JSON is part of the state's format.
type CopyRequest struct {
	Dir   string `json:"dir"` // a new directory, so that an older copy is never taken for this one
	Files []Copy `json:"files"`
}

// Copy is one file of a [CopyRequest].
type Copy struct {
	From string `json:"from"` // as the answer names it
	To   string `json:"to"`
	// Optional says that the answer only mentions the file, so the model decides whether to send it.
	Optional bool `json:"optional,omitempty"`
}

// Copies gives, for a path that an answer names, the place of its copy.
type Copies map[string]string

// RequestCopies returns the request that an answer needs, or nil if it needs none or none can help.
func (f Folder) RequestCopies(ctx context.Context, answer string) *CopyRequest {
	if f.exchange.Store == nil || f.exchange.NoTools {
		return nil
	}
	text, _, _ := delivery.Extract(answer)
	l, request := f.newLookups(ctx, nil), &CopyRequest{}
	for _, r := range l.references(WithoutDirectives(text)) {
		_, err := l.stat(r.path)
		listed := slices.IndexFunc(request.Files, func(c Copy) bool { return c.From == r.path })
		switch {
		case listed >= 0:
			request.Files[listed].Optional = request.Files[listed].Optional && r.optional
		case isElsewhere(r.path, err) && len(request.Files) < MaxFiles && !strings.ContainsFunc(r.path, unicode.IsControl):
			request.Files = append(request.Files, Copy{From: r.path, Optional: r.optional})
		}
	}
	if request.Files == nil || f.reserve(ctx, request) != nil {
		return nil
	}
	return request
}

// reserve gives each file of a request its place, in a new directory.
func (f Folder) reserve(ctx context.Context, request *CopyRequest) error {
	dir, taken := copiesPrefix+digest(rand.Text()), map[string]bool{}
	for i, c := range request.Files {
		name := delivery.SafeName(c.From)
		if taken[strings.ToLower(name)] {
			name = strconv.Itoa(i+1) + "-" + name
		}
		taken[strings.ToLower(name)] = true
		file, err := f.incoming(dir, name, []string{dir})
		if err != nil {
			return err
		}
		place, err := f.exchange.Store.Reserve(ctx, f.name, file)
		if err != nil {
			return err
		}
		request.Files[i].To = place.Path
		request.Dir = strings.TrimRight(strings.TrimSuffix(place.Path, file.Name), `/\`)
	}
	return nil
}

const copyOpening = "This message is from the program that delivers your answers, not from a person. " +
	"Your last answer is waiting to be sent, and names files that I cannot reach."

// IsCopyPrompt reports whether a turn's input came from [CopyRequest.Prompt].
func IsCopyPrompt(input string) bool { return strings.HasPrefix(input, copyOpening) }

// Prompt returns the request as the input of a turn.
func (r *CopyRequest) Prompt() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s Copy them into the directory %s, which exists:\n\n", copyOpening, markdown.Code(r.Dir))
	for _, c := range r.Files {
		fmt.Fprintf(&text, "- %s to %s", markdown.Code(c.From), markdown.Code(c.To))
		if c.Optional {
			text.WriteString(", only if the person who asked is meant to receive it")
		}
		text.WriteString("\n")
	}
	text.WriteString("\nMake real copies, not links, and let every user read them (chmod a+r). Leave out a file that is missing or holds secrets. " +
		"Do nothing else, and repeat none of your work. Then answer with the one word: done")
	return text.String()
}

// FindCopies returns where the copies are, once the model has replied to the request or failed to.
// A copy that is not where it was asked for counts if the reply names it.
func (f Folder) FindCopies(ctx context.Context, r *CopyRequest, reply string) Copies {
	l, copies := f.newLookups(ctx, nil), Copies{}
	named := slices.DeleteFunc(l.references(reply), func(ref reference) bool { return !l.exists(ref.path) })
	for _, c := range r.Files {
		copies[c.From] = c.To
		isCopy := func(ref reference) bool {
			asked := slices.ContainsFunc(r.Files, func(other Copy) bool { return other.To == ref.path })
			return !asked && (baseName(ref.path) == baseName(c.From) || len(r.Files) == 1 && path.Ext(ref.path) == path.Ext(c.From))
		}
		if i := slices.IndexFunc(named, isCopy); i >= 0 && !l.exists(c.To) {
			copies[c.From] = named[i].path
			named = slices.Delete(named, i, i+1)
		}
	}
	return copies
}
