package picketsql_test

import (
	"errors"
	"fmt"
	"log"
	"time"

	_ "modernc.org/sqlite"

	"github.com/picket/picket"
	"github.com/picket/picket/adapter/picketsql"
)

func Example() {
	g, err := picket.New(picket.Config{Rules: picket.Rules{
		Flow: []picket.FlowRule{{Resource: "SELECT upper(?)", Limit: 2, Per: time.Hour}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	db, err := picketsql.Open(g, "sqlite", ":memory:", picketsql.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	for _, query := range []string{"SELECT upper('a')", "SELECT upper('b')", "SELECT upper('c')"} {
		var text string
		if err := db.QueryRow(query).Scan(&text); errors.Is(err, picket.ErrBlocked) {
			text = "refused"
		}
		fmt.Println(text)
	}
	// Output:
	// A
	// B
	// refused
}

func ExampleStatement() {
	fmt.Println(picketsql.Statement("SELECT * FROM orders WHERE state = 'new' AND id IN ($1, $2)"))
	// Output: SELECT * FROM orders WHERE state = ? AND id IN (?)
}
