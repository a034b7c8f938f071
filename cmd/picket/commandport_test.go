package main

import (
	"net/url"
	"regexp"
	"strings"
	"testing"
)

func TestProxyTakesRulesFromTheCommandPort(t *testing.T) {
	p := startProxy(t, "--command-port", "0")
	port := "http://" + regexp.MustCompile(`commands" address=(\S+)`).FindStringSubmatch(p.logged())[1]
	p.expect("/orders", 200)
	if _, answer := p.get(port + "/setRules?type=flow&data=" + url.QueryEscape(`[{"resource":"GET:/orders","count":0}]`)); answer != "success" {
		t.Fatalf("setRules answered %q", answer)
	}
	p.expect("/orders", 429)
	if _, node := p.get(port + "/clusterNodeById?id=GET:/orders"); !strings.Contains(node, `"oneMinuteBlock":1,`) {
		t.Errorf("the resource reads %s", node)
	}
}
