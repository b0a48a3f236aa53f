// Package nostr holds the parts of Nostr that Buzz uses: keys, events, filters and owner
// attestations. It does no I/O.
package nostr

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strconv"
	"time"
)

// ID is an event id: 64 lower-case hex digits.
type ID string

// Valid reports whether id is well formed.
func (id ID) Valid() bool { return isHex(string(id), sha256.Size) }

// Timestamp is a time in Unix seconds.
type Timestamp int64

// Now returns the current time.
func Now() Timestamp { return Timestamp(time.Now().Unix()) }

// Time returns t in UTC.
func (t Timestamp) Time() time.Time { return time.Unix(int64(t), 0).UTC() }

// Event is a NIP-01 event.
type Event struct {
	ID        ID        `json:"id"`
	PubKey    PubKey    `json:"pubkey"`
	CreatedAt Timestamp `json:"created_at"`
	Kind      Kind      `json:"kind"`
	Tags      Tags      `json:"tags"`
	Content   string    `json:"content"`
	Sig       string    `json:"sig"`
}

// Hash computes the id that the event's fields give.
func (e *Event) Hash() ID {
	sum := e.digest()
	return ID(hex.EncodeToString(sum[:]))
}

// Verify checks the id and the signature.
func (e *Event) Verify() error {
	sum := e.digest()
	if hex.EncodeToString(sum[:]) != string(e.ID) {
		return errors.New("the event's id does not match its fields")
	}
	return e.PubKey.verify(sum[:], e.Sig)
}

// digest serialises by hand: encoding/json escapes U+2028 and U+2029, which changes the hash.
func (e *Event) digest() [sha256.Size]byte {
	b := make([]byte, 0, 512+len(e.Content))
	b = append(b, "[0,"...)
	b = append(appendString(b, string(e.PubKey)), ',')
	b = append(strconv.AppendInt(b, int64(e.CreatedAt), 10), ',')
	b = append(strconv.AppendInt(b, int64(e.Kind), 10), ",["...)
	for i, tag := range e.Tags {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(b, '[')
		for j, value := range tag {
			if j > 0 {
				b = append(b, ',')
			}
			b = appendString(b, value)
		}
		b = append(b, ']')
	}
	b = append(b, "],"...)
	return sha256.Sum256(append(appendString(b, e.Content), ']'))
}

func appendString(b []byte, s string) []byte {
	const digits = "0123456789abcdef"
	b = append(b, '"')
	for i := range len(s) {
		switch c := s[i]; {
		case c == '"' || c == '\\':
			b = append(b, '\\', c)
		case c >= 0x20:
			b = append(b, c)
		case c >= '\b' && c <= '\r' && c != '\v':
			b = append(b, '\\', "btn.fr"[c-'\b'])
		default:
			b = append(b, '\\', 'u', '0', '0', digits[c>>4], digits[c&0xf])
		}
	}
	return append(b, '"')
}

// SortOldestFirst orders events by time, keeping the given order within a second.
func SortOldestFirst(events []Event) {
	slices.SortStableFunc(events, func(a, b Event) int { return cmp.Compare(a.CreatedAt, b.CreatedAt) })
}

func isHex(s string, size int) bool {
	if len(s) != 2*size {
		return false
	}
	for i := range len(s) {
		if c := s[i]; (c < '0' || c > '9') && (c < 'a' || c > 'f') {
			return false
		}
	}
	return true
}
