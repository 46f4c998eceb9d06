package staging

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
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
	// An AGS1 block is a nonce, the ciphertext and a tag.
	blockOverhead = 12 + 16
	header        = "AGS1\x00\x00\x10\x00"

	// blocksPerDraft and heldBudget bound the plaintext that waits in memory for more writes.
	blocksPerDraft = 4
	heldBudget     = 32 << 20
	// writebackStep is how much a sequential writer stages before the disk is told to begin.
	writebackStep = 8
)

// Content is a published version of a file.
type Content interface {
	ReadAt(ctx context.Context, p []byte, off int64) (int, error)
	Close()
}

// A draft is the next version of a file: the changed blocks, over the
// published version. They are staged in place in what will be the stored AGS1
// file, under a key that only memory has, and with a fresh nonce at each write.
type draft struct {
	size int64
	// base has the bytes below baseSize that no block here replaces. Anything else is zeros.
	base     Content
	baseSize int64

	held      []*block // changed in memory, least recently written first
	heldBytes *atomic.Int64
	staged    map[int64]int // the plaintext length of each block in scratch
	// lastRead spares small reads from decrypting one block again and again.
	lastRead *block

	key        keymeta.Metadata
	aead       cipher.AEAD
	scratch    *store.Scratch
	newScratch func() (*store.Scratch, error)
	// One block may be on its way into scratch while the next is received and encrypted.
	storing  sync.WaitGroup
	storeErr error
}

// A block's data may be shorter than the block. The rest is zeros.
type block struct {
	index int64
	data  []byte
}

var (
	sealedBuffers = sync.Pool{New: func() any { return new([blockSize + blockOverhead]byte) }}
	// plainBuffers come with another block's bytes in them.
	plainBuffers = sync.Pool{New: func() any { return new([blockSize]byte) }}
)

// newDraft begins an empty draft under a fresh key.
func (d *Folder) newDraft() (*draft, error) {
	key, err := keymeta.Generate(d.KeyLength)
	if err != nil {
		return nil, err
	}
	aesKey, err := aes.NewCipher(key.Key)
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(aesKey)
	return &draft{heldBytes: &d.heldBytes, staged: map[int64]int{}, key: key, aead: aead, newScratch: d.newScratch}, err
}

func storedOffset(index int64) int64 { return int64(len(header)) + index*(blockSize+blockOverhead) }

func (d *draft) aad(index int64) []byte {
	return binary.LittleEndian.AppendUint32(slices.Clip(d.key.AADPrefix), uint32(index))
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
	if length, staged := d.staged[index]; staged {
		buffer := sealedBuffers.Get().(*[blockSize + blockOverhead]byte)
		defer sealedBuffers.Put(buffer)
		sealed := buffer[:length+blockOverhead]
		if err := d.awaitStored(); err != nil {
			return nil, err
		}
		_, err := d.scratch.ReadAt(sealed, storedOffset(index))
		if err == nil {
			b.data, err = d.aead.Open(nil, nil, sealed, d.aad(index))
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read back what was staged: %v", err)
		}
	} else if length := min(d.baseSize-index*blockSize, blockSize); length > 0 {
		b.data = make([]byte, length)
		if n, err := d.base.ReadAt(ctx, b.data, index*blockSize); int64(n) < length {
			if err == nil || err == io.EOF {
				err = io.ErrUnexpectedEOF
			}
			return nil, err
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
func (d *draft) stage(index int64, data []byte) (err error) {
	if d.scratch == nil {
		if d.scratch, err = d.newScratch(); err != nil {
			return err
		}
	}
	buffer := sealedBuffers.Get().(*[blockSize + blockOverhead]byte)
	sealed := d.aead.Seal(buffer[:0], nil, data, d.aad(index))
	if err := d.awaitStored(); err != nil {
		return err
	}
	_, again := d.staged[index]
	d.storing.Go(func() {
		defer sealedBuffers.Put(buffer)
		if _, err := d.scratch.WriteAt(sealed, storedOffset(index)); err != nil {
			d.storeErr = &store.WriteError{Err: err}
		} else if !again && index%writebackStep == writebackStep-1 {
			d.scratch.Written(storedOffset(index+1-writebackStep), writebackStep*(blockSize+blockOverhead))
		}
	})
	d.staged[index] = len(data)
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

func (d *draft) writeAt(ctx context.Context, p []byte, off int64) error {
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
	if copy(b.data[within:], part); end < blockSize {
		return nil
	}
	if err = d.stage(index, b.data); err == nil { // a sequential writer is done with it
		plainBuffers.Put((*[blockSize]byte)(b.data))
	}
	return err
}

func (d *draft) truncate(ctx context.Context, size int64) error {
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

// complete stages every block that is not yet as it must be stored, and sets the key's FileLength.
// The content that it returns shares the draft's scratch file.
func (d *draft) complete(ctx context.Context) (Content, error) {
	blocks := max((d.size+blockSize-1)/blockSize, 1) // an empty file has one empty block
	for index := range blocks {
		length := int(min(d.size-index*blockSize, blockSize))
		if staged, found := d.staged[index]; found && staged == length && d.findHeld(index) < 0 {
			continue
		}
		b, err := d.load(ctx, index)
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
	d.key.FileLength = int64(len(header)) + d.size + blocks*blockOverhead
	if _, err := d.scratch.WriteAt([]byte(header), 0); err != nil {
		return nil, &store.WriteError{Err: err}
	}
	reader, err := ags1.NewReader(d.scratch, d.key.FileLength, d.key.Key, d.key.AADPrefix)
	return scratchContent{reader, d.scratch}, err
}

// discard frees what the draft holds.
func (d *draft) discard() {
	for len(d.held) > 0 {
		d.forget(d.held[0].index)
	}
	if d.storing.Wait(); d.scratch != nil {
		_ = d.scratch.Close()
	}
}

// scratchContent reads a published version from where it was staged, which needs no request.
type scratchContent struct {
	reader  *ags1.Reader
	scratch *store.Scratch
}

func (c scratchContent) ReadAt(_ context.Context, p []byte, off int64) (int, error) {
	return c.reader.ReadAt(p, off)
}

func (c scratchContent) Close() { _ = c.scratch.Close() }
