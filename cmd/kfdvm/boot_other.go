//go:build !linux

package main

import "errors"

func actAsInit() {}

func boot(*options, []string, outlets) (status int, err error) {
	return 0, errors.New("booting a guest needs Linux on amd64")
}
