package media

import (
	"encoding/binary"
	"slices"
)

const (
	pngSignature = "\x89PNG\r\n\x1a\n"
	riffHeader   = 12
	// turnedQuality is high because the picture has been through JPEG compression once already.
	turnedQuality = 92
)

// Clean removes from a JPEG, PNG, WebP or GIF the metadata that the relay refuses, and any bytes
// after the image. Pixels and animation are copied, not re-encoded, except for a JPEG that its
// metadata turns or mirrors, which is redrawn upright. Other data is returned as it is.
// The input is never modified.
func Clean(data []byte) ([]byte, error) {
	f, ok := formatOf(data)
	if !ok {
		return data, nil
	}
	if o := orientationOf(data); o != upright {
		img, err := f.load(data)
		if err != nil {
			return nil, err
		}
		return encodeJPEG(redraw(img, img.Bounds().Size(), o), turnedQuality)
	}
	return f.strip(data)
}

func stripPNG(data []byte) ([]byte, error) {
	const framing = 12 // length, type and checksum
	out := append(make([]byte, 0, len(data)), pngSignature...)
	snapshot := false
	for rest := data[len(pngSignature):]; len(rest) >= framing; {
		size := int64(binary.BigEndian.Uint32(rest)) + framing
		if size > int64(len(rest)) {
			break
		}
		kind, payload := string(rest[4:8]), rest[8:size-4]
		keep := kind[0]&0x20 == 0 // critical chunks start with a capital
		switch kind {
		case "cHRM", "gAMA", "sBIT", "sRGB", "bKGD", "hIST", "tRNS", "sPLT", "acTL", "fcTL", "fdAT":
			keep = true
		case "tEXt": // Buzz shares an agent or a team as a picture with one such chunk
			keep = !snapshot && (hasPrefix(payload, "buzz_agent_snapshot\x00") || hasPrefix(payload, "buzz_team_snapshot\x00"))
			snapshot = snapshot || keep
		}
		if keep {
			out = append(out, rest[:size]...)
		}
		if kind == "IEND" {
			return out, nil
		}
		rest = rest[size:]
	}
	return nil, errDamaged
}

func stripWebP(data []byte) ([]byte, error) {
	size := int64(binary.LittleEndian.Uint32(data[4:])) + 8
	if size < riffHeader || size > int64(len(data)) {
		return nil, errDamaged
	}
	out := append(make([]byte, 0, size+1), data[:riffHeader]...)
	out, err := appendChunks(out, data[riffHeader:size], "VP8 ", "VP8L", "ALPH", "VP8X", "ANIM", "ANMF")
	if err != nil {
		return nil, err
	}
	binary.LittleEndian.PutUint32(out[4:], uint32(len(out)-8))
	return out, nil
}

// appendChunks copies the RIFF chunks of the allowed kinds, each padded to an even length.
func appendChunks(out, chunks []byte, allowed ...string) ([]byte, error) {
	const (
		header        = 8
		frameHeader   = 16
		metadataFlags = 0x20 | 0x08 | 0x04 // ICC, Exif, XMP
	)
	for len(chunks) >= header {
		size := int64(binary.LittleEndian.Uint32(chunks[4:])) + header
		if size > int64(len(chunks)) {
			return nil, errDamaged
		}
		kind, chunk, start := string(chunks[:4]), chunks[:size], len(out)
		chunks = chunks[min(size+size%2, int64(len(chunks))):]
		switch {
		case !slices.Contains(allowed, kind):
		case kind == "VP8X" && size == header, kind == "ANMF" && size < header+frameHeader:
			return nil, errDamaged
		case kind == "ANMF":
			var err error
			out = append(out, chunk[:header+frameHeader]...)
			if out, err = appendChunks(out, chunk[header+frameHeader:], "VP8 ", "VP8L", "ALPH"); err != nil {
				return nil, err
			}
			binary.LittleEndian.PutUint32(out[start+4:], uint32(len(out)-start-header))
		default:
			out = append(append(out, chunk...), make([]byte, size%2)...)
			if kind == "VP8X" {
				out[start+header] &^= metadataFlags
			}
		}
	}
	return out, nil
}

func stripGIF(data []byte) ([]byte, error) {
	const screenHeader, frameHeader = 13, 10
	if len(data) < screenHeader {
		return nil, errDamaged
	}
	at := min(len(data), screenHeader+paletteSize(data[10]))
	out := append(make([]byte, 0, len(data)), data[:at]...)
	control := -1 // where in out a graphic control that still awaits its graphic starts
	for at < len(data) {
		rest := data[at:]
		var size int
		switch {
		case rest[0] == ';':
			return append(out, ';'), nil
		case rest[0] == ',' && len(rest) >= frameHeader:
			size = skipSubBlocks(rest, frameHeader+paletteSize(rest[9])+1)
		case rest[0] == '!':
			size = skipSubBlocks(rest, 2)
		}
		if size == 0 {
			break
		}
		switch block := rest[:size]; {
		case block[0] == ',':
			out, control = append(out, block...), -1
		case hasPrefix(block, "!\xf9\x04") && size == 8:
			out, control = append(out, block...), len(out)
		case hasPrefix(block, "!\xff\x0bNETSCAPE2.0\x03\x01"), hasPrefix(block, "!\xff\x0bANIMEXTS1.0\x03\x01"):
			out, control = append(append(out, block[:18]...), 0), -1 // up to the loop count
		case block[1] == 0x01 && control >= 0: // plain text, whose delay must not pass to the next frame
			out, control = out[:control], -1
		}
		at += size
	}
	return nil, errDamaged
}

func paletteSize(flags byte) int {
	if flags&0x80 == 0 {
		return 0
	}
	return 6 << (flags & 7)
}

// skipSubBlocks returns the end of the GIF sub-blocks that start at an offset, or 0 if they are cut short.
func skipSubBlocks(data []byte, at int) int {
	for ; at < len(data); at += 1 + int(data[at]) {
		if data[at] == 0 {
			return at + 1
		}
	}
	return 0
}
