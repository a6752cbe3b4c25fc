package supervisor

// legacyPathCalls is empty: arm64 has only the calls that take a directory.
var legacyPathCalls map[int]pathCall
