package load

// stashMemory is the most bytes of converted rows that stay in memory. Tests lower it.
var stashMemory int64 = 256 << 20

const (
	largestFile = 256 << 20
	maxEncoders = 4
	// encoderFactor is an encoder's memory over its file's size: the file's buffer as it grows, and a row group.
	encoderFactor = 3
)

// sizes bound the memory of a conversion. They count rows before these are encoded and compressed.
type sizes struct {
	stashBytes int64
	// workerBytes is what a worker gathers before it passes rows to the stash.
	workerBytes           int
	groupBytes, fileBytes int
	encoders              int
}

// sizesWithin gives a quarter of a budget to the stash and half to the encoders.
// With little memory there are fewer encoders first, and then smaller files.
func sizesWithin(budget int64) sizes {
	forFiles := int(min(budget/2/encoderFactor, maxEncoders*largestFile))
	fileBytes := min(forFiles, largestFile)
	return sizes{
		stashBytes:  min(budget/4, stashMemory),
		workerBytes: fileBytes / 16,
		groupBytes:  fileBytes / 4,
		fileBytes:   fileBytes,
		encoders:    workers(max(forFiles/largestFile, 1)),
	}
}
