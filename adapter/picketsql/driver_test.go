package picketsql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/picket/picket/adapter/internal/adaptertest"
	"github.com/picket/picket/adapter/picketsql"
)

// A fake is a database that notes what is asked of it. Its connections have the
// optional interfaces of one age of drivers.
type fake struct {
	age   string // "bare", "old" or "full"
	asked []string
	stale int // how many statements find a bad connection
}

func (f *fake) note(what ...any)      { f.asked = append(f.asked, fmt.Sprintln(what...)) }
func (f *fake) Driver() driver.Driver { return nil }
func (f *fake) Close() error          { f.note("close connector"); return nil }

func (f *fake) Connect(context.Context) (driver.Conn, error) {
	f.note("connect")
	bare := bareConn{f}
	return map[string]driver.Conn{"bare": bare, "old": oldConn{bare}, "full": fullConn{bare}}[f.age], nil
}

type bareConn struct{ *fake }

func (c bareConn) Close() error              { c.note("close"); return nil }
func (c bareConn) Begin() (driver.Tx, error) { c.note("begin"); return c, nil }
func (c bareConn) Commit() error             { c.note("commit"); return nil }
func (c bareConn) Rollback() error           { c.note("rollback"); return nil }

func (c bareConn) Prepare(query string) (driver.Stmt, error) {
	if c.note("prepare", query); query == "bad" {
		return nil, errors.New("syntax error")
	}
	return bareStmt(c), nil
}

type bareStmt struct{ *fake }

func (s bareStmt) Close() error  { s.note("close statement"); return nil }
func (s bareStmt) NumInput() int { return -1 }

func (s bareStmt) Exec(args []driver.Value) (driver.Result, error) {
	if s.note("run", args); s.stale > 0 {
		s.stale--
		return nil, driver.ErrBadConn
	}
	return driver.RowsAffected(1), nil
}

func (s bareStmt) Query(args []driver.Value) (driver.Rows, error) {
	s.note("read", args)
	return bareRows{}, nil
}

type bareRows struct{}

func (bareRows) Columns() []string         { return []string{"a"} }
func (bareRows) Close() error              { return nil }
func (bareRows) Next([]driver.Value) error { return io.EOF }

type oldConn struct{ bareConn }

func (c oldConn) Exec(_ string, args []driver.Value) (driver.Result, error) {
	return bareStmt(c.bareConn).Exec(args)
}

func (c oldConn) Query(_ string, args []driver.Value) (driver.Rows, error) {
	return bareStmt(c.bareConn).Query(args)
}

// A fullConn skips direct statements, as MySQL's driver does those with arguments.
type fullConn struct{ bareConn }

type point struct{ x, y int }

func (c fullConn) Ping(context.Context) error         { c.note("ping"); return nil }
func (c fullConn) ResetSession(context.Context) error { c.note("reset"); return nil }
func (c fullConn) IsValid() bool                      { c.note("valid"); return true }

func (c fullConn) CheckNamedValue(v *driver.NamedValue) error {
	if _, ok := v.Value.(point); ok {
		return nil
	}
	return driver.ErrSkip
}

func (c fullConn) BeginTx(_ context.Context, opts driver.TxOptions) (driver.Tx, error) {
	c.note("begin", opts)
	return c, nil
}

func (c fullConn) ExecContext(context.Context, string, []driver.NamedValue) (driver.Result, error) {
	return nil, driver.ErrSkip
}

func (c fullConn) QueryContext(context.Context, string, []driver.NamedValue) (driver.Rows, error) {
	return nil, driver.ErrSkip
}

func (c fullConn) PrepareContext(_ context.Context, query string) (driver.Stmt, error) {
	_, err := c.Prepare(query)
	return fullStmt{bareStmt(c.bareConn)}, err
}

type fullStmt struct{ bareStmt }

func (s fullStmt) NumInput() int                             { return 1 }
func (s fullStmt) ColumnConverter(int) driver.ValueConverter { return driver.String }

func (s fullStmt) QueryContext(_ context.Context, args []driver.NamedValue) (driver.Rows, error) {
	s.note("read", args)
	return &fullRows{more: true}, nil
}

type fullRows struct {
	bareRows
	more bool
}

