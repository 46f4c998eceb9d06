package written

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"icefs/ags1"
	"icefs/internal/store"
	"icefs/keymeta"
)

const (
	blockSize = ags1.BlockSize
	// blocksPerDraft and heldBudget bound the plaintext that waits in memory for more writes.
	blocksPerDraft = 4
	heldBudget     = 32 << 20
	// writebackStep is how much a sequential writer stages before the disk is told to begin.
	writebackStep = 8
	// roomForRecord is reserved beside a file, and given back just before its key record is written.
	roomForRecord = 64 << 10
)

// A draft is the next version of a file: the changed blocks, over the
// published version. They are staged in place in what will be the stored AGS1
// file, under a key that only memory has, and with a fresh nonce at each write.
type draft struct {
	size int64
	// base has the bytes below baseSize that no block here replaces. Anything else is zeros.
	base     content
	baseSize int64

	held      []*block // changed in memory, least recently written first
	heldBytes *atomic.Int64
	staged    map[int64]stagedBlock
	// lastRead keeps small reads from decrypting one block again and again.
	lastRead *block

	key     keymeta.Metadata
	sealer  *ags1.Sealer
	scratch *store.Scratch
	// One block may be on its way into scratch while the next is received and encrypted.
	storing  sync.WaitGroup
	storeErr error
}

// A block's data may be shorter than the block. The rest is zeros.
type block struct {
	index int64
	data  []byte
}

// A stagedBlock is one in the scratch file.
type stagedBlock struct {
	length int   // of its plaintext
	end    int64 // in the scratch file
}

var (
	sealedBuffers = sync.Pool{New: func() any { return new([]byte) }}
	// plainBuffers come with another block's bytes in them.
	plainBuffers = sync.Pool{New: func() any { return new([blockSize]byte) }}
)

// newDraft begins a draft under a fresh key, over size bytes of base.
func (d *Folder) newDraft(base content, size int64) (*draft, error) {
	key, err := keymeta.Generate(d.keyLength)
	if err != nil {
		return nil, err
	}
	sealer, err := ags1.NewSealer(key.Key, key.AADPrefix)
	if err != nil {
		return nil, err
	}
	scratch, err := store.NewScratch(d.store(), scratchDir)
	if err != nil {
		return nil, err
	}
	begun := &draft{size: size, base: base, baseSize: size, heldBytes: &d.heldBytes, staged: map[int64]stagedBlock{}, key: key, sealer: sealer, scratch: scratch}
	header, _ := sealer.Seal(nil, nil, 0) // reading back any block needs the header, which comes with the first
	if _, err := scratch.WriteAt(header, 0); err != nil {
		begun.discard()
		return nil, &store.WriteError{Err: err}
	}
	return begun, nil
}

// reserve takes the room that a file of size bytes will need, so that a
// full disk fails the write. A shell does not notice when close fails.
func (d *draft) reserve(size int64) error {
	return d.scratch.Reserve(size + size/(blockSize/64) + roomForRecord)
}

func (d *draft) findHeld(index int64) int {
	return slices.IndexFunc(d.held, func(b *block) bool { return b.index == index })
}

// load returns a block's present content. Only hold returns one that may be changed.
func (d *draft) load(ctx context.Context, index int64) (*block, error) {
	if i := d.findHeld(index); i >= 0 {
		return d.held[i], nil
	}
	if d.lastRead != nil && d.lastRead.index == index {
		return d.lastRead, nil
	}
	b := &block{index: index}
	if staged, found := d.staged[index]; found {
		if err := d.awaitStored(); err != nil {
			return nil, err
		}
		b.data = make([]byte, staged.length)
		reader, err := ags1.NewReader(d.scratch, staged.end, d.key.Key, d.key.AADPrefix)
		if err == nil {
			_, err = reader.ReadAt(b.data, index*blockSize)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read back what was staged: %v", err)
		}
	} else if length := min(d.baseSize-index*blockSize, blockSize); length > 0 {
		b.data = make([]byte, length)
		if n, err := d.base.ReadAt(ctx, b.data, index*blockSize); int64(n) < length {
			return nil, unexpected(err)
		}
	}
	return b, nil
}

// hold brings a block into memory, to be changed.
func (d *draft) hold(ctx context.Context, index int64) (*block, error) {
	b, err := d.load(ctx, index)
	if err != nil {
		return nil, err
	}
	d.forget(index)
	d.held = append(d.held, b)
	d.heldBytes.Add(int64(cap(b.data)))
	return b, nil
}

// forget drops a block from memory.
func (d *draft) forget(index int64) {
	if i := d.findHeld(index); i >= 0 {
		d.heldBytes.Add(-int64(cap(d.held[i].data)))
		d.held = slices.Delete(d.held, i, i+1)
	}
	if d.lastRead != nil && d.lastRead.index == index {
		d.lastRead = nil
	}
}

