package media

import (
	"bytes"
	"encoding/binary"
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

// segment is a JPEG marker with what belongs to it.
type segment struct {
	marker  byte
	payload []byte
	raw     []byte // from the marker on, including a scan's compressed data
}

// segments yields what follows a JPEG's start marker, up to its end marker or the first damage.
func segments(data []byte) iter.Seq[segment] {
	return func(yield func(segment) bool) {
		for rest := data[2:]; ; {
			rest = rest[nextMarker(rest):]
			if len(rest) >= 2 && rest[1] == markerEnd {
				yield(segment{marker: markerEnd, raw: rest[:2]})
				return
			}
			if len(rest) < 4 || rest[1] == markerStart {
				return
			}
			size := 2 + int(binary.BigEndian.Uint16(rest[2:]))
			if size < 4 || size > len(rest) {
				return
			}
			s := segment{marker: rest[1], payload: rest[4:size]}
			if s.marker == markerScan {
				size += nextMarker(rest[size:])
			}
			s.raw, rest = rest[:size], rest[size:]
			if !yield(s) {
				return
			}
		}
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

func stripJPEG(data []byte) ([]byte, error) {
	const jfifSize, adobeSize = 14, 12
	out := append(make([]byte, 0, len(data)), 0xff, markerStart)
	for s := range segments(data) {
		// The JFIF and Adobe headers decide the colour space, so an irregular one is trimmed, not dropped.
		switch p := s.payload; {
		case s.marker == markerEnd:
			return append(out, s.raw...), nil
		case s.marker == markerJFIF && len(p) >= jfifSize && hasPrefix(p, "JFIF\x00"):
			if thumbnail := 3 * int(p[12]) * int(p[13]); len(p) == jfifSize+thumbnail {
				out = append(out, s.raw...)
			} else {
				out = append(append(append(out, 0xff, s.marker, 0, 2+jfifSize), p[:12]...), 0, 0)
			}
		case s.marker == markerAdobe && len(p) >= adobeSize && hasPrefix(p, "Adobe"):
			out = append(append(out, 0xff, s.marker, 0, 2+adobeSize), p[:adobeSize]...)
		case s.marker != markerComment && (s.marker < markerJFIF || s.marker > markerLastApp):
			out = append(out, s.raw...)
		}
	}
	return nil, errDamaged
}

// orientation is the Exif value, 1 to 8, that says how stored pixels are to be shown.
type orientation uint16

const upright orientation = 1

// orientationOf returns a JPEG's orientation. Anything else, or unreadable metadata, is upright.
func orientationOf(data []byte) orientation {
	if !hasPrefix(data, "\xff\xd8") {
		return upright
	}
	for s := range segments(data) {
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
