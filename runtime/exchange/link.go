package exchange

import (
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"buzz-hermes-acp/runtime/markdown"
)

// maxMentions is how many bare paths of one answer are read, so that a long listing stays cheap.
const maxMentions = 1000

// documentExtensions are those of files that are made to be handed to a person. A model names source
// code, logs and configuration all the time without meaning to send them.
const documentExtensions = " .png .jpg .jpeg .gif .webp .svg .bmp .tif .tiff .pdf .doc .docx .xls .xlsx .ppt .pptx .odt .ods .odp .rtf .epub" +
	" .csv .tsv .ics .zip .gz .tgz .tar .bz2 .xz .7z .mp3 .wav .ogg .opus .m4a .flac .mp4 .mov .webm "

var (
	// markupPattern matches a Markdown link or image, whose groups are "!", the label and the target, or an
	// HTML image, whose group is the target.
	markupPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(!?)\[([^\[\]\n]*)\]\( *(<[^<>\n]+>|(?:[^()\n"]|\([^()\n]*\))+?)(?: +"[^"\n]*")? *\)` +
			`|(?i:<img [^<>\n]*?src=["']([^"'\n]+)["'][^<>\n]*>)`)
	})
	schemePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:[A-Za-z][A-Za-z\d+.-]+:|//|#)`) })
	// pathStartPattern matches the beginning of an absolute path, and has it as its group.
	pathStartPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?:^|[^\w/\\.:~<\]})$%-])((?:file://|sandbox:|~)?/[^\s/]|[A-Za-z]:\\)`)
	})
	// handOverPattern matches the words with which a model says that it has made a file for its reader.
	handOverPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)\b(?:saved|wrote|written|created|generated|exported|rendered|attached|attaching|download|` +
			`here(?:['’]s| is| are| it is| you go))\b`)
	})
)

func isAbsolute(name string) bool {
	return rootedPattern().MatchString(name) && !strings.HasPrefix(name, ".")
}

func isDocument(name string) bool {
	return strings.Contains(documentExtensions, " "+strings.ToLower(path.Ext(name))+" ")
}

// findLinks returns the images and links whose targets are files, outside code.
func findLinks(text string, lookups *lookups) (found []reference) {
	if !strings.Contains(text, "](") && !strings.Contains(text, "<img") {
		return nil
	}
	code, done := markdown.CodeSpans(text), 0
	for _, m := range markupPattern().FindAllStringSubmatchIndex(text, -1) {
		if m[0] < done || m[1]-m[0] > 2*maxReference || covers(code, m[0]) {
			continue
		}
		r, isImage, target := reference{Span: markdown.Span{Start: m[0], End: m[1]}}, true, ""
		if m[8] >= 0 {
			target = text[m[8]:m[9]]
		} else {
			isImage, target = m[3] > m[2], strings.Trim(text[m[6]:m[7]], "<> ")
		}
		if !isImage {
			r.label = text[m[4]:m[5]]
		}
		var hasScheme bool
		r.path, hasScheme = linkedPath(target, lookups.exists)
		switch {
		case schemePattern().MatchString(r.path) || path.Ext(r.path) == "" && !hasScheme && !isAbsolute(r.path):
			continue // a web page
		case isImage && isDocument(r.path), strings.HasPrefix(target, "sandbox:"), lookups.exists(r.path):
		case !isAbsolute(r.path):
			continue
		case isDocument(r.path):
		case path.Ext(r.path) != "" && handsOver(text, r):
			r.optional = true
		default:
			continue // a place in a project or on a web site
		}
		r.widen(text, done)
		found, done = append(found, r), r.End
	}
	return found
}

// linkedPath returns the path in a link's target, and whether a scheme said that it is a file.
func linkedPath(target string, exists func(string) bool) (name string, hasScheme bool) {
	name = target
	for _, scheme := range []string{"sandbox:", "attachment://", "attachment:"} {
		name = strings.TrimPrefix(name, scheme)
	}
	name = decodePath(name, exists)
	hasScheme = !strings.HasPrefix(target, name)
	if plain, err := url.PathUnescape(name); err == nil && plain != name && !schemePattern().MatchString(name) && !exists(name) {
		name = plain
	}
	return name, hasScheme
}

// findMentions returns the bare paths that may be meant as attachments: those of files that the model has
// saved in the conversation's folder, and those of documents that it says it has made. Code blocks have none.
func findMentions(text string, lookups *lookups) (found []reference) {
	var blocks []markdown.Span
	end, read := 0, 0
	for line := range strings.Lines(text) {
		start := end
		end += len(line)
		if read > maxMentions || lookups.broken != nil {
			break
		}
		if !strings.ContainsAny(line, `/\`) {
			continue
		}
		for _, m := range pathStartPattern().FindAllStringSubmatchIndex(line, maxReadings) {
			read++
			r, ok := readMention(text, start+m[2], lookups)
			if !ok || len(found) > 0 && r.Start < found[len(found)-1].End {
				continue
			}
			if blocks == nil {
				blocks = codeBlocks(text)
			}
			if !covers(blocks, r.Start) {
				found = append(found, r)
			}
		}
	}
	return found
}

func readMention(text string, start int, lookups *lookups) (r reference, ok bool) {
	line, _, _ := strings.Cut(text[start:min(len(text), start+maxReference)], "\n")
	if end := strings.IndexAny(line, "`*\"<>|\r"); end >= 0 {
		line = line[:end]
	}
	readings := readingsOf(line)
	if start > 0 && strings.HasPrefix(text[start+len(line):], text[start-1:start]) && strings.Contains("`\"", text[start-1:start]) {
		readings = []string{line}
	}
	// Only a path through the folder is looked up, so that an ordinary answer costs no call.
	inFolder := strings.Contains(line, string(lookups.folder.name))
	for i, reading := range readings {
		r = reference{Span: markdown.Span{Start: start, End: start + len(reading)}, optional: true}
		r.path, _ = linkedPath(reading, func(string) bool { return false })
		if inFolder && lookups.isSaved(r.path) || !inFolder && i == 0 && isDocument(r.path) && handsOver(text, r) {
			return r, true
		}
	}
	return r, false
}

// handsOver reports whether the words around a reference say that its file was made for the reader.
// They are those of its line, and of a line above that introduces it with a colon.
func handsOver(text string, r reference) bool {
	before, after := text[max(0, r.Start-maxReference):r.Start], text[r.End:min(len(text), r.End+maxReference)]
	after, _, _ = strings.Cut(after, "\n")
	lines := strings.Split(before, "\n")
	words := []string{lines[len(lines)-1], r.label, after}
	for _, line := range slices.Backward(lines[:len(lines)-1]) {
		line = strings.TrimRight(line, "*_ \r")
		if strings.HasSuffix(line, ":") {
			words = append(words, line)
		}
		if line != "" && !strings.ContainsAny(line, `/\`) { // other paths may stand between
			break
		}
	}
	return handOverPattern().MatchString(strings.Join(words, " "))
}

// codeBlocks returns the spans of code that are not inline. It never returns nil.
func codeBlocks(text string) []markdown.Span {
	isInline := func(s markdown.Span) bool {
		return text[s.Start] == '`' && !strings.Contains(text[s.Start:s.End], "\n")
	}
	return append([]markdown.Span{}, slices.DeleteFunc(markdown.CodeSpans(text), isInline)...)
}

// covers reports whether one of the spans, which are in order, holds a position.
func covers(spans []markdown.Span, at int) bool {
	i, _ := slices.BinarySearchFunc(spans, at+1, func(s markdown.Span, end int) int { return s.End - end })
	return i < len(spans) && spans[i].Start <= at
}
