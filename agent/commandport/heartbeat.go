package commandport

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	// version turns on every feature of the dashboard, which reads it as Sentinel's.
	version = "1.8.9-picket"

	beatEvery   = 10 * time.Second
	beatTimeout = 3 * time.Second
)

// registryURL returns where heartbeats go, or nil if there are none.
func registryURL(config Config) (*url.URL, error) {
	address := config.Dashboard
	if address == "" {
		return nil, nil
	}
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	if strings.Contains(address, ",") {
		return nil, errors.New("command port: give one dashboard; of a list, Java uses only the first")
	}
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("command port: the dashboard must be an http or https URL, or a host and port")
	}
	if config.App == "" || len(config.App) > 256 {
		return nil, errors.New("command port: the dashboard needs an application name of at most 256 bytes")
	}
	if config.Advertise.Unmap().Is6() {
		return nil, fmt.Errorf("command port: the dashboard calls back over IPv4 only, so it cannot reach %s", config.Advertise)
	}
	return u.JoinPath("registry", "machine"), nil
}

// beat registers at once and then every few seconds. It logs only changes.
func (p *Port) beat(ctx context.Context, registry *url.URL) {
	// Without a proxy: the dashboard must be able to call back directly anyway.
	client := &http.Client{Timeout: beatTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	ticker := time.NewTicker(beatEvery)
	defer ticker.Stop()
	for known, healthy := false, false; ; known = true {
		err := p.register(ctx, client, registry)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && (healthy || !known):
			p.config.Logger.Warn("cannot register with the Sentinel dashboard", "error", err)
		case err == nil && !healthy:
			p.config.Logger.Info("registered with the Sentinel dashboard", "dashboard", registry.Host)
		}
		healthy = err == nil
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func (p *Port) register(ctx context.Context, client *http.Client, registry *url.URL) error {
	ip, err := p.advertised(ctx, registry)
	if err != nil {
		return err
	}
	appType := "0"
	if p.config.Gateway {
		appType = "1"
	}
	form := url.Values{
		"app": {p.config.App}, "app_type": {appType}, "hostname": {p.hostname}, "v": {version},
		"ip": {ip.String()}, "port": {strconv.Itoa(int(p.addr.Port()))},
		"version": {strconv.FormatInt(time.Now().UnixMilli(), 10)}, // the time, despite its name
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, registry.String(), strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded; charset=UTF-8")
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("it answered %s", resp.Status)
	}
	// A refusal has status 200 too.
	var reply struct {
		Code int
		Msg  string
	}
	if json.NewDecoder(io.LimitReader(resp.Body, 4096)).Decode(&reply) == nil && reply.Code != 0 {
		return fmt.Errorf("it refused: %q", reply.Msg)
	}
	return nil
}

func (p *Port) advertised(ctx context.Context, registry *url.URL) (netip.Addr, error) {
	if p.config.Advertise.IsValid() {
		return p.config.Advertise.Unmap(), nil
	}
	ctx, cancel := context.WithTimeout(ctx, beatTimeout)
	defer cancel()
	// A UDP dial sends nothing: it only picks the route. The dashboard cannot call
	// back over IPv6.
	conn, err := new(net.Dialer).DialContext(ctx, "udp4", net.JoinHostPort(registry.Hostname(), cmp.Or(registry.Port(), "80")))
	if err != nil {
		return netip.Addr{}, err
	}
	defer conn.Close()
	route, listening := conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), p.addr.Addr().Unmap()
	switch {
	case listening.IsUnspecified():
		return route, nil
	case listening.IsLoopback() && !route.IsLoopback():
		return netip.Addr{}, errors.New("the dashboard is on another machine, and the command port listens on loopback")
	case listening.Is6():
		return netip.Addr{}, errors.New("the dashboard calls back over IPv4 only, and the command port listens on IPv6")
	default:
		return listening, nil
	}
}
