package task

// Progress is told how many bytes a job has to read, and has read.
type Progress interface {
	Expect(int64)
	Advance(int64)
}
