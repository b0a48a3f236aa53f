package runtime

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"

	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/textutil"
)

// The bounds on what is kept of a session's denials.
const (
	maxDenials       = 20
	maxDeniedCommand = 200
)

// Denial is a command that was denied although no person said no. Its JSON is part of the state's format.
type Denial struct {
	At      float64 `json:"at"` // when approval was asked for, in seconds on the backend's clock
	Command string  `json:"command"`
	Because string  `json:"because"`
	// ToldIn is the key of the request whose input gave the model the reason, if one has.
	ToldIn string `json:"told_in,omitempty"`

	seq int64 // the number of its row
}

func (d Denial) encode() []byte {
	message, _ := json.Marshal(d) // a time that was read from JSON always encodes
	return message
}

// Deny records a denial, so that later turns can tell the model the reason.
func (j Journal) Deny(d Denial) error {
	return j.write(func(tx *store.Tx) {
		d.Command = textutil.OneLine(j.mask(d.Command), maxDeniedCommand)
		store.HistoryIn(tx).Add(store.DenialsOf(j.session), d.encode())
		store.HistoryIn(tx).Trim(store.DenialsOf(j.session), maxDenials)
	})
}

// Denials returns the session's latest denials, oldest first.
func (j Journal) Denials() (denials []Denial, err error) {
	if j.db == nil {
		return nil, nil
	}
	err = j.db.Read(func(tx *store.Tx) { denials = j.denials(tx) })
	return denials, err
}

// MarkDenialsTold records that the request with a key has told the model of the denials so far.
func (j Journal) MarkDenialsTold(key string) error {
	return j.write(func(tx *store.Tx) {
		for _, d := range j.denials(tx) {
			d.ToldIn = cmp.Or(d.ToldIn, key)
			store.HistoryIn(tx).Update(store.DenialsOf(j.session), store.HistoryRow{Seq: d.seq, Message: d.encode()})
		}
	})
}

func (j Journal) denials(tx *store.Tx) (denials []Denial) {
	for _, row := range slices.Backward(store.HistoryIn(tx).Before(store.DenialsOf(j.session), math.MaxInt64, maxDenials)) {
		d := Denial{seq: row.Seq}
		if json.Unmarshal(row.Message, &d) == nil {
			denials = append(denials, d)
		}
	}
	return denials
}
