package commandport_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"

	"github.com/picket/picket"
	"github.com/picket/picket/agent/commandport"
)

// A script sets a rule as it would on a Java service. With Config.Dashboard and
// Config.App the service would also appear in Sentinel's dashboard.
func Example() {
	g, err := picket.New(picket.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()
	port, err := commandport.Start(g, commandport.Config{Listen: "127.0.0.1:0"})
	if err != nil {
		log.Fatal(err)
	}
	defer port.Close()

	resp, err := http.PostForm("http://"+port.Addr().String()+"/setRules",
		url.Values{"type": {"flow"}, "data": {`[{"resource":"checkout","count":100}]`}})
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	answer, _ := io.ReadAll(resp.Body)
	fmt.Println(string(answer), g.Rules().Flow[0].Limit)
	// Output: success 100
}
