package picket

// nodeSelectorSlot finds the call's path node: its resource under its entrance.
// The first call attaches that to the call tree, below its parent's.
func nodeSelectorSlot() link {
	return link{name: SlotNodeSelector, fixed: true, enter: func(c *call) error {
		c.selectPath()
		return c.next()
	}}
}

func (c *call) entrance() string {
	if c.scope.entrance == "" {
		return DefaultEntrance
	}
	return c.scope.entrance
}

func (c *call) selectPath() {
	if c.selected {
		return
	}
	c.selected = true
	t := c.guard.tree
	// Most resources are called under one entrance, which spares the hashing.
	path := c.resource.firstPath.Load()
	if entrance := c.entrance(); path == nil || path.entrance.name != entrance {
		path = find(t, &c.resource.paths, entrance)
	}
	if path == nil || !path.touch(c.now) {
		path = t.addPath(c)
	}
	c.path = path
	if c.lane = path.lane(c.inbound).Load(); c.lane == nil {
		c.lane = t.addLane(c)
	}
}
