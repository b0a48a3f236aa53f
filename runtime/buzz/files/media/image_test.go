package media

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"image"
	"image/color"
	"image/draw"
	"image/gif"
	"image/png"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func fileOf(data string) *io.SectionReader {
	return io.NewSectionReader(strings.NewReader(data), 0, int64(len(data)))
}

// clean returns what is uploaded of a file.
func clean(data []byte) ([]byte, error) {
	if !IsImage(data) {
		return data, nil
	}
	var out bytes.Buffer
	err := Clean(&out, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
	return out.Bytes(), err
}

// marked is a black image whose top left corner is white.
func marked(width, height int) image.Image {
	img := image.NewGray(image.Rect(0, 0, width, height))
	draw.Draw(img, image.Rect(0, 0, width/2, height/2), image.White, image.Point{}, draw.Src)
	return img
}

func asPNG(t testing.TB, img image.Image) string {
	var b bytes.Buffer
	check.NoError(t, png.Encode(&b, img))
	return b.String()
}

func asJPEG(t testing.TB, img image.Image) string {
	data, err := encodeJPEG(img, 90)
	check.NoError(t, err)
	return string(data)
}

func pngChunk(kind, payload string) string {
	b := append(binary.BigEndian.AppendUint32(nil, uint32(len(payload))), kind+payload...)
	return string(binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b[4:])))
}

func riffChunk(kind, payload string) string {
	return string(binary.LittleEndian.AppendUint32([]byte(kind), uint32(len(payload)))) + payload + "\x00"[:len(payload)%2]
}

func jpegSegment(marker byte, payload string) string {
	return string([]byte{0xff, marker, 0, byte(len(payload) + 2)}) + payload
}

func exif(o byte, order binary.AppendByteOrder) string {
	b := []byte("Exif\x00\x00MM")
	if order == binary.LittleEndian {
		b = []byte("Exif\x00\x00II")
	}
	b = order.AppendUint32(order.AppendUint16(b, 42), 8)
	b = order.AppendUint16(order.AppendUint16(order.AppendUint16(b, 1), 0x0112), 3)
	b = order.AppendUint16(order.AppendUint32(b, 1), uint16(o))
	return jpegSegment(markerExif, string(b)+"\x00\x00\x00\x00\x00\x00")
}

// samples pairs images that carry metadata with the same images without it.
func samples(t testing.TB) map[string][2]string {
	j, p := asJPEG(t, marked(16, 16)), asPNG(t, marked(16, 16))
	jfif, adobe := "JFIF\x00\x01\x01\x00\x00\x01\x00\x01\x00\x00", "Adobe\x00\x64\x00\x00\x00\x00\x00"
	kept := pngChunk("gAMA", "\x00\x00\xb1\x8f") + pngChunk("acTL", "12345678") + pngChunk("tEXt", "buzz_team_snapshot\x00a")

	frame := image.NewPaletted(image.Rect(0, 0, 2, 2), color.Palette{color.Black, color.White})
	var b bytes.Buffer
	check.NoError(t, gif.EncodeAll(&b, &gif.GIF{Image: []*image.Paletted{frame, frame}, Delay: []int{5, 9}, LoopCount: 3}))
	g := b.String()

	pixel := riffChunk("VP8L", "\x2f\x00\x00\x00\x10\x07\x10\x11\x11\x88\x88\xfe\x07")
	webp := func(flags, extra string) string {
		return riffChunk("RIFF", "WEBP"+riffChunk("VP8X", flags+string(make([]byte, 9)))+riffChunk("ANIM", "123456")+
			riffChunk("ANMF", string(make([]byte, 16))+pixel+extra)+extra)
	}
	return map[string][2]string{
		"jpeg": {j[:2] + jpegSegment(markerJFIF, jfif+"x") + exif(1, binary.BigEndian) + jpegSegment(0xe2, "ICC") + "\xff" +
			jpegSegment(markerAdobe, adobe+"x") + j[2:len(j)-2] + jpegSegment(markerComment, "\xff\xd9") + "\xff\xd9trailer",
			j[:2] + jpegSegment(markerJFIF, jfif) + jpegSegment(markerAdobe, adobe) + j[2:]},
		"png": {p[:33] + pngChunk("pHYs", "123456789") + pngChunk("tEXt", "Software\x00x") + kept +
			pngChunk("tEXt", "buzz_agent_snapshot\x00b") + p[33:] + "trailer", p[:33] + kept + p[33:]},
		"gif":   {g[:len(g)-1] + "!\xfe\x02hi\x00!\xff\x0bXMP DataXMP\x01x\x00!\xf9\x04\x00\x01\x00\x00\x00!\x01\x01x\x00;trailer", g},
		"webp":  {webp("\x2e", riffChunk("EXIF", "odd")) + "trailer", webp("\x02", "")},
		"still": {riffChunk("RIFF", "WEBP"+pixel+riffChunk("XMP ", "x")), riffChunk("RIFF", "WEBP"+pixel)},
	}
}