// stage encrypts a block into the scratch file.
func (d *draft) stage(index int64, data []byte) error {
	buffer := sealedBuffers.Get().(*[]byte)
	sealed, off := d.sealer.Seal((*buffer)[:0], data, index)
	*buffer = sealed
	if err := d.awaitStored(); err != nil {
		return err
	}
	_, again := d.staged[index]
	end := off + int64(len(sealed))
	d.storing.Go(func() {
		defer sealedBuffers.Put(buffer)
		if _, err := d.scratch.WriteAt(sealed, off); err != nil {
			d.storeErr = &store.WriteError{Err: err}
		} else if length := min(int64(writebackStep*len(sealed)), end); !again && index%writebackStep == writebackStep-1 {
			d.scratch.Written(end-length, length)
		}
	})
	d.staged[index] = stagedBlock{len(data), end}
	d.forget(index)
	return nil
}

// awaitStored comes before any other use of scratch. Once it has failed it always does, so the draft is never published.
func (d *draft) awaitStored() error {
	d.storing.Wait()
	return d.storeErr
}

func (d *draft) readAt(ctx context.Context, p []byte, off int64) (n int, err error) {
	want := int(min(int64(len(p)), max(d.size-off, 0)))
	for n < want {
		index, within := (off+int64(n))/blockSize, int((off+int64(n))%blockSize)
		b, err := d.load(ctx, index)
		if err != nil {
			return n, err
		}
		d.lastRead = b
		part := p[n:min(want, n+blockSize-within)]
		clear(part[copy(part, b.data[min(within, len(b.data)):]):])
		n += len(part)
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// writeAt has changed nothing if it fails because ctx has ended.
func (d *draft) writeAt(ctx context.Context, p []byte, off int64) error {
	end := off + int64(len(p))
	if err := d.reserve(max(d.size, end)); err != nil {
		return err
	}
	for _, edge := range []int64{off, end} { // only a block that is written in part must be fetched
		if edge%blockSize != 0 {
			if _, err := d.hold(ctx, edge/blockSize); err != nil {
				return err
			}
		}
	}
	for len(p) > 0 {
		index, within := off/blockSize, int(off%blockSize)
		part := p[:min(len(p), blockSize-within)]
		if err := d.writeBlock(ctx, index, within, part); err != nil {
			return err
		}
		p, off = p[len(part):], off+int64(len(part))
		d.size = max(d.size, off)
	}
	for len(d.held) > blocksPerDraft || len(d.held) > 0 && d.heldBytes.Load() > heldBudget {
		if err := d.stage(d.held[0].index, d.held[0].data); err != nil {
			return err
		}
	}
	return nil
}

func (d *draft) writeBlock(ctx context.Context, index int64, within int, part []byte) error {
	if len(part) == blockSize {
		return d.stage(index, part)
	}
	b, err := d.hold(ctx, index)
	if err != nil {
		return err
	}
	end, before := within+len(part), cap(b.data)
	if end > before {
		if index > 0 { // a file that has filled one block is likely to fill the next
			b.data = append(plainBuffers.Get().(*[blockSize]byte)[:0], b.data...)
		} else {
			b.data = append(make([]byte, 0, min(max(2*before, end), blockSize)), b.data...)
		}
		d.heldBytes.Add(int64(cap(b.data) - before))
	}
	if length := len(b.data); end > length {
		b.data = b.data[:end]
		clear(b.data[length:max(length, within)])
	}
	copy(b.data[within:], part)
	if end < blockSize {
		return nil
	}
	err = d.stage(index, b.data)
	if err == nil { // a sequential writer is done with it
		plainBuffers.Put((*[blockSize]byte)(b.data))
	}
	return err
}

func (d *draft) truncate(ctx context.Context, size int64) error {
	if err := d.reserve(size); err != nil {
		return err
	}
	if size < d.size {
		if kept := int(size % blockSize); kept > 0 {
			b, err := d.hold(ctx, size/blockSize)
			if err != nil {
				return err
			}
			b.data = b.data[:min(kept, len(b.data))]
		}
		for index := range d.staged {
			if index >= size/blockSize {
				delete(d.staged, index)
			}
		}
		for _, b := range slices.Clone(d.held) {
			if b.index*blockSize >= size {
				d.forget(b.index)
			}
		}
		d.baseSize, d.lastRead = min(d.baseSize, size), nil
	}
	d.size = size
	return nil
}

// seal stages every block that is not yet as it must be stored. The result shares the draft's scratch file.
func (d *draft) seal(ctx context.Context) (*sealedContent, error) {
	blocks := max((d.size+blockSize-1)/blockSize, 1) // an empty file has one empty block
	for index := range blocks {
		length := int(min(d.size-index*blockSize, blockSize))
		if staged, found := d.staged[index]; found && staged.length == length && d.findHeld(index) < 0 {
			continue
		}
		b, err := d.load(ctx, index)
		err = cmp.Or(err, ctx.Err())
		if err == nil {
			err = d.stage(index, append(b.data, make([]byte, length-len(b.data))...))
		}
		if err != nil {
			return nil, err
		}
	}
	if err := d.awaitStored(); err != nil {
		return nil, err
	}
	d.key.FileLength = d.staged[blocks-1].end
	reader, err := ags1.NewReader(d.scratch, d.key.FileLength, d.key.Key, d.key.AADPrefix)
	return &sealedContent{reader, d.scratch, d.key}, err
}

// discard frees what the draft holds.
func (d *draft) discard() {
	for len(d.held) > 0 {
		d.forget(d.held[0].index)
	}
	d.storing.Wait()
	_ = d.scratch.Close()
}
