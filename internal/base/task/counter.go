package task

// A Counter is a writer that only counts.
type Counter func(int64)

func (c Counter) Write(p []byte) (int, error) {
	c(int64(len(p)))
	return len(p), nil
}
