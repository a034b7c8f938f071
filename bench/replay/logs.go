package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"time"
)

const agent = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"

// A request is one line of a made-up log.
type request struct {
	end                  time.Time
	client, method, path string
	status               int
	seconds              float64
}

// shop returns the i-th request of a site that takes 1,000 a second from 20,000
// clients, one of which sends a tenth. Stamps are up to 2 s out of order.
func shop(random *rand.Rand, i int) request {
	start := time.Date(2026, time.March, 2, 9, 0, 0, 0, time.UTC)
	r := request{
		end:    start.Add(time.Duration(i-random.IntN(2000)) * time.Millisecond),
		client: address(random.IntN(20_000)), method: "GET", status: 200, seconds: random.ExpFloat64() * 0.04,
	}
	if random.IntN(10) == 0 {
		r.client = "203.0.113.9"
	}
	if random.IntN(100) == 0 {
		r.status = 502
	}
	switch pick := random.IntN(10); {
	case pick < 4:
		r.path = fmt.Sprintf("/api/orders/%d", random.IntN(1e6))
	case pick < 6:
		r.path = fmt.Sprintf("/api/search?q=item%d&page=2", random.IntN(1000))
	case pick < 7:
		r.method, r.path = "POST", "/login"
	default:
		r.path = "/pages/" + word(random.IntN(200))
	}
	return r
}

// quiet is the shop at 2 requests a second, so that nearly each turns a window.
func quiet(random *rand.Rand, i int) request {
	r := shop(random, i)
	r.end = r.end.Add(time.Duration(i) * 499 * time.Millisecond)
	return r
}

// crowd gives every request a path and a client of its own.
func crowd(random *rand.Rand, i int) request {
	r := shop(random, i)
	r.client, r.method, r.path = address(i), "GET", "/pages/"+word(i)
	return r
}

func address(n int) string { return fmt.Sprintf("10.%d.%d.%d", n>>16&255, n>>8&255, n&255) }

// word spells n in letters, which the proxy does not fold as it does an id.
func word(n int) string {
	letter := string(rune('a' + n%26))
	if n < 26 {
		return letter
	}
	return word(n/26) + letter
}

func writeCombined(w io.Writer, r request) {
	fmt.Fprintf(w, "%s - - [%s] \"%s %s HTTP/1.1\" %d 5120 \"https://shop.example/\" \"%s\" %.3f\n",
		r.client, r.end.Format("02/Jan/2006:15:04:05 -0700"), r.method, r.path, r.status, agent, r.seconds)
}

func writeJSON(w io.Writer, r request) {
	fmt.Fprintf(w, `{"time_iso8601":"%s","remote_addr":"%s","remote_user":"","request_method":"%s","request_uri":"%s","status":%d,`+
		`"body_bytes_sent":5120,"request_time":%.3f,"http_referer":"https://shop.example/","http_user_agent":"%s"}`+"\n",
		r.end.Format(time.RFC3339), r.client, r.method, r.path, r.status, r.seconds, agent)
}