func (r *fullRows) HasNextResultSet() bool                          { return r.more }
func (r *fullRows) NextResultSet() error                            { r.more = false; return nil }
func (*fullRows) ColumnTypeScanType(int) reflect.Type               { return reflect.TypeFor[int]() }
func (*fullRows) ColumnTypeDatabaseTypeName(int) string             { return "DECIMAL" }
func (*fullRows) ColumnTypeLength(int) (int64, bool)                { return 9, true }
func (*fullRows) ColumnTypeNullable(int) (bool, bool)               { return true, true }
func (*fullRows) ColumnTypePrecisionScale(int) (int64, int64, bool) { return 8, 2, true }

// exercise notes, among what the driver is asked, what its user sees.
func (f *fake) exercise(db *sql.DB) {
	f.note(db.Ping())
	for _, arg := range []any{7, point{1, 2}, sql.Named("n", 1), make(chan int)} {
		_, err := db.Exec("q", arg)
		f.note(err == nil)
	}
	rows := must(db.Query("q", true))
	column := must(rows.ColumnTypes())[0]
	f.note(column.ScanType(), column.DatabaseTypeName(), fmt.Sprint(column.Length()), fmt.Sprint(column.Nullable()), fmt.Sprint(column.DecimalSize()))
	f.note(rows.Next(), rows.NextResultSet(), rows.Next(), rows.Err(), rows.Close())
	for _, opts := range []*sql.TxOptions{nil, {ReadOnly: true}} {
		if tx, err := db.BeginTx(context.Background(), opts); err == nil {
			f.note(tx.Commit())
		}
	}
	f.note(db.Close())
}

func TestDriverAndUserSeeNoDifference(t *testing.T) {
	for _, age := range []string{"bare", "old", "full"} {
		direct, wrapped := &fake{age: age}, &fake{age: age}
		g := adaptertest.NewGuard(t, "")
		direct.exercise(sql.OpenDB(direct))
		wrapped.exercise(sql.OpenDB(picketsql.Connector(g.Guard, wrapped, picketsql.Options{})))
		if !slices.Equal(direct.asked, wrapped.asked) {
			t.Errorf("%s driver:\ndirect  %q\nwrapped %q", age, direct.asked, wrapped.asked)
		}
		if got := g.Counts("q"); got.InFlight != 0 {
			t.Errorf("%s driver: %+v", age, got)
		}

		conn := must(picketsql.Connector(g.Guard, wrapped, picketsql.Options{}).Connect(t.Context()))
		_, resets := conn.(driver.SessionResetter)
		_, validates := conn.(driver.Validator)
		if resets != (age == "full") || validates != resets {
			t.Errorf("%s driver: resets %v, validates %v", age, resets, validates)
		}
	}
}

func TestSkippedStatementIsOneCall(t *testing.T) {
	for _, age := range []string{"bare", "full"} {
		f, g := &fake{age: age}, adaptertest.NewGuard(t, "flow: [{resource: q, limit: 42}]")
		db := sql.OpenDB(picketsql.Connector(g.Guard, f, picketsql.Options{}))
		must(db.Exec("q", 1))
		must(db.Query("q", 1)).Close()
		tx := must(db.Begin())
		var sharing sync.WaitGroup
		for range 40 {
			sharing.Go(func() { must(tx.Exec("q", 1)) })
		}
		sharing.Wait()
		f.asked = nil
		_, err := tx.Exec("q", 1)
		if refused(t, err); f.asked != nil {
			t.Errorf("a refused statement reached the driver: %q", f.asked)
		}
		g.Expect("q", counts{Passed: 42, Blocked: 1})

		_, _ = tx.Exec("bad", 1)
		g.Expect("bad", counts{Passed: 1, Failed: 1})
		must(0, tx.Rollback())
		db.Close()
	}
}

func TestStatementThatNeverRanIsNoFailure(t *testing.T) {
	f, g := &fake{age: "full", stale: 1}, adaptertest.NewGuard(t, "")
	db := sql.OpenDB(picketsql.Connector(g.Guard, f, picketsql.Options{}))
	defer db.Close()
	must(db.Exec("stale", 1))
	g.Expect("stale", counts{Passed: 2, Ignored: 1})
	if _, err := db.Exec("two", 1, 2); err == nil {
		t.Fatal("the statement takes one argument")
	}
	g.Expect("two", counts{Passed: 1, Ignored: 1})
}
