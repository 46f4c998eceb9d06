package table

// A Standing says how a snapshot that is not in the current one's history came to be outside it.
type Standing uint8

const (
	// RolledBack is for a snapshot that was in main's history, until main was set back.
	RolledBack Standing = iota + 1
	// Staged is for one that never was, and that no branch or tag leads to.
	Staged
)

// Standings returns the retained snapshots that were rolled back or staged. Expiry
// shortens both ancestry and the snapshot log, so it leaves out those that are in doubt.
func (h *History) Standings() map[int64]Standing {
	log, _ := SnapshotLog(h.meta) // without one, only a wap.id shows anything
	onMain, wasOnMain, reachable := map[int64]bool{}, map[int64]bool{}, map[int64]bool{}
	h.markAncestors(onMain, h.meta.CurrentSnapshotID)
	for _, entry := range log {
		h.markAncestors(wasOnMain, entry.SnapshotID)
	}
	for _, ref := range h.meta.Refs {
		h.markAncestors(reachable, ref.SnapshotID)
	}
	standings, forks := map[int64]Standing{}, h.forksOf(onMain)
	for _, s := range h.snapshots {
		audited, logged := s.Summary["wap.id"] != "", len(log) > 0 && log[0].TimestampMS <= s.TimestampMS
		switch {
		case s.Expired || onMain[s.ID]:
		case wasOnMain[s.ID] && forks[s.ID]:
			standings[s.ID] = RolledBack
		case wasOnMain[s.ID] || reachable[s.ID]:
		case forks[s.ID] && (audited || logged), audited && len(log) == 0:
			standings[s.ID] = Staged
		}
	}
	return standings
}

func (h *History) markAncestors(marked map[int64]bool, id int64) {
	for s := range h.Ancestors(id) {
		if marked[s.ID] {
			return
		}
		marked[s.ID] = true
	}
}

// forksOf returns the snapshots that share an ancestor with a line of them, even an expired one. The
// others may be the line's own ancestors beyond a gap, or from before the table was replaced.
func (h *History) forksOf(line map[int64]bool) map[int64]bool {
	children := map[int64][]int64{}
	var next []int64
	for id, s := range h.byID {
		if s.ParentID != nil {
			children[*s.ParentID] = append(children[*s.ParentID], id)
		}
		if line[id] && s.ParentID != nil {
			next = append(next, *s.ParentID)
		} else if line[id] {
			next = append(next, id)
		}
	}
	forks := map[int64]bool{}
	for ; len(next) > 0; next = next[1:] {
		if id := next[0]; !forks[id] {
			forks[id], next = true, append(next, children[id]...)
		}
	}
	return forks
}
