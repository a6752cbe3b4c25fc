package check

func forkSharing([]byte) (end func() error, err error) {
	return nil, skip("this system has no bare fork")
}
