package nostr

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Attestation is a NIP-OA auth tag: an owner's signed statement that a key is their agent.
type Attestation struct {
	Owner      PubKey
	Conditions string
	Sig        string
}

// Attest vouches for agent under the given conditions, which may be empty.
func (k *SecretKey) Attest(agent PubKey, conditions string) (Attestation, error) {
	a := Attestation{Owner: k.Public(), Conditions: conditions}
	a.Sig = k.sign(a.digest(agent), randomAux())
	return a, a.Verify(agent)
}

// ParseAttestation reads the JSON form. It checks the shape only; see [Attestation.Verify].
func ParseAttestation(s string) (Attestation, error) {
	var tag Tag
	if err := json.Unmarshal([]byte(s), &tag); err != nil {
		return Attestation{}, errShape
	}
	return attestationOf(tag)
}

var errShape = errors.New(`expected the JSON array ["auth","<owner hex>","<conditions>","<signature hex>"]`)

func attestationOf(tag Tag) (Attestation, error) {
	if len(tag) != 4 || tag[0] != "auth" || !PubKey(tag[1]).Valid() || !isHex(tag[3], 64) {
		return Attestation{}, errShape
	}
	return Attestation{Owner: PubKey(tag[1]), Conditions: tag[2], Sig: tag[3]}, checkConditions(tag[2])
}

// Tag returns the attestation as an event tag.
func (a Attestation) Tag() Tag { return Tag{"auth", string(a.Owner), a.Conditions, a.Sig} }

// String returns the JSON form, as BUZZ_AUTH_TAG and the x-auth-tag header carry it.
func (a Attestation) String() string {
	return fmt.Sprintf(`["auth",%q,%q,%q]`, a.Owner, a.Conditions, a.Sig)
}

// Verify checks that the owner signed this attestation for agent. Like the relay, it checks the
// syntax of the conditions and does not evaluate them.
func (a Attestation) Verify(agent PubKey) error {
	if a.Owner == agent {
		return errors.New("a key cannot be its own owner")
	}
	if err := checkConditions(a.Conditions); err != nil {
		return err
	}
	sum := a.digest(agent)
	if a.Owner.verify(sum[:], a.Sig) != nil {
		return errors.New("the owner's signature is not for this agent's key")
	}
	return nil
}

// Owner returns the owner that the event's single, valid auth tag names, or "".
func (e *Event) Owner() PubKey {
	tags := e.Tags.Named("auth")
	if len(tags) != 1 {
		return ""
	}
	a, err := attestationOf(tags[0])
	if err != nil || a.Verify(e.PubKey) != nil {
		return ""
	}
	return a.Owner
}

func (a Attestation) digest(agent PubKey) [sha256.Size]byte {
	return sha256.Sum256([]byte("nostr:agent-auth:" + string(agent) + ":" + a.Conditions))
}

func checkConditions(conditions string) error {
	if conditions == "" {
		return nil
	}
	for clause := range strings.SplitSeq(conditions, "&") {
		if !isClause(clause, "kind=", 16) && !isClause(clause, "created_at<", 32) && !isClause(clause, "created_at>", 32) {
			return fmt.Errorf("condition %q is not kind=N, created_at<T or created_at>T", clause)
		}
	}
	return nil
}

func isClause(clause, prefix string, bits int) bool {
	digits, ok := strings.CutPrefix(clause, prefix)
	n, err := strconv.ParseUint(digits, 10, bits)
	return ok && err == nil && strconv.FormatUint(n, 10) == digits
}
