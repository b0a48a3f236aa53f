package exchange

import (
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/textutil"
)

const (
	// maxReference is the most bytes of a path that are read.
	maxReference = 1024
	// maxReadings is how many of the ways to read one path are looked for on the disk.
	maxReadings = 8
	// maxSpaces is how many spaces a path in the middle of a sentence may have, if no quotes and no disk show its end.
	maxSpaces = 4
	// quotes pairs the marks between which a path may hold anything, and wrappers all that may surround a reference.
	quotes   = "``\"\"''<>“”‘’「」『』《》«»„“"
	wrappers = quotes + "**__~~()[]（）【】"
)

var (
	keywordPattern   = textutil.Pattern("(?i)MEDIA([*_`]*)[:：]([*_`]*)([ \t　]*)")
	rootedPattern    = textutil.Pattern(`^(?:/|~/|\.\.?[/\\]|[A-Za-z]:[\\/]|file:/)`)
	extensionPattern = textutil.Pattern(`(\.\d*[A-Za-z][A-Za-z\d]*)(?:$|[^\w./\\-]|[._-]+(?:$|[^\w./\\-]))`)
	// fileURLPattern has the path as one of its groups: with a drive letter, from the root, or relative.
	fileURLPattern = textutil.Pattern(`^(?:file|sandbox|attachment):(?://(?:localhost)?)?(?:/?([A-Za-z]:[\\/].*)|(~?/[^/].*))$|^(?:sandbox:|attachment:(?://)?)([^/].*)$`)
	linkPattern    = textutil.Pattern(`^!?\[[^\]]*\]\(<?([^)>]+)>?\)`)
)

// reference is a place where a text names a file. Its span includes the Markdown around it.
type reference struct {
	markdown.Span
	path  string
	label string // the text of the link that it is the target of
	// inCode says that backticks surround all of it, so that it may be only an example.
	inCode bool
	// optional says that the text only mentions the file. It keeps its words, and a file that is not found gets no note.
	optional bool
}

// maxKeywords is how many MEDIA: references of one answer are read, which is far more than can be attached.
const maxKeywords = 10_000

// findReferences returns the MEDIA: references outside code blocks, in order. Where the text leaves
// open how long a path is, or whether it is one, exists decides.
func findReferences(text string, exists func(path string) bool) (found []reference) {
	if !strings.Contains(strings.ToUpper(text), "MEDIA") {
		return nil
	}
	code, done := markdown.CodeSpans(text), 0
	matches := keywordPattern().FindAllStringSubmatchIndex(text, maxKeywords)
	for i, m := range matches {
		if m[0] < done || endsInWord(text[done:m[0]]) {
			continue
		}
		limit := len(text)
		if i+1 < len(matches) {
			limit = matches[i+1][0]
		}
		r, ok := readReference(text[:limit], done, m, exists)
		if !ok {
			continue
		}
		r.widen(text, done)
		for len(code) > 0 && code[0].End <= m[0] {
			code = code[1:]
		}
		if len(code) > 0 && code[0].Start <= m[0] {
			r.inCode = true
			if text[code[0].Start] != '`' || code[0].Start < r.Start || code[0].End > r.End {
				continue
			}
		}
		found, done = append(found, r), r.End
	}
	return found
}

// endsInWord reports whether a keyword after before would be the end of a word, as in SOCIAL_MEDIA.
func endsInWord(before string) bool {
	r, _ := utf8.DecodeLastRuneInString(strings.TrimRight(before, "_"))
	return r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r))
}

// readReference reads the path after a match of the keyword. The reference starts no earlier than floor.
func readReference(text string, floor int, match []int, exists func(string) bool) (r reference, ok bool) {
	r.Start = match[0]
	at := match[1]
	// The keyword may have emphasis of its own, as in "**MEDIA:** /a.png".
	if marks := text[match[2]:match[3]] + text[match[4]:match[5]]; strings.HasSuffix(text[floor:r.Start], marks) {
		r.Start -= len(marks)
	} else {
		at = match[4]
	}
	line, _, _ := strings.Cut(text[at:min(len(text), at+maxReference)], "\n")
	rest := strings.TrimLeft(line, "*_")
	emphasis := line[:len(line)-len(rest)]
	if emphasis != "" && !strings.Contains(rest, emphasis) { // a name such as _draft.txt
		rest, emphasis = line, ""
	}
	path, size, delimited := readPath(rest, exists)
	if strings.HasPrefix(rest[size:], emphasis) {
		size += len(emphasis)
	}
	r.path, r.End = path, at+len(line)-len(rest)+size
	isName := extensionPattern().MatchString(path) && (delimited || match[6] == match[7] || isDocument(path))
	plausible := strings.HasPrefix(text[match[0]:], "MEDIA") && (rootedPattern().MatchString(path) || isName)
	return r, path != "" && !strings.Contains(path, "://") && (plausible || exists(path))
}

