package textutil

import (
	"crypto/sha256"
	"encoding/hex"
)

// Digest returns the SHA-256 of data as 64 digits of lower-case hex. Names in the state and in the
// exchange are made from its first digits, so it must never change.
func Digest[T ~string | ~[]byte](data T) string {
	sum := sha256.Sum256([]byte(data))
	return hex.EncodeToString(sum[:])
}
