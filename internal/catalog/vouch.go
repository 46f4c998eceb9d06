package catalog

// ChecksWhole reports whether Check covers all of the metadata file, and not just its master key.
func (t *Table) ChecksWhole() bool {
	located := t.located.Load()
	return len(located.metadata) > 0 || located.parameters[hashParameter] != ""
}
