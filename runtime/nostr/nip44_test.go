package nostr

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/nbd-wtf/go-nostr/nip44"

	"buzz-hermes-acp/runtime/check"
)

func TestBothKeysReadWhatEitherEncrypts(t *testing.T) {
	ann, bob := GenerateKey(), GenerateKey()
	anns, bobs := check.Must(ann.ConversationKey(bob.Public())), check.Must(bob.ConversationKey(ann.Public()))
	for length, padded := range map[int]int{1: 32, 32: 32, 33: 64, 256: 256, 257: 320, 1025: 1280, MaxPlaintext: 65536} {
		text := bytes.Repeat([]byte("x"), length)
		content := check.Must(anns.Encrypt(text))
		check.Equal(t, "the text", check.Must(bobs.Decrypt(content)), text)
		check.Equal(t, "the size", len(content), base64.StdEncoding.EncodedLen(padded+67))
		check.Equal(t, "a second ciphertext is the same", check.Must(anns.Encrypt(text)) == content, false)
	}
	check.Equal(t, "printed", fmt.Sprint(anns), "[conversation key]")
}

func TestGoNostrReadsOurCiphertextAndWeReadItsOwn(t *testing.T) {
	ann, bob := GenerateKey(), GenerateKey()
	ours, theirs := check.Must(ann.ConversationKey(bob.Public())), check.Must(nip44.GenerateConversationKey(string(ann.Public()), bob.Hex()))
	for _, length := range []int{1, 32, 33, 257, 1025, 40_000, MaxPlaintext} {
		text := strings.Repeat("x", length)
		check.Equal(t, "what it reads", check.Must(nip44.Decrypt(check.Must(ours.Encrypt([]byte(text))), theirs)), text)
		content := check.Must(nip44.Encrypt(text, theirs))
		check.Equal(t, "what we read", string(check.Must(ours.Decrypt(content))), text)
	}
}

func TestWhatCannotBeEncryptedOrDecrypted(t *testing.T) {
	ann := GenerateKey()
	key := check.Must(ann.ConversationKey(GenerateKey().Public()))
	for _, length := range []int{0, MaxPlaintext + 1} {
		_, err := key.Encrypt(make([]byte, length))
		check.Contains(t, fmt.Sprint(err), "cannot encrypt")
	}
	_, err := ann.ConversationKey(PubKey(strings.Repeat("f", 64)))
	check.Contains(t, fmt.Sprint(err), "not a public key")

	content := check.Must(key.Encrypt([]byte("hello")))
	_, err = check.Must(ann.ConversationKey(ann.Public())).Decrypt(content)
	check.Contains(t, fmt.Sprint(err), "for other keys")
	bad := []string{"", content[:100], "#" + content[1:], "Ag==" + strings.Repeat("\n", 200), strings.Repeat("A", MaxCiphertext+4)}
	for i := range check.Must(base64.StdEncoding.DecodeString(content)) {
		data := check.Must(base64.StdEncoding.DecodeString(content))
		data[i] ^= 1
		bad = append(bad, base64.StdEncoding.EncodeToString(data))
	}
	for _, content := range bad {
		if text, err := key.Decrypt(content); err == nil {
			t.Errorf("%.140q gave %q", content, text)
		}
	}
}

// vector has the fields of every sort of case in NIP-44's published test vectors.
type vector struct {
	Sec1, Sec2, Pub2, Nonce, Plaintext, Payload, Pattern, Note string
	Repeat                                                     int

	Key          string   `json:"conversation_key"`
	CipherKey    string   `json:"chacha_key"`
	CipherNonce  string   `json:"chacha_nonce"`
	MACKey       string   `json:"hmac_key"`
	PayloadHash  string   `json:"payload_sha256"`
	MessageCases []vector `json:"keys"`
}

func (v vector) key() *ConversationKey {
	return &ConversationKey{[sha256.Size]byte(check.Must(hex.DecodeString(v.Key)))}
}

func (v vector) nonce() []byte { return check.Must(hex.DecodeString(v.Nonce)) }

func TestThePublishedVectorsOfNIP44(t *testing.T) {
	path := os.Getenv("NIP44_VECTORS")
	if path == "" {
		t.Skip("NIP44_VECTORS does not name the file of NIP-44's test vectors")
	}
	type cases struct {
		Keys        []vector `json:"get_conversation_key"`
		MessageKeys vector   `json:"get_message_keys"`
		Paddings    [][2]int `json:"calc_padded_len"`
		Short       []vector `json:"encrypt_decrypt"`
		Long        []vector `json:"encrypt_decrypt_long_msg"`
		Lengths     []int    `json:"encrypt_msg_lengths"`
		Decrypt     []vector
	}
	var file struct {
		V2 struct{ Valid, Invalid cases }
	}
	check.NoError(t, json.Unmarshal(check.Must(os.ReadFile(path)), &file))
	valid, invalid := file.V2.Valid, file.V2.Invalid
	counts := []int{
		len(valid.Keys), len(valid.MessageKeys.MessageCases), len(valid.Paddings), len(valid.Short), len(valid.Long),
		len(invalid.Lengths), len(invalid.Keys), len(invalid.Decrypt),
	}
	t.Log("cases of each sort:", counts)
	check.Equal(t, "a sort has no cases", slices.Contains(counts, 0), false)

	for _, v := range valid.Keys {
		check.Equal(t, "the key of "+v.Sec1, check.Must(check.Must(ParseSecretKey(v.Sec1)).ConversationKey(PubKey(v.Pub2))).secret, v.key().secret)
	}
	for _, v := range valid.MessageKeys.MessageCases {
		keys := valid.MessageKeys.key().messageKeys(v.nonce())
		check.Equal(t, "message keys", fmt.Sprintf("%x %x %x", keys.cipherKey, keys.cipherNonce, keys.macKey), v.CipherKey+" "+v.CipherNonce+" "+v.MACKey)
	}
	for _, pair := range valid.Paddings {
		check.Equal(t, fmt.Sprint(pair[0], " padded"), paddedLength(pair[0]), pair[1])
	}
	for _, v := range valid.Short {
		first, second := check.Must(ParseSecretKey(v.Sec1)), check.Must(ParseSecretKey(v.Sec2))
		check.Equal(t, "ciphertext", check.Must(check.Must(first.ConversationKey(second.Public())).encrypt([]byte(v.Plaintext), v.nonce())), v.Payload)
		check.Equal(t, "text", string(check.Must(check.Must(second.ConversationKey(first.Public())).Decrypt(v.Payload))), v.Plaintext)
	}
	for _, v := range valid.Long {
		text := bytes.Repeat([]byte(v.Pattern), v.Repeat)
		content := check.Must(v.key().encrypt(text, v.nonce()))
		check.Equal(t, "the hash of the ciphertext", fmt.Sprintf("%x", sha256.Sum256([]byte(content))), v.PayloadHash)
		check.Equal(t, "text", check.Must(v.key().Decrypt(content)), text)
	}
	for _, length := range invalid.Lengths {
		_, err := valid.MessageKeys.key().Encrypt(make([]byte, length))
		check.Equal(t, fmt.Sprint(length, " bytes are refused"), err != nil, true)
	}
	for _, v := range invalid.Keys {
		key, err := ParseSecretKey(v.Sec1)
		if err == nil {
			_, err = key.ConversationKey(PubKey(v.Pub2))
		}
		check.Equal(t, v.Note+" is refused", err != nil, true)
	}
	for _, v := range invalid.Decrypt {
		_, err := v.key().Decrypt(v.Payload)
		check.Equal(t, v.Note+" is refused", err != nil, true)
	}
}
