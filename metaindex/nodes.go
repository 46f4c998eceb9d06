package metaindex

import (
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"icefs/keymeta"
)

// A node is a File as the index keeps it. There can be millions, so it is small and holds
// no pointers: following them would cost the collector more than reading the manifests does.
type node struct {
	size, records               int64
	path, location, keyMetadata span
	parent                      nodeID
	sameHash                    nodeID // the next node whose path has this one's hash
	branch                      int32  // a position in nodes.branches, or 0
	kind                        Kind
	format                      Format
	hasRecords, needed          bool
	// tentative says that only a DELETED entry, which was read out of turn, has described it.
	tentative bool
}

// A nodeID numbers the nodes from 1, in the order of their arrival.
type nodeID int32

const noNode nodeID = 0

// A branch holds the fields that only roots, lists and manifests need.
type branch struct {
	id            nodeID
	keyRef        keymeta.Ref
	live, deleted []nodeID
	vectors       []*Vector // for live and then deleted, or nil if no entry has one
	err           error
	holdsKeys     bool
	holdsDeletes  bool
	// current says that the first root names it, and early that it was read out of turn.
	current, early bool
	// due says that it must be read, active that it is being read, and read that it has been, whole or not.
	due, active, read bool
	// queued says that a list has put it in the queue.
	queued bool
	readAt time.Time
}

func (b *branch) pending() bool { return b.due || b.active }

const nodesPerChunk = 1024

// nodes holds an index's files, and finds them by path. The index's lock guards it.
type nodes struct {
	count    int
	chunks   []*[nodesPerChunk]node
	branches []*branch
	text     textSlab
	byHash   map[uint32]nodeID
}

func newNodes() nodes { return nodes{branches: []*branch{nil}, byHash: map[uint32]nodeID{}} }

var hashSeed = maphash.MakeSeed()

func hashOf(path string) uint32 { return uint32(maphash.String(hashSeed, path)) }

func (s *nodes) at(id nodeID) *node {
	return &s.chunks[uint32(id-1)/nodesPerChunk][uint32(id-1)%nodesPerChunk]
}

func (s *nodes) path(id nodeID) string { return s.text.get(s.at(id).path) }

func (s *nodes) find(path string) nodeID { return s.findFrom(s.byHash[hashOf(path)], path) }

func (s *nodes) findFrom(id nodeID, path string) nodeID {
	for id != noNode && s.path(id) != path {
		id = s.at(id).sameHash
	}
	return id
}

// findOrAdd returns the node for an entry's path. earlier, if not nil, is the index of an earlier commit.
func (s *nodes) findOrAdd(e *entry, parent nodeID, earlier *nodes) (id nodeID, added bool) {
	hash := hashOf(e.path)
	first := s.byHash[hash]
	if id = s.findFrom(first, e.path); id != noNode {
		return id, false
	}
	if s.count%nodesPerChunk == 0 {
		s.chunks = append(s.chunks, new([nodesPerChunk]node))
	}
	s.count++
	id = nodeID(s.count)
	n := s.at(id)
	*n = node{size: e.size, kind: e.kind, format: e.format, records: e.records, hasRecords: e.hasRecords, parent: parent, sameHash: first}
	s.keepText(n, e, earlier)
	if parent == noNode || e.kind.listsFiles() {
		n.branch, s.branches = int32(len(s.branches)), append(s.branches, &branch{id: id, holdsDeletes: e.holdsDeletes})
	}
	s.byHash[hash] = id
	return id, true
}

// keepText copies an entry's text, so that its manifest's buffers can be freed. Text is most
// of an index, so what an earlier index has is shared, and a refresh does not double the memory.
func (s *nodes) keepText(n *node, e *entry, earlier *nodes) {
	if earlier != nil {
		if id := earlier.find(e.path); id != noNode {
			same, from := earlier.at(id), &earlier.text
			if from.get(same.location) == e.location && from.get(same.keyMetadata) == e.keyMetadata {
				n.path, n.location, n.keyMetadata = s.text.share(from, same.path), s.text.share(from, same.location), s.text.share(from, same.keyMetadata)
				return
			}
		}
	}
	n.location, n.keyMetadata = s.text.keep(e.location), s.text.keep(e.keyMetadata)
	if strings.HasSuffix(e.location, e.path) {
		n.path = n.location.suffix(len(e.path))
	} else {
		n.path = s.text.keep(e.path)
	}
}

// branchOf returns nil for a node that has none.
func (s *nodes) branchOf(id nodeID) *branch { return s.branches[s.at(id).branch] }

// listing returns the branch of a list or manifest, and nil for any other node.
func (s *nodes) listing(id nodeID) *branch {
	if id == noNode || !s.at(id).kind.listsFiles() {
		return nil
	}
	return s.branchOf(id)
}

func (s *nodes) hasKey(id nodeID) bool {
	b := s.branchOf(id)
	return !s.at(id).keyMetadata.empty() || b != nil && !b.keyRef.IsZero()
}

func (s *nodes) file(id nodeID) File {
	n := s.at(id)
	f := File{
		Path: s.text.get(n.path), Location: s.text.get(n.location), KeyMetadata: s.text.get(n.keyMetadata),
		Kind: n.kind, Size: n.size, Needed: n.needed,
		Format: n.format, IsParquet: n.format == Parquet, Records: n.records, HasRecords: n.hasRecords,
	}
	if n.parent != noNode {
		f.Parent = s.path(n.parent)
	}
	if b := s.branches[n.branch]; b != nil {
		f.KeyRef, f.Err, f.HoldsKeys, f.HoldsDeletes = b.keyRef, b.err, b.holdsKeys, b.holdsDeletes
	}
	return f
}

func (s *nodes) files(ids []nodeID) []File {
	files := make([]File, len(ids))
	for i, id := range ids {
		files[i] = s.file(id)
	}
	return files
}

func (s *nodes) markNeeded(id nodeID) {
	n := s.at(id)
	if n.needed {
		return
	}
	n.needed = true
	if b := s.branches[n.branch]; b != nil {
		for _, child := range b.live {
			s.markNeeded(child)
		}
	}
}

// sorted returns every node in the order of their paths.
func (s *nodes) sorted() []nodeID {
	ids := make([]nodeID, s.count)
	for i := range ids {
		ids[i] = nodeID(i + 1)
	}
	slices.SortFunc(ids, func(a, b nodeID) int { return strings.Compare(s.path(a), s.path(b)) })
	return ids
}