func TestCleanRemovesOnlyMetadata(t *testing.T) {
	for name, pair := range samples(t) {
		for _, in := range pair {
			data := []byte(in)
			if got, err := clean(data); err != nil || string(got) != pair[1] || string(data) != in {
				t.Errorf("%s: got %q, %v; want %q", name, got, err, pair[1])
			}
		}
		if _, err := clean([]byte(pair[1][:len(pair[1])-3])); !errors.Is(err, errDamaged) {
			t.Errorf("%s cut short: got %v", name, err)
		}
	}
	if got, err := clean([]byte("a,b\n")); err != nil || string(got) != "a,b\n" {
		t.Errorf("text became %q, %v", got, err)
	}
}

func TestCleanKeepsWhatOrientationShowed(t *testing.T) {
	j := asJPEG(t, marked(32, 16))
	// Where Exif orientations 1 to 8 show the first stored pixel: 0 is left or top.
	for i, corner := range []image.Point{{0, 0}, {1, 0}, {1, 1}, {0, 1}, {0, 0}, {1, 0}, {1, 1}, {0, 1}} {
		for _, order := range []binary.AppendByteOrder{binary.BigEndian, binary.LittleEndian} {
			out, err := clean([]byte(j[:2] + exif(byte(i+1), order) + j[2:]))
			check.NoError(t, err)
			img, _, err := image.Decode(bytes.NewReader(out))
			check.NoError(t, err)
			size := img.Bounds().Size()
			light, _, _, _ := img.At(corner.X*(size.X-1), corner.Y*(size.Y-1)).RGBA()
			if light < 0xc000 || (size.X < size.Y) != (i >= 4) || bytes.Contains(out, []byte("Exif")) {
				t.Errorf("orientation %d, %v: size %v, corner %#x", i+1, order, size, light)
			}
		}
	}
}

func TestForModel(t *testing.T) {
	noise := image.NewNRGBA(image.Rect(0, 0, 700, 700))
	_, err := rand.NewChaCha8([32]byte{}).Read(noise.Pix)
	check.NoError(t, err)
	wide := asJPEG(t, marked(4096, 16))
	for name, c := range map[string]struct {
		in, mime string
		size     image.Point
	}{
		"small":  {samples(t)["still"][1], "image/webp", image.Pt(1, 1)},
		"thin":   {asPNG(t, marked(1, 5000)), mimePNG, image.Pt(1, 2048)},
		"turned": {wide[:2] + exif(6, binary.BigEndian) + wide[2:], mimeJPEG, image.Pt(8, 2048)},
		"heavy":  {asPNG(t, noise), mimeJPEG, image.Pt(700, 700)},
	} {
		mime, out, err := ForModel(fileOf(c.in))
		check.NoError(t, err)
		img, kind, err := image.Decode(bytes.NewReader(out))
		check.NoError(t, err)
		if mime != c.mime || mime != "image/"+kind || img.Bounds().Size() != c.size || len(out) > maxModelBytes {
			t.Errorf("%s: got %s of %v in %d bytes", name, mime, img.Bounds(), len(out))
		}
	}
	for in, want := range map[string]error{
		"%PDF-1.7":   ErrNotImage,
		pngSignature: errDamaged,
		pngSignature + pngChunk("IHDR", "\x00\x01\x00\x00\x00\x01\x00\x00\x08\x00\x00\x00\x00"): errTooManyPixels,
		// A canvas of 4096 by 1 around a frame of 16384 by 16384.
		riffChunk("RIFF", "WEBP"+riffChunk("VP8X", "\x00\x00\x00\x00\xff\x0f\x00\x00\x00\x00")+
			riffChunk("VP8L", "\x2f\xff\xff\xff\x1f\x07\x10\x11\x11\x88\x88\xfe\x07")): errDamaged,
	} {
		if _, _, err := ForModel(fileOf(in)); !errors.Is(err, want) {
			t.Errorf("ForModel(%q): got %v, want %v", in, err, want)
		}
	}
}

func FuzzClean(f *testing.F) {
	for _, pair := range samples(f) {
		f.Add([]byte(pair[0]))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		out, err := clean(data)
		if err != nil {
			return
		}
		if again, err := clean(out); err != nil || !bytes.Equal(again, out) {
			t.Fatalf("cleaning %q again gave %q, %v", out, again, err)
		}
	})
}
