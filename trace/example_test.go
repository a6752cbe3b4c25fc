package trace_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/gokfd/gokfd/trace"
)

const good = `{"kfdtrace":1,"source":"recorder","os":"linux","arch":"amd64"}
{"call":"open","fd":3,"path":"/dev/kfd"}
{"call":"ioctl","fd":3,"request":"0x80084b01","in":"0000000000000000","out":"0100000011000000"}
`

const bad = `{"kfdtrace":1,"source":"recorder","os":"freebsd","arch":"amd64"}
{"call":"open","fd":5,"path":"/dev/kfd"}
{"call":"ioctl","fd":5,"request":"0x80084b01","in":"0000000000000000","out":"0000000000000000","errno":"EBADF"}
`

func read(text string) *trace.Trace {
	t, err := trace.Read(strings.NewReader(text))
	if err != nil {
		log.Fatal(err)
	}
	return t
}

func Example() {
	for _, r := range read(good).Records {
		fmt.Println(&r)
	}
	for _, d := range trace.Diff(read(good), read(bad)) {
		fmt.Println(d.Reason)
	}
	// Output:
	// open(path="/dev/kfd") = ok {fd=3}
	// GET_VERSION(fd=3) = ok {major_version=1 minor_version=17}
	// GET_VERSION: the result is ok in A, EBADF in B
}
