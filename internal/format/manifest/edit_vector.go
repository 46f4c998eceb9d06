package manifest

// SetContentOffset says where in its file the entry's deletion vector now begins.
func (e *Edit) SetContentOffset(offset int64) {
	if e.ContentOffset != Absent {
		e.dataFile.SetLong(e.name(idContentOffset), offset)
	}
}
