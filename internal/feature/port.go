package feature

// A Port is the backend for a port of the driver, which holds back the calls
// that the port may not survive.
type Port interface {
	// Allow lets through the calls of more features, for the rest of the
	// process's life.
	Allow(Set)
	// Limit is [Set.Apply], with the port's own limits.
	Limit(Capabilities, Set) Capabilities
}

// A Keeper is the part of an ioctl.Driver that every wrapper forwards.
type Keeper interface {
	Keep(key any, create func() any) any
}

type portKey struct{}

// Register makes p the result of [PortOf] for d and for its wrappers.
func Register(d Keeper, p Port) { d.Keep(portKey{}, func() any { return p }) }

// PortOf returns the backend under a driver, or nil on Linux.
func PortOf(d Keeper) Port {
	p, _ := d.Keep(portKey{}, func() any { return nil }).(Port)
	return p
}
