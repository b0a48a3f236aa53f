package testenv

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/png"
	"math/rand/v2"
	"slices"
)

// PNGMetadata is the private text in an image from [PNGWithMetadata].
const PNGMetadata = "Author\x00Somebody Private"

// PNG returns a square image of noise, which does not compress.
func PNG(side int) []byte {
	noise := image.NewNRGBA(image.Rect(0, 0, side, side))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
	var file bytes.Buffer
	encoder := png.Encoder{CompressionLevel: png.NoCompression}
	if err := encoder.Encode(&file, noise); err != nil {
		panic(err) // only a side of zero or less
	}
	return file.Bytes()
}

// PNGWithMetadata returns a small image with a text chunk after its header. The relay refuses such a file.
func PNGWithMetadata() string {
	const headerEnd = 33
	body := []byte("tEXt" + PNGMetadata)
	chunk := append(binary.BigEndian.AppendUint32(nil, uint32(len(PNGMetadata))), body...)
	chunk = binary.BigEndian.AppendUint32(chunk, crc32.ChecksumIEEE(body))
	return string(slices.Insert(PNG(8), headerEnd, chunk...))
}
