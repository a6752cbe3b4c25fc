//go:build !unix

package main

import "os"

func measure(*os.File) screen { return screen{} }
