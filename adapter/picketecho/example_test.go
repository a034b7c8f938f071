package picketecho_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/labstack/echo/v5"

	"github.com/picket/picket"
	"github.com/picket/picket/adapter/picketecho"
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
	router.Use(picketecho.Middleware(g, picketecho.Options{}))
	router.GET("/orders/:id", func(c *echo.Context) error { return c.String(http.StatusOK, "an order") })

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
