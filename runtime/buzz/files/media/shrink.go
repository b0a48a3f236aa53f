package media

import (
	"bytes"
	"image"
	"image/jpeg"
	"image/png"
	"io"

	"golang.org/x/image/draw"
	"golang.org/x/image/math/f64"
)

const (
	// maxSide is about where vision models scale an image down themselves.
	maxSide = 2048
	// maxModelBytes lets a few images, in base64, fit in one request to Hermes.
	maxModelBytes = 1536 << 10
	shrunkQuality = 85
)

// ForModel returns an image and its media type for a model's request. One within 2048 pixels a side
// and 1.5 MiB is returned as it is. A larger one is shrunk to a still PNG or JPEG within both.
// An image above 25 megapixels is refused before it is decoded, and other data is [ErrNotImage].
func ForModel(file *io.SectionReader) (mime string, out []byte, err error) {
	f, ok := formatOf(file)
	if !ok {
		return "", nil, ErrNotImage
	}
	size, err := f.size(file)
	if err != nil {
		return "", nil, err
	}
	if max(size.X, size.Y) <= maxSide && file.Size() <= maxModelBytes {
		out, err = io.ReadAll(fromStart(file))
		return f.mime, out, err
	}
	decoding.Lock()
	defer decoding.Unlock()
	img, err := f.load(file)
	if err != nil {
		return "", nil, err
	}
	small := redraw(img, fit(img.Bounds().Size(), maxSide), orientationOf(file))
	if f.mime != mimeJPEG { // probably a screenshot or a drawing, whose text JPEG would blur
		var b bytes.Buffer
		if png.Encode(&b, small) == nil && b.Len() <= maxModelBytes {
			return mimePNG, b.Bytes(), nil
		}
		paper := image.NewRGBA(small.Rect) // JPEG would show transparency as black
		draw.Draw(paper, paper.Rect, image.White, image.Point{}, draw.Src)
		draw.Draw(paper, paper.Rect, small, image.Point{}, draw.Over)
		small = paper
	}
	for {
		if out, err = encodeJPEG(small, shrunkQuality); err != nil || len(out) <= maxModelBytes {
			return mimeJPEG, out, err
		}
		size = small.Rect.Size()
		small = redraw(small, fit(size, max(size.X, size.Y)*3/4), upright)
	}
}

// fit scales size down until neither side exceeds side.
func fit(size image.Point, side int) image.Point {
	longest := int64(max(size.X, size.Y, side))
	scale := func(n int) int { return max(1, int(int64(n)*int64(side)/longest)) }
	return image.Pt(scale(size.X), scale(size.Y))
}

// redraw scales img to size and then turns it upright.
func redraw(img image.Image, size image.Point, o orientation) *image.RGBA {
	from := img.Bounds()
	// axis maps one coordinate of the source onto 0..length, backwards if mirrored.
	axis := func(origin, span, length int, mirrored bool) (scale, shift float64) {
		scale = float64(length) / float64(span)
		if mirrored {
			scale, shift = -scale, float64(length)
		}
		return scale, shift - scale*float64(origin)
	}
	sx, dx := axis(from.Min.X, from.Dx(), size.X, o == 2 || o == 3 || o == 7 || o == 8)
	sy, dy := axis(from.Min.Y, from.Dy(), size.Y, o == 3 || o == 4 || o == 6 || o == 7)
	// A kernel's Transform, unlike its Scale, needs no buffer of hundreds of megabytes.
	var sampler draw.Transformer = draw.BiLinear
	if size == from.Size() {
		sampler = draw.NearestNeighbor
	}
	matrix := f64.Aff3{sx, 0, dx, 0, sy, dy}
	if o >= 5 { // rows become columns
		matrix, size = f64.Aff3{0, sy, dy, sx, 0, dx}, image.Pt(size.Y, size.X)
	}
	out := image.NewRGBA(image.Rectangle{Max: size})
	sampler.Transform(out, matrix, img, from, draw.Src, nil)
	return out
}

func encodeJPEG(img image.Image, quality int) ([]byte, error) {
	var b bytes.Buffer
	if jpeg.Encode(&b, img, &jpeg.Options{Quality: quality}) != nil {
		return nil, errDamaged
	}
	return b.Bytes(), nil
}
