package nostr

import (
	"encoding/csv"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	other "github.com/nbd-wtf/go-nostr"
	"pgregory.net/rapid"
)

func mustKey(t testing.TB, s string) *SecretKey {
	t.Helper()
	key, err := ParseSecretKey(s)
	if err != nil {
		t.Fatal(err)
	}
	return key
}

func TestBIP340Vectors(t *testing.T) {
	file, err := os.Open("testdata/bip340.csv")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	reader := csv.NewReader(file)
	reader.Comment = '#'
	rows, err := reader.ReadAll()
	if err != nil || len(rows) != 13 {
		t.Fatalf("%d vectors: %v", len(rows), err)
	}
	for i, row := range rows {
		secret, public, sig := row[0], PubKey(row[1]), row[4]
		aux, _ := hex.DecodeString(row[2])
		message, _ := hex.DecodeString(row[3])
		if err := public.verify(message, sig); (err == nil) != (row[5] == "true") {
			t.Errorf("vector %d: verify gave %v, want %s", i, err, row[5])
		}
		if secret == "" {
			continue
		}
		key := mustKey(t, secret)
		if got := key.sign([32]byte(message), [32]byte(aux)); got != sig || key.Public() != public {
			t.Errorf("vector %d: key %s signed %s", i, key.Public(), got)
		}
	}
}

func TestNIPOAVector(t *testing.T) {
	owner, agent := mustKey(t, fmt.Sprintf("%064x", 1)), mustKey(t, fmt.Sprintf("%064x", 2))
	const tag = `["auth","79be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798","kind=1&created_at<1713957000",` +
		`"8b7df2575caf0a108374f8471722b233c53f9ff827a8b0f91861966c3b9dd5cb2e189eae9f49d72187674c2f5bd244145e10ff86c9f257ffe65a1ee5f108b369"]`
	a, err := ParseAttestation(tag)
	if err != nil || a.Verify(agent.Public()) != nil || a.String() != tag {
		t.Fatalf("parsed %v, %v", a, err)
	}
	if a.Verify(GenerateKey().Public()) == nil {
		t.Error("the tag verifies for another agent")
	}
	e := agent.Sign(Event{CreatedAt: 1713956400, Kind: 1, Tags: Tags{a.Tag()}, Content: "owner-attested agent event"})
	if e.ID != "d892a65e7677e0554ebb70ee16deeb6a0727dba46450fb4bc001291d7bff971b" || e.Owner() != owner.Public() {
		t.Errorf("id %s, owner %s", e.ID, e.Owner())
	}
	if e.Tags = append(e.Tags, a.Tag()); e.Owner() != "" {
		t.Error("two auth tags name an owner")
	}
	for _, conditions := range []string{"kind=1&", "kind=01", "kind=65536", "kind= 1", "created_at=5", "kind=+1"} {
		if _, err := owner.Attest(agent.Public(), conditions); err == nil {
			t.Errorf("conditions %q were accepted", conditions)
		}
	}
	if _, err := owner.Attest(owner.Public(), ""); err == nil {
		t.Error("a key vouched for itself")
	}
}

func TestEventsAgreeWithASecondImplementation(t *testing.T) {
	key := GenerateKey()
	text := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.RuneFrom([]rune("<>&\u2028\u2029\"\\\b\f\n\r\t\v\x00\x1f\x7f/é😀"))))
	rapid.Check(t, func(t *rapid.T) {
		content, value := text.Draw(t, "content"), text.Draw(t, "tag")
		ours := key.Sign(Event{Kind: KindMessage, Content: content + "\xff", Tags: Tags{{"t", value}}})
		var theirs other.Event
		recode(t, ours, &theirs)
		if ok, err := theirs.CheckSignature(); !ok || theirs.GetID() != string(ours.ID) {
			t.Fatalf("they refuse our event: %v", err)
		}
		theirs.Content = content
		if err := theirs.Sign(key.Hex()); err != nil {
			t.Fatal(err)
		}
		recode(t, theirs, &ours)
		if err := ours.Verify(); err != nil {
			t.Fatalf("we refuse their event: %v", err)
		}
		if ours.Content += "x"; ours.Verify() == nil {
			t.Fatal("a changed event verifies")
		}
	})
}

func recode(t *rapid.T, from, to any) {
	raw, err := json.Marshal(from)
	if err == nil {
		err = json.Unmarshal(raw, to)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestKeysAsPeopleTypeThem(t *testing.T) {
	key := GenerateKey()
	for _, typed := range []string{key.Nsec(), strings.ToUpper(key.Hex()), ` "` + key.Nsec() + "\"\r\n", "\uFEFF'" + key.Hex() + "'"} {
		if mustKey(t, typed).Public() != key.Public() {
			t.Errorf("%q gave another key", typed)
		}
	}
	if got, err := ParsePubKey(" nostr:" + key.Public().Npub()); got != key.Public() {
		t.Errorf("npub gave %s, %v", got, err)
	}
	for typed, want := range map[string]string{
		key.Public().Npub(): "is a public key", key.Nsec()[:60]: "damaged", key.Hex()[1:]: "63 characters",
		strings.Repeat("0", 64): "range", strings.Repeat("f", 64): "range",
	} {
		if _, err := ParseSecretKey(typed); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), typed) {
			t.Errorf("%q gave %v, want %q", typed, err, want)
		}
	}
	if printed := fmt.Sprintf("%v %s %+v", key, key, key); strings.Count(printed, "[secret key]") != 3 {
		t.Errorf("the key prints as %s", printed)
	}
}

func TestThreadPosition(t *testing.T) {
	a, b := strings.Repeat("a", 64), strings.Repeat("b", 64)
	for _, c := range []struct {
		tags Tags
		want Thread
	}{
		{Tags{{"e", a, "", "reply"}}, Thread{ID(a), ID(a)}},
		{Tags{{"e", a, "", "root"}, {"e", b, "", "reply"}}, Thread{ID(a), ID(b)}},
		{Tags{{"e", a, "", "root"}}, Thread{}},
		{Tags{{"e", a}, {}, {"e", "x", "", "reply"}}, Thread{}},
	} {
		if got := (&Event{Tags: c.tags}).Thread(); got != c.want || (&Event{Tags: got.Tags()}).Thread() != got {
			t.Errorf("%v: got %v", c.tags, got)
		}
	}
}

func TestChannelIsTheOneTheRelayChose(t *testing.T) {
	const id, other = "3f6c1a52-8d47-4b0e-9a31-5c7e2d90b614", "6a9d3e10-c7b2-45f8-a4d6-19f08b52ce73"
	for _, tags := range []Tags{{{"h", id}, {"h", other}}, {{"h", "group"}, {"h", id}}, {{"h", strings.ToUpper(id)}}, {{"h", "{" + id + "}"}, {"h", other}}} {
		e := &Event{Tags: tags}
		if e.Channel() != id || (&Filter{Channels: []ChannelID{other, "group"}}).Matches(e) {
			t.Errorf("%v is in %s", tags, e.Channel())
		}
	}
	if got := (&Event{Tags: Tags{{"h", "Group"}}}).Channel(); got != "Group" {
		t.Errorf("a plain group id became %q", got)
	}
}
