package media

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"iter"
)

// The JPEG markers that we tell apart.
const (
	markerStart   = 0xd8
	markerEnd     = 0xd9
	markerScan    = 0xda
	markerJFIF    = 0xe0
	markerExif    = 0xe1
	markerAdobe   = 0xee
	markerLastApp = 0xef
	markerComment = 0xfe
)

// segment is a JPEG marker with its payload. It is valid until the next is read.
type segment struct {
	marker  byte
	payload []byte
	raw     []byte // from the marker on
}

// segments yields what follows a JPEG's start marker, up to its end marker or the first damage. The
// compressed data after a scan's segment goes to scans, unless that is nil.
func segments(file *io.SectionReader, scans *bufio.Writer) iter.Seq[segment] {
	return func(yield func(segment) bool) {
		r, inScan := fromStart(file), false
		pass(nil, r, 2, false)
		for {
			passToMarker(scans, r, inScan && scans != nil)
			head := peek(r, 4)
			if len(head) >= 2 && head[1] == markerEnd {
				yield(segment{marker: markerEnd, raw: head[:2]})
				return
			}
			if len(head) < 4 || head[1] == markerStart {
				return
			}
			size := 2 + int(binary.BigEndian.Uint16(head[2:]))
			raw := peek(r, size)
			if size < 4 || len(raw) < size || !yield(segment{raw[1], raw[4:], raw}) {
				return
			}
			inScan = raw[1] == markerScan
			pass(nil, r, int64(size), false)
		}
	}
}

// passToMarker is [pass] up to the next marker that starts a segment, or to the end.
func passToMarker(w *bufio.Writer, r *bufio.Reader, keep bool) {
	for {
		data := peek(r, max(2, r.Buffered()))
		if at := nextMarker(data); at < len(data) || len(data) < 2 {
			pass(w, r, int64(at), keep)
			return
		}
		pass(w, r, int64(len(data)-1), keep) // the last byte may begin a marker
	}
}

// nextMarker returns the offset of the next marker that starts a segment, or len(data).
// It passes over fill bytes, escaped 0xff bytes and restart markers.
func nextMarker(data []byte) int {
	for at := 0; ; at++ {
		i := bytes.IndexByte(data[at:], 0xff)
		at += i
		if i < 0 || at+1 == len(data) {
			return len(data)
		}
		if m := data[at+1]; m > 0x01 && m != 0xff && (m < 0xd0 || m > 0xd7) {
			return at
		}
	}
}

func stripJPEG(w *bufio.Writer, file *io.SectionReader) bool {
	const jfifSize, adobeSize = 14, 12
	_, _ = w.Write([]byte{0xff, markerStart})
	for s := range segments(file, w) {
		var kept []byte
		// The JFIF and Adobe headers decide the colour space, so an irregular one is trimmed, not dropped.
		switch p := s.payload; {
		case s.marker == markerJFIF && len(p) >= jfifSize && hasPrefix(p, "JFIF\x00"):
			kept = s.raw
			if thumbnail := 3 * int(p[12]) * int(p[13]); len(p) != jfifSize+thumbnail {
				kept = append(append([]byte{0xff, s.marker, 0, 2 + jfifSize}, p[:12]...), 0, 0)
			}
		case s.marker == markerAdobe && len(p) >= adobeSize && hasPrefix(p, "Adobe"):
			kept = append([]byte{0xff, s.marker, 0, 2 + adobeSize}, p[:adobeSize]...)
		case s.marker != markerComment && (s.marker < markerJFIF || s.marker > markerLastApp):
			kept = s.raw
		}
		_, _ = w.Write(kept)
		if s.marker == markerEnd {
			return true
		}
	}
	return false
}

// orientation is the Exif value, 1 to 8, that says how stored pixels are to be shown.
type orientation uint16

const upright orientation = 1

// orientationOf returns a JPEG's orientation. Anything else, or unreadable metadata, is upright.
func orientationOf(file *io.SectionReader) orientation {
	if f, _ := formatOf(file); f.mime != mimeJPEG {
		return upright
	}
	for s := range segments(file, nil) {
		if tiff, ok := bytes.CutPrefix(s.payload, []byte("Exif\x00\x00")); ok && s.marker == markerExif && len(tiff) >= 8 {
			return tiffOrientation(tiff)
		}
	}
	return upright
}

func tiffOrientation(tiff []byte) orientation {
	const orientationTag, entrySize = 0x0112, 12
	var order binary.ByteOrder = binary.BigEndian
	if hasPrefix(tiff, "II") {
		order = binary.LittleEndian
	}
	directory := int64(order.Uint32(tiff[4:]))
	if directory+2 > int64(len(tiff)) {
		return upright
	}
	entries := tiff[directory+2:]
	for n := order.Uint16(tiff[directory:]); n > 0 && len(entries) >= entrySize; n, entries = n-1, entries[entrySize:] {
		if o := orientation(order.Uint16(entries[8:])); order.Uint16(entries) == orientationTag && o >= 1 && o <= 8 {
			return o
		}
	}
	return upright
}
