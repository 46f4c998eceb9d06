package store

// Unsynced returns a store for files that need not outlive a loss of power. On a disk, its writes do not wait to be durable.
func Unsynced(s Store) Store {
	d, isDisk := s.(*Disk)
	if !isDisk {
		return s
	}
	unsynced := *d
	unsynced.skipsSync = true
	return &unsynced
}
