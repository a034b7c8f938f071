package whatif

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/picket/picket"
	"github.com/picket/picket/internal/accesslog"
	"github.com/picket/picket/internal/gateway"
	"github.com/picket/picket/internal/httpguard"
	"github.com/picket/picket/internal/replay"
	"github.com/picket/picket/internal/route"
)

// maxInFlight bounds the requests that a replay holds open.
const maxInFlight = 50_000

var errServerError = errors.New("the status is 500 or above")

// A visit is a logged request, in the forms that a Guard and a report need. It is
// valid until the next one.
type visit struct {
	*accesslog.Request
	http                http.Request
	client, caller, key string
	resources           []string
	entrance            string
}

// latency is how long the proxy counts the request as in flight. For a WebSocket
// that is only the handshake, which a log does not time.
func (v *visit) latency() time.Duration {
	if v.Status == http.StatusSwitchingProtocols {
		return 0
	}
	return v.Latency
}

func (v *visit) outcome() error {
	switch {
	case v.Status == accesslog.NoAnswer:
		return context.Canceled
	case v.Status >= http.StatusInternalServerError:
		return errServerError
	}
	return nil
}

func (v *visit) field(f Field) string {
	switch {
	case f.header != "":
		return v.http.Header.Get(f.header)
	case f.user:
		return v.User
	}
	return v.client
}

// A source is what was learnt of a log by reading it.
type source struct {
	accesslog.Summary
	// headers has those that some line had, in canonical form.
	headers                    map[string]bool
	hasHost, hasCaller, hasKey bool
}

// readVisits calls each with the requests of a log, named as p's proxy names them.
func (p *player) readVisits(ctx context.Context, text io.Reader, o Options, each func(*visit) error) (source, error) {
	names := o.headers()
	for _, rule := range p.timeline.Guard.Rules().Gateway {
		switch rule.By {
		case picket.ByHeader:
			names = append(names, rule.Name)
		case picket.ByCookie:
			names = append(names, "Cookie")
		}
	}
	for i, name := range names {
		names[i] = http.CanonicalHeaderKey(name)
	}
	s := source{headers: map[string]bool{}}
	v := &visit{http: http.Request{URL: new(url.URL), Header: http.Header{}}}
	var err error
	options := accesslog.Options{Headers: names, LatencyUnit: o.LatencyUnit, Progress: o.Progress}
	s.Summary, err = accesslog.Read(ctx, text, options, func(r *accesslog.Request) error {
		v.Request, v.client = r, r.Client
		v.http.Host, v.http.URL.RawQuery, v.http.RemoteAddr = r.Host, r.Query, r.Client
		clear(v.http.Header)
		for i, value := range r.Headers {
			if value != "" {
				v.http.Header[names[i]], s.headers[names[i]] = r.Headers[i:i+1], true
			}
		}
		if o.Trusted.Sent(&v.http) {
			v.client = o.Trusted.ClientIP(&v.http)
		}
		v.caller, v.key = v.field(o.Caller), v.field(o.Key)
		s.hasHost, s.hasCaller, s.hasKey = s.hasHost || r.Host != "", s.hasCaller || v.caller != "", s.hasKey || v.key != ""
		v.resources, v.entrance = p.proxy.Resources(v.resources[:0], route.Request{Method: r.Method, Host: r.Host, Path: r.Path})
		return each(v)
	})
	return s, err
}

// A player is a proxy on a virtual clock, which forwards nothing.
type player struct {
	timeline *replay.Timeline
	proxy    *gateway.Proxy
	gate     *httpguard.Gate
	// Origins cost a node for each caller, so they are set only if a rule reads them.
	origins   bool
	entrances map[string]context.Context
	landed    []*flight
	cutShort  int64
}

func newPlayer(rules picket.Rules, routes []gateway.Route) (*player, error) {
	unknownHost := func() picket.HostLoad { return picket.HostLoad{Load: -1, CPU: -1} }
	timeline, err := replay.NewTimeline(time.Unix(0, 0), picket.Config{Rules: rules, Host: unknownHost})
	if err != nil {
		return nil, err
	}
	proxy, err := gateway.New(timeline.Guard, gateway.Config{Upstream: &url.URL{Scheme: "http", Host: "replay.invalid"}, Routes: routes})
	if err != nil {
		return nil, errors.Join(err, timeline.Guard.Close())
	}
	return &player{
		timeline: timeline, proxy: proxy, gate: httpguard.NewGate(timeline.Guard, httpguard.Config{}),
		origins: readsOrigins(rules), entrances: map[string]context.Context{},
	}, nil
}

func (p *player) close() {
	p.proxy.Close()
	p.timeline.Guard.Close()
}

// advance moves the clock to the start of a visit.
func (p *player) advance(v *visit) {
	p.timeline.Advance(time.Unix(0, v.Start))
	p.cutShort += int64(p.timeline.Trim(maxInFlight))
}

// play enters a visit's resources. A nil player passes every visit.
func (p *player) play(v *visit) (replay.Verdict, error) {
	if p == nil {
		return replay.Verdict{}, nil
	}
	p.advance(v)
	ctx := p.entrances[v.entrance]
	if ctx == nil {
		ctx = picket.WithEntrance(context.Background(), v.entrance)
		p.entrances[v.entrance] = ctx
	}
	if p.origins {
		ctx = picket.WithOrigin(ctx, v.caller)
	}
	return p.timeline.Run(v.latency(), v.outcome(), func() (replay.Ender, error) {
		if len(p.landed) == 0 {
			p.landed = append(p.landed, &flight{player: p})
		}
		last := len(p.landed) - 1
		f := p.landed[last]
		err := p.gate.Enter(ctx, &f.call, &v.http, v.resources, picket.KindGateway, httpguard.Target{Key: v.key, ClientIP: v.client})
		if err == nil {
			p.landed = p.landed[:last]
		}
		return f, err
	})
}

// A flight is an admitted request. It is large, so it is used again once it ends.
type flight struct {
	call   httpguard.Call
	player *player
}

func (f *flight) End(outcome error) {
	f.call.End(outcome)
	f.player.landed = append(f.player.landed, f)
}
