package delivery

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"buzz-hermes-acp/runtime/textutil"
)

const (
	// maxStem and maxExt leave room for a number within the 255 bytes that file systems allow.
	maxStem = 180
	maxExt  = 20
)

// uniqueNames hands out safe names that differ by more than case. For each name that is taken it keeps
// the highest number tried, so that no number is tried twice.
type uniqueNames map[string]int

func (n uniqueNames) reserve(name string) { n[foldCase(name)] = 1 }

// claim returns the safe form of name, numbered as in "name-2.ext" if that is taken.
func (n uniqueNames) claim(name string) string {
	stem, ext := safeStemAndExt(name)
	name = stem + ext
	for plain := foldCase(name); n[foldCase(name)] > 0; {
		n[plain]++
		name = fmt.Sprintf("%s-%d%s", stem, n[plain], ext)
	}
	n.reserve(name)
	return name
}

func foldCase(name string) string { return strings.ToLower(strings.ToUpper(name)) }

// SafeName flattens a path to a visible file name that Linux, macOS and Windows all accept.
func SafeName(name string) string {
	stem, ext := safeStemAndExt(name)
	return stem + ext
}

// safeStemAndExt is [SafeName], with the extension apart.
func safeStemAndExt(name string) (stem, ext string) {
	name = strings.TrimRight(name, `/\. `)
	name = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) || strings.ContainsRune(`<>:"|?*`, r) {
			return '_'
		}
		return r
	}, name[strings.LastIndexAny(name, `/\`)+1:])
	name = cmp.Or(strings.TrimLeft(name, " "), "file")
	if name[0] == '.' || isDevice(name) {
		name = "_" + name
	}
	ext = path.Ext(name)
	if len(ext) > maxExt {
		ext = ""
	}
	stem = strings.TrimSuffix(name, ext)
	if len(stem) > maxStem {
		stem, _ = textutil.Cut(stem, maxStem)
		stem += "_" // the cut may have left a dot or space last
	}
	return stem, ext
}

// isDevice reports whether Windows reads name as a device, which it does whatever the extension.
func isDevice(name string) bool {
	base, _, _ := strings.Cut(strings.ToUpper(name), ".")
	base = strings.TrimRight(base, " ")
	if r := []rune(base); len(r) == 4 && strings.ContainsRune("0123456789¹²³", r[3]) {
		return string(r[:3]) == "COM" || string(r[:3]) == "LPT"
	}
	return slices.Contains([]string{"CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"}, base)
}
