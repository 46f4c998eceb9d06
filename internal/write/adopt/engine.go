package adopt

import (
	"context"
	"io"

	"icefs/keymeta"
)

// An Engine is what an engine knows of a table: the plain view that it was shown, and the files that it wrote there.
type Engine struct {
	// UUID and Location are those of the view.
	UUID, Location string
	// Resolve says what a location in the view stands for, by its spelling alone. It fails for one that lies elsewhere.
	Resolve func(location string) (Origin, error)
	Files   Files
}

// An Origin is a file of the table, or else one that an engine wrote.
type Origin struct {
	// Path is what table.Files calls the table's file, or what Files calls the engine's.
	Path      string
	IsWritten bool
	// Offset is where a deletion vector of the table lies in its Puffin file, and 0 for anything else.
	Offset int64
}

// Files are those that engines wrote for one table, as one commit uses them. They are used concurrently.
// An error for a file that is absent, too old or not whole is fs.ErrNotExist or update.ErrInvalid, and refuses the commit.
type Files interface {
	// Open returns the plaintext of a list, a manifest or a Puffin file.
	Open(ctx context.Context, path string) (File, error)
	// Twin returns the stored form of a file of rows or of equality deletes, and claims it: no other commit gets it, and no unlink deletes it.
	Twin(ctx context.Context, path string) (Twin, error)
	// Release says that a commit has landed with these files. Their twins are the table's now.
	Release(ctx context.Context, paths []string)
	// Abandon says that the commit has surely not landed, so that its files may be unlinked or committed again.
	// If the outcome is unknown, neither is called.
	Abandon(ctx context.Context)
}

// A File is open plaintext.
type File interface {
	io.ReaderAt
	io.Closer
	Size() int64
}

// A Twin is an engine's file in the form that Java reads, at its place in the table.
type Twin struct {
	// Location is what the table is to record.
	Location string
	// Key has the stored length.
	Key keymeta.Metadata
	// SplitOffsets are the twin's own, or nil.
	SplitOffsets []int64
	// Format is PARQUET or AVRO.
	Format string
	// PlainSize is the size of the file that the engine wrote.
	PlainSize, Rows int64
}
