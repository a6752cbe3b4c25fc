// Package differential runs the same job through AMD's HIP and through gokfd,
// and compares what the simulated device saw. It holds only tests, behind the
// build tag "oracle". docs/contributing/differential.md lists the differences that they allow.
package differential
