package manifest

import "io"

// SetContentOffset says where in its file the entry's deletion vector now begins.
func (e *Edit) SetContentOffset(offset int64) {
	if e.ContentOffset != Absent {
		e.dataFile.SetLong(e.name(idContentOffset), offset)
	}
}

// CopyWithRowIDs is Copy for a data manifest to which a list has assigned row ids. It writes out the one that each file inherits.
func CopyWithRowIDs(dst io.Writer, src io.Reader, firstRowID int64, edit func(*Edit) error) error {
	s, err := newSplicer(src, widening{inDataFile: []string{"first_row_id"}})
	if err != nil {
		return err
	}
	heir := NewHeir(&File{FirstRowID: firstRowID})
	return transcribe(dst, s.container, s.editing(func(e *Edit) error {
		inherited := *e.Entry
		heir.Inherit(&inherited)
		if inherited.FirstRowID != Absent {
			e.dataFile.SetLong(e.name(idFirstRowID), inherited.FirstRowID)
		}
		return edit(e)
	}))
}
