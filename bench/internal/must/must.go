// Package must ends a benchmark's program at its first error.
package must

import "log"

// Do ends the program unless err is nil.
func Do(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Get returns v, or ends the program unless err is nil.
func Get[T any](v T, err error) T {
	Do(err)
	return v
}
