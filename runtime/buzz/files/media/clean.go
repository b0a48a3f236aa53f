package media

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"slices"
)

const (
	pngSignature = "\x89PNG\r\n\x1a\n"
	riffHeader   = 12
	// turnedQuality is high because the picture has been through JPEG compression once already.
	turnedQuality = 92
	// bufferSize holds the longest JPEG segment.
	bufferSize = 128 << 10
)

// Clean writes a JPEG, PNG, WebP or GIF without the metadata that the relay refuses, and without any
// bytes after the image. Pixels and animation are copied a piece at a time, except for a JPEG that its
// metadata turns or mirrors, which is decoded and redrawn upright. Other data is [ErrNotImage].
func Clean(w io.Writer, file *io.SectionReader) error {
	f, ok := formatOf(file)
	if !ok {
		return ErrNotImage
	}
	if o := orientationOf(file); o != upright {
		decoding.Lock()
		defer decoding.Unlock()
		img, err := f.load(file)
		if err != nil {
			return err
		}
		data, err := encodeJPEG(redraw(img, img.Bounds().Size(), o), turnedQuality)
		if err == nil {
			_, err = w.Write(data)
		}
		return err
	}
	// The writer keeps its first error, so the functions that strip need not check each write.
	out := bufio.NewWriterSize(w, bufferSize)
	whole := f.strip(out, file)
	if err := out.Flush(); err != nil || whole {
		return err
	}
	return errDamaged
}

// fromStart returns a new reader of a whole file.
func fromStart(file *io.SectionReader) *bufio.Reader {
	return bufio.NewReaderSize(io.NewSectionReader(file, 0, file.Size()), bufferSize)
}

// peek returns the next n bytes, or as many as there are.
func peek(r *bufio.Reader, n int) []byte {
	data, _ := r.Peek(n)
	return data
}

// pass copies the next n bytes if keep is set, and otherwise skips them. It reports whether there were as many.
func pass(w *bufio.Writer, r *bufio.Reader, n int64, keep bool) bool {
	for n > 0 {
		piece := peek(r, int(min(n, bufferSize)))
		if len(piece) == 0 {
			return false
		}
		if keep {
			_, _ = w.Write(piece)
		}
		_, _ = r.Discard(len(piece)) // it is in the buffer
		n -= int64(len(piece))
	}
	return true
}

func stripPNG(w *bufio.Writer, file *io.SectionReader) bool {
	const framing = 12 // length, type and checksum
	r, snapshot := fromStart(file), false
	pass(w, r, int64(len(pngSignature)), true)
	for {
		head := peek(r, 32)
		if len(head) < framing {
			return false
		}
		size, kind := int64(binary.BigEndian.Uint32(head)), string(head[4:8])
		payload := head[8:min(int64(len(head)), 8+size)]
		keep := kind[0]&0x20 == 0 // critical chunks start with a capital
		switch kind {
		case "cHRM", "gAMA", "sBIT", "sRGB", "bKGD", "hIST", "tRNS", "sPLT", "acTL", "fcTL", "fdAT":
			keep = true
		case "tEXt": // Buzz shares an agent or a team as a picture with one such chunk
			keep = !snapshot && (hasPrefix(payload, "buzz_agent_snapshot\x00") || hasPrefix(payload, "buzz_team_snapshot\x00"))
			snapshot = snapshot || keep
		}
		if whole := pass(w, r, size+framing, keep); !whole || kind == "IEND" {
			return whole
		}
	}
}

func stripWebP(w *bufio.Writer, file *io.SectionReader) bool {
	var head [riffHeader]byte
	_, _ = file.ReadAt(head[:], 0) // formatOf has read it
	size := int64(binary.LittleEndian.Uint32(head[4:])) + 8
	if size < riffHeader || size > file.Size() {
		return false
	}
	return copyContainer(w, head[:], io.NewSectionReader(file, riffHeader, size-riffHeader), "VP8 ", "VP8L", "ALPH", "VP8X", "ANIM", "ANMF") >= 0
}

