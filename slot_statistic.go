package picket

import "github.com/picket/picket/internal/stats"

// statisticSlot books the verdict of the checks, and later the exit, on the
// call's lanes. Every node of the call tree is read from those.
func statisticSlot() link {
	return link{name: SlotStatistic, fixed: true, enter: enterStatistic, exit: exitStatistic}
}

func enterStatistic(c *call) error {
	if verdict := c.next(); verdict != nil {
		c.bookRefusal(verdict)
		return verdict
	}
	c.passed, c.passedAt = true, c.now
	if c.borrowedAt != 0 {
		c.moveReservations()
	}
	c.bookPass(c.lane)
	if c.hasOrigin {
		c.bookPass(c.origin.lane)
	}
	return nil
}

// windowTime returns when the pass counts in the second window.
func (c *call) windowTime() int64 { return max(c.passedAt, c.borrowedAt) }

// moveReservations makes a call that borrowed count in the same half second on
// all its nodes.
func (c *call) moveReservations() {
	for i := range c.rates {
		if h := &c.rates[i]; h.at < c.borrowedAt && h.counter.Width() == stats.HalfSecond {
			h.counter.AddAt(c.now, c.borrowedAt, c.count)
			h.counter.AddAt(c.now, h.at, -c.count)
			h.at = c.borrowedAt
		}
	}
}

func (c *call) bookPass(lane *stats.Lane) {
	var taps *stats.Taps
	if c.borrowedAt > c.now {
		taps = lane.PassAt(c.now, c.borrowedAt, c.count)
	} else {
		taps = lane.Pass(c.now, c.count, &c.stripe)
	}
	if taps == nil {
		return
	}
	// What the call has reserved on a meter is its part there already.
	for _, m := range *taps {
		if m.Passes != nil && c.heldRate(m.Passes) == nil {
			c.feedRate(m.Passes)
		}
		if m.InFlight != nil && c.heldGauge(m.InFlight) == nil {
			m.InFlight.Add(1)
		}
	}
}

func (c *call) bookRefusal(verdict error) {
	c.giveBack()
	block := blockOf(verdict)
	if block == nil || c.blocked {
		return
	}
	c.blocked = true
	c.resource.countBlock(block.Check, c.count)
	c.lane.Block(c.now, c.count, &c.stripe)
	if c.hasOrigin {
		c.origin.lane.Block(c.now, c.count, &c.stripe)
	}
}

func (c *call) retractPass() {
	if !c.passed {
		return
	}
	c.leave(c.lane.Retract(c.passedAt, c.windowTime(), c.count), false)
	if c.hasOrigin {
		c.leave(c.origin.lane.Retract(c.passedAt, c.windowTime(), c.count), false)
	}
	c.releasePlaces()
	c.passed = false
}

func exitStatistic(c *call) {
	c.bookExit(c.lane)
	if c.hasOrigin {
		c.bookExit(c.origin.lane)
	}
	if len(c.gauges) > 0 {
		c.releasePlaces()
	}
}

func (c *call) bookExit(lane *stats.Lane) {
	if c.outcome == Ignored {
		c.leave(lane.Ignore(c.count), false)
		return
	}
	c.leave(lane.Complete(c.now, c.count, c.latency(), c.outcome == Failure, &c.stripe), true)
}

// leave tells a lane's meters that the call is no longer in flight.
func (c *call) leave(taps *stats.Taps, completed bool) {
	if taps == nil {
		return
	}
	for _, m := range *taps {
		if m.Health != nil && completed {
			m.Health.Complete(c.now, c.count, c.latency())
		}
		if m.InFlight != nil {
			m.InFlight.Add(-1)
		}
	}
}
