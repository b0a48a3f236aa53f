package relaytest

import (
	"bytes"
	"encoding/binary"
	"image"
	_ "image/gif" // the formats that the relay stores as images
	_ "image/jpeg"
	_ "image/png"
	"net/http"
	"slices"
	"strings"

	_ "golang.org/x/image/webp" // as above
)

const (
	maxImage  = 50 << 20
	maxGIF    = 10 << 20
	maxPixels = 25_000_000
)

// checkImage refuses an image that is too large, or holds anything that is not needed to draw it.
func checkImage(mime string, data []byte) *reply {
	hasNoMetadata := map[string]func([]byte) bool{"image/png": cleanPNG, "image/jpeg": cleanJPEG, "image/gif": cleanGIF, "image/webp": cleanWebP}
	switch size, _, err := image.DecodeConfig(bytes.NewReader(data)); {
	case len(data) > maxImage, mime == "image/gif" && len(data) > maxGIF:
		return fail(http.StatusRequestEntityTooLarge, "file too large")
	case err != nil:
		return fail(http.StatusUnprocessableEntity, "invalid image data")
	case size.Width*size.Height > maxPixels:
		return fail(http.StatusRequestEntityTooLarge, "image dimensions too large")
	case !hasNoMetadata[mime](data):
		return fail(http.StatusUnprocessableEntity, "media contains metadata or a non-canonical metadata channel")
	}
	return nil
}

// skip returns what follows the first n bytes, which is nothing if the file is cut short.
func skip(data []byte, n int) []byte { return data[min(n, len(data)):] }

func cleanPNG(data []byte) bool {
	drawing := strings.Fields("IHDR PLTE IDAT tRNS gAMA cHRM sRGB sBIT bKGD hIST sPLT acTL fcTL fdAT")
	rest := skip(data, 8)
	for len(rest) >= 12 && slices.Contains(drawing, string(rest[4:8])) {
		rest = skip(rest, 12+int(binary.BigEndian.Uint32(rest)))
	}
	return len(rest) == 12 && string(rest[4:8]) == "IEND"
}

// cleanJPEG allows no application segment but JFIF and Adobe, and no comment, before the picture.
func cleanJPEG(data []byte) bool {
	const startOfScan, app1, adobe, app15, comment = 0xda, 0xe1, 0xee, 0xef, 0xfe
	rest := skip(data, 2)
	for len(rest) >= 4 && rest[1] != startOfScan {
		if marker := rest[1]; marker == comment || marker >= app1 && marker <= app15 && marker != adobe {
			return false
		}
		rest = skip(rest, 2+int(binary.BigEndian.Uint16(rest[2:])))
	}
	return bytes.HasSuffix(rest, []byte{0xff, 0xd9})
}

func cleanGIF(data []byte) bool {
	palette := func(flags byte) int { return int(flags>>7) * (6 << (flags & 7)) }
	for rest := skip(data, 13+palette(data[10])); ; rest = skip(rest, 1) {
		switch {
		case len(rest) > 10 && rest[0] == ',':
			rest = skip(rest, 11+palette(rest[9]))
		case bytes.HasPrefix(rest, []byte("!\xf9")), bytes.HasPrefix(rest, []byte("!\xff\x0bNETSCAPE2.0")):
			rest = rest[2:]
		default:
			return string(rest) == ";"
		}
		for len(rest) > 0 && rest[0] != 0 {
			rest = skip(rest, 1+int(rest[0]))
		}
	}
}

func cleanWebP(data []byte) bool {
	rest := skip(data, 12)
	for len(rest) >= 8 && slices.Contains([]string{"VP8 ", "VP8L", "VP8X", "ALPH", "ANIM", "ANMF"}, string(rest[:4])) {
		size := int(binary.LittleEndian.Uint32(rest[4:]))
		rest = skip(rest, 8+size+size%2)
	}
	return len(rest) == 0
}
