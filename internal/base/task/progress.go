package task

// Progress is told how many bytes a job has to read, and has read.
type Progress interface {
	Expect(int64)
	Advance(int64)
}

// NoProgress is the Progress of a job that nobody watches.
type NoProgress struct{}

func (NoProgress) Expect(int64)  {}
func (NoProgress) Advance(int64) {}
