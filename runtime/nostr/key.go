package nostr

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"sync"
	"unicode"

	"github.com/btcsuite/btcd/btcec/v2"
	"github.com/btcsuite/btcd/btcec/v2/schnorr"
	"github.com/btcsuite/btcd/btcutil/bech32"
)

const keySize = 32

// PubKey is an x-only public key: 64 lower-case hex digits.
type PubKey string

// ParsePubKey reads hex in either case or an npub, ignoring surrounding spaces and quotes.
// Its errors never repeat the input, which may be a secret pasted in the wrong place.
func ParsePubKey(s string) (PubKey, error) {
	raw, err := decodeKey(s, "npub")
	if err != nil {
		return "", err
	}
	if _, err := schnorr.ParsePubKey(raw); err != nil {
		return "", errors.New("no public key has these digits, so they are mistyped or are something else")
	}
	return PubKey(hex.EncodeToString(raw)), nil
}

// Valid reports whether p is well formed.
func (p PubKey) Valid() bool { return isHex(string(p), keySize) }

// Npub returns the bech32 form, or "" if p is malformed.
func (p PubKey) Npub() string {
	raw, err := hex.DecodeString(string(p))
	if err != nil || len(raw) != keySize {
		return ""
	}
	return encodeKey("npub", raw)
}

func (p PubKey) verify(digest []byte, signature string) error {
	if !p.Valid() || !isHex(signature, schnorr.SignatureSize) {
		return errors.New("the public key or signature is not lower-case hex of the right length")
	}
	rawKey, _ := hex.DecodeString(string(p))
	rawSig, _ := hex.DecodeString(signature)
	key, keyErr := schnorr.ParsePubKey(rawKey)
	sig, sigErr := schnorr.ParseSignature(rawSig)
	if keyErr != nil || sigErr != nil || !sig.Verify(digest, key) {
		return errors.New("the signature does not verify")
	}
	return nil
}

// SecretKey signs events. It is safe for concurrent use, and prints as a placeholder.
type SecretKey struct {
	key *btcec.PrivateKey
	// public is derived on first use, because the first curve operation builds a 10 ms table.
	public func() PubKey
}

func newSecretKey(key *btcec.PrivateKey) *SecretKey {
	return &SecretKey{key: key, public: sync.OnceValue(func() PubKey {
		return PubKey(hex.EncodeToString(schnorr.SerializePubKey(key.PubKey())))
	})}
}

// GenerateKey returns a new random key.
func GenerateKey() *SecretKey {
	key, err := btcec.NewPrivateKey()
	if err != nil {
		panic(err) // crypto/rand does not fail
	}
	return newSecretKey(key)
}

// ParseSecretKey reads hex in either case or an nsec, ignoring surrounding spaces and quotes.
// Its errors never repeat the input.
func ParseSecretKey(s string) (*SecretKey, error) {
	raw, err := decodeKey(s, "nsec")
	if err != nil {
		return nil, err
	}
	var scalar btcec.ModNScalar
	if overflow := scalar.SetByteSlice(raw); overflow || scalar.IsZero() {
		return nil, errors.New("outside the range of valid secret keys")
	}
	return newSecretKey(btcec.PrivKeyFromScalar(&scalar)), nil
}

// Public returns the key's public half.
func (k *SecretKey) Public() PubKey { return k.public() }

// Hex reveals the secret as hex.
func (k *SecretKey) Hex() string { return hex.EncodeToString(k.key.Serialize()) }

// Nsec reveals the secret as bech32.
func (k *SecretKey) Nsec() string { return encodeKey("nsec", k.key.Serialize()) }

// String keeps the secret out of formatted output.
func (k *SecretKey) String() string { return "[secret key]" }

// Sign returns e with its author, id and signature set, and dated now unless it has a date.
// Invalid UTF-8 is replaced first, as JSON encoding would do after the hash was taken.
func (k *SecretKey) Sign(e Event) Event {
	e.PubKey = k.Public()
	if e.CreatedAt == 0 {
		e.CreatedAt = Now()
	}
	e.Content = strings.ToValidUTF8(e.Content, "\uFFFD")
	tags := make(Tags, len(e.Tags))
	for i, tag := range e.Tags {
		tags[i] = make(Tag, len(tag))
		for j, value := range tag {
			tags[i][j] = strings.ToValidUTF8(value, "\uFFFD")
		}
	}
	e.Tags = tags
	sum := e.digest()
	e.ID, e.Sig = ID(hex.EncodeToString(sum[:])), k.sign(sum, randomAux())
	return e
}

// sign does not verify its own signature, which would take twice as long as making it. That optional
// check guards against faults in the hardware, as a random aux does too.
func (k *SecretKey) sign(digest, aux [32]byte) string {
	sig, err := schnorr.Sign(k.key, digest[:], schnorr.CustomNonce(aux), schnorr.FastSign())
	if err != nil {
		panic(err) // needs a zero key or a digest of the wrong size, which the types rule out
	}
	return hex.EncodeToString(sig.Serialize())
}

func randomAux() (aux [32]byte) {
	rand.Read(aux[:])
	return aux
}

func decodeKey(s, prefix string) ([]byte, error) {
	s = strings.ToLower(strings.TrimFunc(s, func(r rune) bool {
		return unicode.IsSpace(r) || strings.ContainsRune("\"'`“”‘’\uFEFF", r)
	}))
	if isHex(s, keySize) {
		return hex.DecodeString(s)
	}
	found, raw, err := bech32.DecodeToBase256(strings.TrimPrefix(s, "nostr:"))
	switch {
	case err == nil && found == prefix && len(raw) == keySize:
		return raw, nil
	case err == nil && found == "npub" && prefix == "nsec":
		return nil, errors.New("an npub is a public key; a secret key is an nsec or 64 hex digits")
	case err == nil && found == "nsec" && prefix == "npub":
		return nil, errors.New("an nsec is a secret key; a public key is an npub or 64 hex digits")
	case strings.HasPrefix(s, prefix+"1"):
		return nil, fmt.Errorf("the %s is damaged: its length or checksum is wrong", prefix)
	default:
		return nil, fmt.Errorf("expected a key that begins with %s1 or has 64 hex digits, got %d characters", prefix, len(s))
	}
}

func encodeKey(prefix string, raw []byte) string {
	s, err := bech32.EncodeFromBase256(prefix, raw)
	if err != nil {
		panic(err) // any bytes can be regrouped into 5 bits
	}
	return s
}
