package envelope

import "icefs/ags1"

// BlockLength returns what the header of an AGS1 stream gives, and 0 for any other file.
func (f *File) BlockLength() int64 {
	if stream, ok := f.plain.(*ags1.Reader); ok {
		return stream.BlockLength()
	}
	return 0
}