// copyContainer writes the head of a RIFF container, with its size corrected, and then its chunks of the
// allowed kinds. It returns how many bytes that is, or -1 if they are damaged. A nil w only counts them.
func copyContainer(w *bufio.Writer, head []byte, chunks *io.SectionReader, allowed ...string) int64 {
	size := copyChunks(nil, chunks, allowed)
	if size < 0 {
		return -1
	}
	size += int64(len(head))
	if w != nil {
		binary.LittleEndian.PutUint32(head[4:], uint32(size-8))
		_, _ = w.Write(head)
		if copyChunks(w, chunks, allowed) < 0 {
			return -1
		}
	}
	return size
}

// copyChunks is [copyContainer] without the head. It pads each chunk to an even length.
func copyChunks(w *bufio.Writer, chunks *io.SectionReader, allowed []string) (total int64) {
	const (
		header        = 8
		frameHeader   = 16
		metadataFlags = 0x20 | 0x08 | 0x04 // ICC, Exif, XMP
	)
	for at := int64(0); at+header <= chunks.Size(); {
		head := make([]byte, header+frameHeader)
		n, _ := chunks.ReadAt(head, at)
		kind, size := string(head[:4]), int64(binary.LittleEndian.Uint32(head[4:]))+header
		if n < header || at+size > chunks.Size() {
			return -1
		}
		head = head[:min(int64(n), size)]
		rest := io.NewSectionReader(chunks, at+int64(len(head)), size-int64(len(head)))
		at += size + size%2
		switch {
		case !slices.Contains(allowed, kind):
		case kind == "VP8X" && size == header, kind == "ANMF" && size < header+frameHeader:
			return -1
		case kind == "ANMF":
			frame := copyContainer(w, head, rest, "VP8 ", "VP8L", "ALPH")
			if frame < 0 {
				return -1
			}
			total += frame
		default:
			total += size + size%2
			if kind == "VP8X" {
				head[header] &^= metadataFlags
			}
			if w != nil {
				_, _ = w.ReadFrom(io.MultiReader(bytes.NewReader(head), rest, bytes.NewReader(make([]byte, size%2))))
			}
		}
	}
	return total
}

func stripGIF(w *bufio.Writer, file *io.SectionReader) bool {
	const screenHeader, frameHeader, controlSize, loopSize = 13, 10, 8, 18
	r := fromStart(file)
	head := peek(r, screenHeader)
	whole := len(head) == screenHeader && pass(w, r, screenHeader+paletteSize(head[10]), true)
	var control []byte // a graphic control that still awaits its graphic
	writeControl := func() {
		_, _ = w.Write(control)
		control = nil
	}
	for whole {
		block := peek(r, loopSize)
		switch {
		case hasPrefix(block, ";"):
			writeControl()
			return pass(w, r, 1, true)
		case hasPrefix(block, ",") && len(block) >= frameHeader:
			writeControl()
			whole = passBlock(w, r, frameHeader+paletteSize(block[9])+1, true)
			continue
		case !hasPrefix(block, "!"):
			return false
		case hasPrefix(block, "!\xf9\x04") && len(block) >= controlSize && block[controlSize-1] == 0:
			writeControl()
			control = bytes.Clone(block[:controlSize])
		case hasPrefix(block, "!\xff\x0bNETSCAPE2.0\x03\x01"), hasPrefix(block, "!\xff\x0bANIMEXTS1.0\x03\x01"):
			writeControl()
			_, _ = w.Write(append(bytes.Clone(block), 0)) // up to the loop count
		case hasPrefix(block, "!\x01"): // plain text, whose delay must not pass to the next frame
			control = nil
		}
		whole = passBlock(w, r, 2, false)
	}
	return false
}

func paletteSize(flags byte) int64 {
	if flags&0x80 == 0 {
		return 0
	}
	return 6 << (flags & 7)
}

// passBlock is [pass] for a GIF block: a head of a known size, and sub-blocks up to an empty one.
func passBlock(w *bufio.Writer, r *bufio.Reader, head int64, keep bool) bool {
	for whole := pass(w, r, head, keep); whole; {
		length := peek(r, 1)
		if len(length) == 0 {
			return false
		}
		size := int64(length[0])
		whole = pass(w, r, 1+size, keep)
		if size == 0 {
			return whole
		}
	}
	return false
}
