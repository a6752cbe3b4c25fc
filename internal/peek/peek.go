// Package peek lets the upper layers read bytes that the lower layers' objects hold,
// without making that public API. As in package lifetime, the package that owns each
// object sets the function, and so its type cannot be named here.
package peek

// TrapHandler returns the memory of a *kfd.GPU's trap handler, where the handler may
// also keep records. The result is nil before SetTrapHandler, and must not be used
// once the GPU's process has closed.
var TrapHandler func(gpu any) []byte

// DebugFile returns the bytes that a *loader.CodeObject was parsed from. The result
// is nil if they have no source lines, and after Release.
var DebugFile func(object any) []byte
