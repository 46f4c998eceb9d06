package rewrite

import "fmt"

// A Buffer holds a rewritten file in memory.
type Buffer struct {
	Data  []byte
	Limit int
	// Remedy says what to do about a file that is over the limit.
	Remedy string
}

func (b *Buffer) Write(p []byte) (int, error) {
	if len(b.Data)+len(p) > b.Limit {
		return 0, fmt.Errorf("it must be rewritten in memory, where the limit is %d MiB: %s", b.Limit>>20, b.Remedy)
	}
	b.Data = append(b.Data, p...)
	return len(p), nil
}