// readPath returns the path with which a line begins, its size there, and whether quotes or a link delimit it.
func readPath(line string, exists func(string) bool) (path string, size int, delimited bool) {
	if link := linkPattern().FindStringSubmatch(line); link != nil {
		return decodePath(link[1], exists), len(link[0]), true
	}
	opener, width := utf8.DecodeRuneInString(line)
	if closer := closerOf(opener, quotes); closer != "" {
		if inner, _, closed := strings.Cut(line[width:], closer); closed {
			return decodePath(inner, exists), width + len(inner) + len(closer), true
		}
	}
	if end := strings.IndexAny(line, "`*\"<>|\r"); end >= 0 {
		line = line[:end]
	}
	line, _, _ = strings.Cut(line, "](")
	readings := readingsOf(line)
	longestFirst := slices.SortedFunc(slices.Values(readings), func(a, b string) int { return len(b) - len(a) })
	for _, reading := range longestFirst {
		if path := decodePath(reading, exists); exists(path) {
			return path, len(reading), false
		}
	}
	return decodePath(readings[0], exists), len(readings[0]), false
}

// readingsOf returns the beginnings of a line that could be a path, the likeliest first. A path may
// hold spaces and may touch the next word, so most end with an extension.
func readingsOf(line string) []string {
	word := line
	if end := strings.IndexFunc(line, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("，。；！？、", r) }); end >= 0 {
		word = line[:end]
	}
	var likely, others []string
	for _, m := range extensionPattern().FindAllStringSubmatchIndex(line, maxReadings) {
		reading := line[:m[3]]
		endsLine := rootedPattern().MatchString(line) && !strings.ContainsFunc(line[m[3]:], unicode.IsLetter)
		namesDocument := strings.ContainsAny(word, `/\`) && isDocument(reading) && strings.Count(reading, " ") <= maxSpaces
		if len(reading) <= len(word) || (endsLine || namesDocument) && !strings.Contains(reading, " /") {
			likely = append(likely, reading)
		} else {
			others = append(others, reading)
		}
	}
	word = strings.TrimRightFunc(word, func(r rune) bool { return unicode.IsPunct(r) && r != '/' })
	return slices.Concat(likely, []string{word}, others)
}

// cutScheme returns the path in a URL that names a file on the model's machine. Anything else is returned as it is.
func cutScheme(written string) (path string, isURL bool) {
	m := fileURLPattern().FindStringSubmatch(written)
	if m == nil {
		return written, false
	}
	return m[1] + m[2] + m[3], true
}

// decodePath undoes a file's URL and the escapes of Markdown, unless the file is found with them. A percent
// sign outside a URL, and a backslash on Windows, is an escape only if the file is found that way.
func decodePath(written string, exists func(string) bool) string {
	path, isURL := cutScheme(written)
	plain, err := url.PathUnescape(strings.NewReplacer(`\_`, "_", `\ `, " ", `\(`, "(", `\)`, ")").Replace(path))
	if err != nil || plain == path || exists(path) {
		return path
	}
	isEscaped := (isURL || !strings.Contains(path, "%")) && !strings.Contains(path, `:\`)
	if isEscaped || exists(plain) {
		return plain
	}
	return path
}

// closerOf returns what closes opener in a list of pairs, or "".
func closerOf(opener rune, pairs string) string {
	for pair := range slices.Chunk([]rune(pairs), 2) {
		if pair[0] == opener {
			return string(pair[1])
		}
	}
	return ""
}

// widen takes in the emphasis, quotes, brackets and links that hold nothing but r.
func (r *reference) widen(text string, floor int) {
	for {
		before, after := text[max(floor, r.Start-maxReference):r.Start], text[r.End:min(len(text), r.End+maxReference)]
		before = before[strings.LastIndexByte(before, '\n')+1:]
		after, _, _ = strings.Cut(after, "\n")
		opener, width := utf8.DecodeLastRuneInString(before)
		closer, beyond := closerOf(opener, wrappers), strings.TrimLeft(after, ".。")
		bracket := strings.LastIndexByte(before, '[')
		switch {
		case strings.HasSuffix(before, "](") && strings.HasPrefix(after, ")") && bracket >= 0:
			r.Start, r.End = r.Start-len(before)+bracket, r.End+1
			if strings.HasSuffix(before[:bracket], "!") {
				r.Start--
			} else {
				r.label = before[bracket+1 : len(before)-len("](")]
			}
		case opener == '[' && strings.HasPrefix(after, "](") && strings.Contains(after, ")"):
			r.Start, r.End = r.Start-1, r.End+strings.IndexByte(after, ')')+1
		case closer != "" && strings.HasPrefix(beyond, closer):
			r.Start, r.End = r.Start-width, r.End+len(after)-len(beyond)+len(closer)
		default:
			return
		}
	}
}
