package delivery

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/textutil"
)

// maxEncodingName is how many characters of an unknown encoding's name a note repeats.
const maxEncodingName = 40

var (
	// binaryExtensions are those of formats whose files a model has to encode. Only a PDF may also come as text.
	binaryExtensions = strings.Fields(`.png .jpg .jpeg .gif .webp .bmp .ico .tif .tiff .avif .heic .pdf .zip .gz .tgz .bz2 .xz .7z .rar
		.docx .xlsx .pptx .odt .ods .odp .epub .parquet .sqlite .mp3 .wav .ogg .flac .m4a .mp4 .mov .webm .ttf .otf .woff .woff2 .wasm .exe`)
	// dataURL matches the start of a data: URL, and captures its media type and its parameters.
	dataURL = textutil.Pattern(`^\s*(?i:data):([\w.+-]+/[\w.+-]+|)((?:;[^;,\s]+)*),`)
)

// IsText reports whether the file's bytes may be shown as text, just as they are.
func (f File) IsText() bool { return isText(f.Content) && !hasBinaryName(f.Name) }

// MIME returns the media type that the file's content shows.
func (f File) MIME() string {
	mediaType, _, _ := strings.Cut(http.DetectContentType(f.Content), ";")
	return mediaType
}

func isText(data []byte) bool { return textutil.CheckUTF8(data) == nil }

func hasBinaryName(name string) bool {
	return slices.Contains(binaryExtensions, strings.ToLower(path.Ext(name)))
}

// decodeContent returns the bytes of the file with a safe name, or why they cannot be known.
func decodeContent(name, content, encoding string) ([]byte, error) {
	switch strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(encoding)) {
	case "", "none", "raw", "text", "plain", "text/plain", "string", "ascii", "usascii", "utf8":
		return decodeUndeclared(name, content)
	case "base64", "base64url", "b64":
		data, err := decodeBase64(dataURL().ReplaceAllString(content, ""))
		return checkFormat(name, data, err)
	case "hex", "base16":
		data, err := hex.DecodeString(withoutSpace(content))
		if err != nil {
			return nil, errors.New("its content is not valid hex")
		}
		return checkFormat(name, data, nil)
	}
	return nil, fmt.Errorf("its encoding, %s, is not one that I can read", markdown.Code(textutil.OneLine(encoding, maxEncodingName)))
}

// decodeUndeclared takes content as text, unless it is a data: URL or its name promises a binary format.
func decodeUndeclared(name, content string) ([]byte, error) {
	if parts := dataURL().FindStringSubmatch(content); parts != nil {
		payload, isBase64 := content[len(parts[0]):], strings.HasSuffix(strings.ToLower(parts[2]), ";base64")
		aboutAURL := slices.Contains([]string{".txt", ".md", ".url"}, strings.ToLower(path.Ext(name))) && !strings.HasPrefix(parts[1], "text/")
		switch {
		case aboutAURL:
		case isBase64:
			data, err := decodeBase64(payload)
			return checkFormat(name, data, err)
		case parts[1] != "":
			text, err := url.PathUnescape(payload)
			if err != nil {
				return nil, errors.New("its content is not a valid data URL")
			}
			return checkFormat(name, []byte(text), nil)
		}
	}
	if !hasBinaryName(name) || isPDF([]byte(content)) {
		return []byte(content), nil
	}
	// Any short word is valid base64, so here the bytes must show a known format.
	data, err := decodeBase64(content)
	if mediaType := (File{Content: data}).MIME(); err != nil || mediaType == "application/octet-stream" || strings.HasPrefix(mediaType, "text/") {
		return nil, errNotBinary
	}
	return data, nil
}

var errNotBinary = errors.New("its name promises a binary file, but its content is text")

// checkFormat passes on the result of decoding, unless that is text under the name of a binary file.
func checkFormat(name string, data []byte, err error) ([]byte, error) {
	if err == nil && hasBinaryName(name) && isText(data) && !isPDF(data) {
		return nil, errNotBinary
	}
	return data, err
}

func isPDF(data []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(data), []byte("%PDF-")) }

// decodeBase64 takes either alphabet, with or without padding and line breaks.
func decodeBase64(text string) ([]byte, error) {
	text = strings.NewReplacer("-", "+", "_", "/").Replace(strings.TrimRight(withoutSpace(text), "="))
	data, err := base64.RawStdEncoding.DecodeString(text)
	if err != nil {
		return nil, errors.New("its content is not valid base64")
	}
	return data, nil
}

func withoutSpace(text string) string {
	return strings.NewReplacer(" ", "", "\t", "", "\r", "", "\n", "").Replace(text)
}
