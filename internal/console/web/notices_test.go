package web_test

import (
	"context"
	"testing"
	"time"

	"github.com/picket/picket"
)

// A lateClock is ten minutes behind.
type lateClock struct{}

func (lateClock) Now() time.Time                             { return time.Now().Add(-10 * time.Minute) }
func (lateClock) Sleep(context.Context, time.Duration) error { return nil }

func TestAnInstanceInTroubleSaysSo(t *testing.T) {
	s := newSite(t)
	own := picket.Rules{Flow: []picket.FlowRule{{ID: "taken", Resource: "other", Limit: 1}}}
	s.setRules("adaptive: [{resource: db}]")
	s.link("late", picket.Config{Rules: own, Clock: lateClock{}}, checkout)
	b := s.signIn("ada", "viewer")

	b.visit("#/apps/shop/resource?name=db")
	b.see("tr", "adaptive:db", "No limit")

	s.setRules("flow: [{id: taken, resource: db, limit: 5}]")
	b.see(".notice", "revision 2")
	b.visit("#/apps/shop/instances")
	b.see("tr", "Could not apply revision 2", "Still on r1", "Its clock is ")
}
