package store

import (
	"context"
	"database/sql"
)

// Tx is a transaction. Each table has a small type that reads and writes it through one: see [ClaimsIn], for example.
// The methods of those types return no errors: after the first failure they do nothing and return zero
// values, and the transaction is rolled back and reports that failure.
type Tx struct {
	connection *connection
	err        error
	callbacks  []func()
}

// Fail makes the transaction roll back and report err, unless err is nil or it has failed already.
func (tx *Tx) Fail(err error) {
	if tx.err == nil {
		tx.err = err
	}
}

// OnCommit has callback called once the transaction's writes are visible, and never if it fails.
// The callback may use the store.
func (tx *Tx) OnCommit(callback func()) { tx.callbacks = append(tx.callbacks, callback) }

func (tx *Tx) prepare(query string) *sql.Stmt {
	statement := tx.connection.statements[query]
	if statement == nil && tx.err == nil {
		statement, tx.err = tx.connection.conn.PrepareContext(context.Background(), query)
		if tx.err == nil {
			tx.connection.statements[query] = statement
		}
	}
	return statement
}

// exec returns the number of rows changed.
func (tx *Tx) exec(query string, args ...any) int {
	statement := tx.prepare(query)
	if tx.err != nil {
		return 0
	}
	var result sql.Result
	if result, tx.err = statement.Exec(args...); tx.err != nil {
		return 0
	}
	var changed int64
	changed, tx.err = result.RowsAffected()
	return int(changed)
}

// all scans every row into the fields that columns names.
func all[T any](tx *Tx, columns func(*T) []any, query string, args ...any) []T {
	statement := tx.prepare(query)
	if tx.err != nil {
		return nil
	}
	var rows *sql.Rows
	if rows, tx.err = statement.Query(args...); tx.err != nil {
		return nil
	}
	defer rows.Close()
	var found []T
	for rows.Next() {
		var row T
		if tx.err = rows.Scan(columns(&row)...); tx.err != nil {
			return nil
		}
		found = append(found, row)
	}
	tx.err = rows.Err()
	return found
}

func first[T any](tx *Tx, columns func(*T) []any, query string, args ...any) (row T, ok bool) {
	if rows := all(tx, columns, query, args...); len(rows) > 0 {
		return rows[0], true
	}
	return row, false
}

func column[T any](tx *Tx, query string, args ...any) []T { return all(tx, whole[T], query, args...) }

func value[T any](tx *Tx, query string, args ...any) T {
	v, _ := first(tx, whole[T], query, args...)
	return v
}

func whole[T any](v *T) []any { return []any{v} }
