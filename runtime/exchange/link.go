package exchange

import (
	"iter"
	"net/url"
	"path"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/textutil"
)

// maxMentions is how many bare paths of one answer are read, so that a long listing stays cheap.
const maxMentions = 1000

const (
	// documentExtensions are those of files that are made to be handed to a person. A model names source
	// code, logs and configuration all the time without meaning to send them.
	documentExtensions = " .png .jpg .jpeg .gif .webp .svg .bmp .tif .tiff .avif .heic .pdf .doc .docx .xls .xlsx .ppt .pptx .odt .ods .odp .rtf .epub" +
		" .csv .tsv .ics .mp3 .wav .ogg .opus .m4a .flac .mp4 .mov .webm" + archiveExtensions
	archiveExtensions = " .zip .gz .tgz .tar .bz2 .xz .7z "
	// textExtensions are those of files that may be a report, and may as well be part of a project.
	textExtensions = " .txt .md .html .htm .json "
)

var (
	// markupPattern matches a Markdown link or image, whose groups are "!", the label and the target, or an
	// HTML image, whose group is the target.
	markupPattern = textutil.Pattern(`(!?)\[((?:[^\[\]\n]|\[\w*\])*)\]\( *(<[^<>\n]+>|"[^"\n]+"|(?:[^()\n"]|\([^()\n]*\))+?)(?: +"[^"\n]*"| +'[^'\n]*')? *\)` +
		`|(?i:<img [^<>\n]*?src=["']([^"'\n]+)["'][^<>\n]*>)`)
	schemePattern = textutil.Pattern(`^(?:[A-Za-z][A-Za-z\d+.-]+:|//|#)`)
	// pathStartPattern matches the beginning of an absolute path, and has it as one of its two groups.
	pathStartPattern = textutil.Pattern(`(?:^|[^\w/\\.:~<\]})$%-])((?:sandbox:|~)?/[^\s/]|[A-Za-z]:\\)|\b(file:/)`)
	// handOverPattern matches the words with which a model says that it has made a file for its reader,
	// in English and in the other languages that are most used.
	handOverPattern = textutil.Pattern(`(?i)\b(?:saved|wrote|written|created|generated|exported|rendered|attached|attaching|download|` +
		`here(?:['’]s| is| are| it is| you go)|(?:can|ll) find|(?:is|are) (?:at|ready|available))\b|` +
		`gespeichert|erstellt|hier ist|enregistré|sauvegardé|créé|généré|voici|guardad|guardé|generad|aquí (?:está|tienes)|` +
		`\bsalv[aeo]|gerad[oa]|aqui está|\becco\b|opgeslagen|zapisa|kaydedil|disimpan|đã lưu|сохран|созда|збереж|保存|儲存|生成|作成|저장|생성|حفظ|सहेज`)
)

func isAbsolute(name string) bool {
	return rootedPattern().MatchString(name) && !strings.HasPrefix(name, ".")
}

func hasExtension(name, list string) bool {
	return strings.Contains(list, " "+strings.ToLower(path.Ext(name))+" ")
}

func isDocument(name string) bool { return hasExtension(name, documentExtensions) }

// isTemporary reports whether a path is in a temporary directory, where a file is seldom part of a project.
func isTemporary(name string) bool { return strings.Contains(name, "/tmp/") }

// findLinks returns the images and links whose targets are files, outside code.
func findLinks(text string, lookups *lookups) (found []reference) {
	if !strings.Contains(text, "](") && !strings.Contains(text, "<img") {
		return nil
	}
	code, done := markdown.CodeSpans(text), 0
	for m := range markupIn(text) {
		if m[0] < done || m[1]-m[0] > 2*maxReference || markdown.Covers(code, m[0]) {
			continue
		}
		r, isImage, target := reference{Span: markdown.Span{Start: m[0], End: m[1]}}, true, ""
		if m[8] >= 0 {
			target = text[m[8]:m[9]]
		} else {
			isImage, target = m[3] > m[2], strings.Trim(text[m[6]:m[7]], `<>" `)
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
		case isAbsolute(r.path) && isDocument(r.path):
		case mayOffer(text, r, hasScheme):
			r.optional = true
		default:
			continue // a place in a project or on a web site
		}
		r.widen(text, done)
		found, done = append(found, r), r.End
	}
	return found
}

// markupIn yields the matches of markupPattern one by one, since a list of them can take forty times the text's memory.
func markupIn(text string) iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		for start := 0; ; {
			m := markupPattern().FindStringSubmatchIndex(text[start:])
			for i := range m {
				if m[i] >= 0 {
					m[i] += start
				}
			}
			if m == nil || !yield(m) {
				return
			}
			start = m[1]
		}
	}
}

// mayOffer reports whether a link may be meant as an attachment, although its target alone does not show that.
func mayOffer(text string, link reference, hasScheme bool) bool {
	if !isAbsolute(link.path) {
		return isDocument(link.path) && (strings.HasPrefix(link.path, "./") || handsOver(text, link))
	}
	return path.Ext(link.path) != "" && (isTemporary(link.path) || hasScheme && hasExtension(link.path, textExtensions) || handsOver(text, link))
}

// linkedPath returns the path in a link's target, and whether a scheme said that it is a file.
func linkedPath(target string, exists func(string) bool) (name string, hasScheme bool) {
	_, hasScheme = cutScheme(target)
	name = decodePath(target, exists)
	if plain, err := url.PathUnescape(name); err == nil && plain != name && !hasScheme && !schemePattern().MatchString(name) && !exists(name) {
		name = plain
	}
	return name, hasScheme
}

// findMentions returns the bare paths that may be meant as attachments: those of files that the model has
// saved in the conversation's folder, and those that it seems to have made for its reader. Code blocks have none.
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
			r, ok := readMention(text, start+max(m[2], m[4]), lookups)
			if !ok || len(found) > 0 && r.Start < found[len(found)-1].End {
				continue
			}
			if blocks == nil {
				blocks = codeBlocks(text)
			}
			if !markdown.Covers(blocks, r.Start) {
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
		var hasScheme bool
		r.path, hasScheme = linkedPath(reading, func(string) bool { return false })
		if inFolder && lookups.isSaved(r.path) || !inFolder && i == 0 && isForReader(text, r, hasScheme) {
			return r, true
		}
	}
	return r, false
}

// isForReader reports whether a bare path seems to be that of a file that was made for the reader. A document
// needs one sign of that, which is its place, its scheme or the words around it. A text file needs two.
func isForReader(text string, r reference, hasScheme bool) bool {
	byPath := isTemporary(r.path) || hasScheme
	if isDocument(r.path) {
		return isAbsolute(r.path) && (byPath || handsOver(text, r))
	}
	return byPath && hasExtension(r.path, textExtensions) && handsOver(text, r)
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
