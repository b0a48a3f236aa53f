package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/record"
	"buzz-hermes-acp/runtime/store"
)

// history prints what listing a short and a very long record takes.
func (b *bench) history() {
	const short, long = 1000, 1_000_000
	env := b.saying("pong")
	env.Spawn().Exchange("", "create the state")
	entry := check.Must(record.Decode([]byte(env.MustRun("", "history", "--json").Stdout)))
	db, body, stored := store.New(filepath.Dir(env.State.File())), record.Encode(entry), 1
	defer db.Close()
	forms, costs := [][]string{{"--json"}, {"--by", "person"}}, map[int][]cost{}
	for _, size := range []int{short, long} {
		mustSucceed(db.Write(func(tx *store.Tx) {
			for ; stored < size; stored++ {
				at := entry.Time.Add(time.Duration(stored-long) * time.Second)
				store.RecordsIn(tx).Put(store.Record{At: store.MillisOf(at), ID: fmt.Sprint(stored), Body: body}, "")
			}
		}))
		for i, form := range forms {
			costs[i] = append(costs[i], b.oneShot(env, "", append([]string{"history"}, form...)...))
		}
	}
	for i, form := range forms {
		c := costs[i]
		row("`history "+strings.Join(form, " ")+"`", fmt.Sprintf("%d, %d", short, long),
			fmt.Sprintf("%.0f, %.0f ms", c[0].time, c[1].time), fmt.Sprintf("%.0f, %.0f MiB", c[0].peak, c[1].peak))
	}
}
