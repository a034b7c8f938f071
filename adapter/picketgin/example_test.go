package picketgin_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/picket/picket"
	"github.com/picket/picket/adapter/picketgin"
)

func Example() {
	g, err := picket.New(picket.Config{Rules: picket.Rules{
		Flow: []picket.FlowRule{{Resource: "GET /orders/:id", Limit: 2, Per: time.Hour}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.Use(picketgin.Middleware(g, picketgin.Options{}))
	router.GET("/orders/:id", func(c *gin.Context) { c.String(http.StatusOK, "an order") })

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
