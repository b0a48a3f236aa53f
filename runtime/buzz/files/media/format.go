// Package media prepares files on their way between a model and a Buzz relay.
// Its errors are short clauses fit for a channel: none holds a path.
package media

import (
	"bufio"
	"bytes"
	"errors"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"sync"

	"golang.org/x/image/webp"
)

// maxPixels is the relay's own limit, and keeps a small file from decoding to gigabytes.
const maxPixels = 25_000_000

// ErrNotImage means that data is not a JPEG, PNG, WebP or GIF.
var ErrNotImage = errors.New("the file is not a JPEG, PNG, WebP or GIF image")

var (
	errDamaged       = errors.New("the image is damaged or of an unsupported kind")
	errTooManyPixels = errors.New("the image has more than 25 megapixels")
)

const (
	mimeJPEG = "image/jpeg"
	mimePNG  = "image/png"
)

// format is an image format that the relay accepts.
type format struct {
	mime   string
	config func(io.Reader) (image.Config, error)
	decode func(io.Reader) (image.Image, error)
	strip  func(*bufio.Writer, *io.SectionReader) (whole bool)
}

// IsImage reports whether a file with these first bytes is a JPEG, PNG, WebP or GIF.
func IsImage(head []byte) bool {
	_, ok := formatOf(io.NewSectionReader(bytes.NewReader(head), 0, int64(len(head))))
	return ok
}

func formatOf(file *io.SectionReader) (format, bool) {
	data := make([]byte, riffHeader)
	n, _ := file.ReadAt(data, 0) // a shorter file is compared as it is
	data = data[:n]
	switch {
	case hasPrefix(data, "\xff\xd8\xff"):
		return format{mimeJPEG, jpeg.DecodeConfig, jpeg.Decode, stripJPEG}, true
	case hasPrefix(data, pngSignature):
		return format{mimePNG, png.DecodeConfig, png.Decode, stripPNG}, true
	case hasPrefix(data, "GIF87a"), hasPrefix(data, "GIF89a"):
		return format{"image/gif", gif.DecodeConfig, gif.Decode, stripGIF}, true
	case len(data) >= riffHeader && hasPrefix(data, "RIFF") && hasPrefix(data[8:], "WEBP"):
		return format{"image/webp", webp.DecodeConfig, webp.Decode, stripWebP}, true
	}
	return format{}, false
}

// size reads the image's dimensions from its header, and checks them.
func (f format) size(file *io.SectionReader) (image.Point, error) {
	c, err := f.config(fromStart(file))
	switch {
	case err != nil || c.Width <= 0 || c.Height <= 0:
		return image.Point{}, errDamaged
	case c.Width > maxPixels/c.Height:
		return image.Point{}, errTooManyPixels
	}
	return image.Pt(c.Width, c.Height), nil
}

// decoding is held for as long as a decoded image is. One can take hundreds of megabytes, however small its
// file is, so turns that run at the same time decode their images one after another.
var decoding sync.Mutex

// load decodes an image, or the first frame of a GIF, unless it has too many pixels. Its caller holds [decoding].
func (f format) load(file *io.SectionReader) (image.Image, error) {
	if _, err := f.size(file); err != nil {
		return nil, err
	}
	img, err := f.decode(fromStart(file))
	if err != nil || img.Bounds().Empty() {
		return nil, errDamaged
	}
	return img, nil
}

func hasPrefix(data []byte, prefix string) bool { return bytes.HasPrefix(data, []byte(prefix)) }
