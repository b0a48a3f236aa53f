package store

import (
	"math"
	"strings"
	"testing"
)

func TestHistoryIsKeptPerSession(t *testing.T) {
	db := New(t.TempDir())
	defer db.Close()
	err := db.Write(func(tx *Tx) {
		expect := func(session SessionID, before int64, limit int, want string) {
			t.Helper()
			var got []string
			for _, row := range HistoryIn(tx).Before(session, before, limit) {
				got = append(got, string(row.Message))
			}
			if strings.Join(got, " ") != want {
				t.Errorf("session %s has %q, want %q", session, got, want)
			}
		}
		var last int64
		for _, text := range []string{"1", "2", "3", "4"} {
			HistoryIn(tx).Add("other", []byte("o"+text))
			last = HistoryIn(tx).Add("mine", []byte(text))
		}
		expect("mine", last, 2, "3 2")

		HistoryIn(tx).Update("mine", HistoryRow{last, []byte("four")})
		HistoryIn(tx).Update("other", HistoryRow{last, []byte("not its row")})
		HistoryIn(tx).Trim("mine", 9)
		expect("mine", math.MaxInt64, 9, "four 3 2 1")
		HistoryIn(tx).Trim("mine", 2)
		expect("mine", math.MaxInt64, 9, "four 3")
		HistoryIn(tx).Trim("mine", 0)
		expect("mine", math.MaxInt64, 9, "")
		expect("other", math.MaxInt64, 9, "o4 o3 o2 o1")
	})
	if err != nil {
		t.Fatal(err)
	}
}
