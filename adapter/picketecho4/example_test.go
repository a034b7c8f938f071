package picketecho4_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/picket/picket"
	"github.com/picket/picket/adapter/picketecho4"
)

func Example() {
	g, err := picket.New(picket.Config{Rules: picket.Rules{
		Flow: []picket.FlowRule{{Resource: "GET /orders/:id", Limit: 2, Per: time.Hour}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	router := echo.New()
	router.Use(picketecho4.Middleware(g, picketecho4.Options{}))
	router.GET("/orders/:id", func(c echo.Context) error { return c.String(http.StatusOK, "an order") })

	for range 3 {
		w := httptest.NewRecorder()
		router.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/orders/7", nil))
		fmt.Println(w.Code)
	}
	// Output:
	// 200
	// 200
	// 429
}
