package nostr

import (
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math/bits"

	"github.com/btcsuite/btcd/btcec/v2"
	"github.com/btcsuite/btcd/btcec/v2/schnorr"
	"golang.org/x/crypto/chacha20"
)

// The sizes of NIP-44 version 2, in bytes.
const (
	// MaxPlaintext is the longest text that can be encrypted.
	MaxPlaintext = 65535
	// MinCiphertext and MaxCiphertext bound what [ConversationKey.Encrypt] returns.
	MinCiphertext = 132
	MaxCiphertext = 87472

	nonceSize  = 32
	lengthSize = 2 // of the number that precedes the text
	minPadded  = 32
)

const encryptionVersion = 2

// ConversationKey encrypts between two keys, in both directions, with NIP-44 version 2. A ciphertext
// does not show which of the two wrote it: only the signature of its event does.
type ConversationKey struct{ secret [sha256.Size]byte }

// ConversationKey returns the key that k shares with another.
func (k *SecretKey) ConversationKey(other PubKey) (*ConversationKey, error) {
	raw, hexErr := hex.DecodeString(string(other))
	point, pointErr := schnorr.ParsePubKey(raw)
	if hexErr != nil || pointErr != nil {
		return nil, errors.New("the other key is not a public key")
	}
	secret, err := hkdf.Extract(sha256.New, btcec.GenerateSharedSecret(k.key, point), []byte("nip44-v2"))
	if err != nil {
		return nil, err
	}
	return &ConversationKey{[sha256.Size]byte(secret)}, nil
}

// String keeps the secret out of formatted output.
func (*ConversationKey) String() string { return "[conversation key]" }

// Encrypt returns the content of an event. The text must have from 1 to [MaxPlaintext] bytes.
func (c *ConversationKey) Encrypt(text []byte) (string, error) {
	nonce := make([]byte, nonceSize)
	rand.Read(nonce)
	return c.encrypt(text, nonce)
}

func (c *ConversationKey) encrypt(text, nonce []byte) (string, error) {
	if len(text) == 0 || len(text) > MaxPlaintext {
		return "", fmt.Errorf("cannot encrypt %d bytes, only from 1 to %d", len(text), MaxPlaintext)
	}
	const bodyAt = 1 + nonceSize
	size := bodyAt + lengthSize + paddedLength(len(text))
	data := make([]byte, size, size+sha256.Size)
	data[0] = encryptionVersion
	copy(data[1:], nonce)
	body := data[bodyAt:]
	binary.BigEndian.PutUint16(body, uint16(len(text)))
	copy(body[lengthSize:], text)
	keys := c.messageKeys(nonce)
	keys.applyCipher(body)
	return base64.StdEncoding.EncodeToString(append(data, keys.mac(data[1:])...)), nil
}

// Decrypt returns the text of an event's content. Verify the event's signature first.
func (c *ConversationKey) Decrypt(content string) ([]byte, error) {
	if len(content) < MinCiphertext || len(content) > MaxCiphertext {
		return nil, fmt.Errorf("a ciphertext cannot have %d characters", len(content))
	}
	data, err := base64.StdEncoding.DecodeString(content)
	if err != nil || len(data) < 1+nonceSize+lengthSize+minPadded+sha256.Size || data[0] != encryptionVersion {
		return nil, errors.New("not a ciphertext of NIP-44 version 2")
	}
	macAt := len(data) - sha256.Size
	keys, body := c.messageKeys(data[1:1+nonceSize]), data[1+nonceSize:macAt]
	if !hmac.Equal(keys.mac(data[1:macAt]), data[macAt:]) {
		return nil, errors.New("the ciphertext was changed, or is for other keys")
	}
	keys.applyCipher(body)
	length, padded := int(binary.BigEndian.Uint16(body)), body[lengthSize:]
	if length == 0 || len(padded) != paddedLength(length) {
		return nil, errors.New("the ciphertext has the wrong padding")
	}
	return padded[:length], nil
}

// paddedLength rounds a length up, in steps that grow with it, so that a ciphertext shows only its rough size.
func paddedLength(length int) int {
	step := max(minPadded, 1<<bits.Len(uint(length-1))/8)
	return (length + step - 1) / step * step
}

// messageKeys are the keys of one ciphertext.
type messageKeys struct{ cipherKey, cipherNonce, macKey []byte }

func (c *ConversationKey) messageKeys(nonce []byte) messageKeys {
	const nonceAt, macKeyAt = chacha20.KeySize, chacha20.KeySize + chacha20.NonceSize
	keys, err := hkdf.Expand(sha256.New, c.secret[:], string(nonce), macKeyAt+sha256.Size)
	if err != nil {
		panic(err) // needs a far longer output
	}
	return messageKeys{keys[:nonceAt], keys[nonceAt:macKeyAt], keys[macKeyAt:]}
}

// applyCipher encrypts or decrypts in place.
func (k messageKeys) applyCipher(data []byte) {
	cipher, err := chacha20.NewUnauthenticatedCipher(k.cipherKey, k.cipherNonce)
	if err != nil {
		panic(err) // needs a key or a nonce of the wrong size
	}
	cipher.XORKeyStream(data, data)
}

func (k messageKeys) mac(nonceAndBody []byte) []byte {
	mac := hmac.New(sha256.New, k.macKey)
	mac.Write(nonceAndBody)
	return mac.Sum(nil)
}
