package written

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"io"
	"slices"
	"sort"

	"icefs/internal/base/fault"
	"icefs/internal/table/envelope"
	"icefs/internal/table/keyrecord"
	"icefs/internal/write/uncommitted"
)

// A twin has the pages of the engine's file, so uploading both would send the data twice. In the file's place goes its
// outline: the bytes that the twin lacks, and then a table of the others. Together they give the very bytes that were written.

const (
	minOutlined = 4 * blockSize
	// minSharedPage keeps the table small.
	minSharedPage = 4 << 10
)

// A sharedPage is left out of an outline.
type sharedPage struct{ InFile, InTwin, Size int64 }

const sharedPageSize, pageCountSize = 24, 8

// beginOutline stages the file's first block, which an outline keeps whole. Its nonce is the tag, which the twin's name needs.
func (d *Folder) beginOutline(ctx context.Context, version *sealedContent) (outline *draft, tag string, err error) {
	outline, err = d.newDraft(nil, 0)
	if err != nil {
		return nil, "", err
	}
	err = cmp.Or(appendRange(ctx, outline, version.reader, 0, blockSize), outline.awaitStored())
	if err == nil {
		tag, err = keyrecord.TagOf(outline.scratch)
	}
	if err != nil {
		outline.discard()
	}
	return outline, tag, err
}

func appendRange(ctx context.Context, dst *draft, src io.ReaderAt, start, end int64) error {
	buffer := plainBuffers.Get().(*[blockSize]byte)
	defer plainBuffers.Put(buffer)
	for ; start < end; start += blockSize {
		part := buffer[:min(end-start, blockSize)]
		if n, err := src.ReadAt(part, start); n < len(part) {
			return err
		}
		if err := dst.writeAt(ctx, part, dst.size); err != nil {
			return err
		}
	}
	return nil
}

// storeOutlined stores a large file's twin and record, and returns the outline, which the caller closes.
// It returns nil, and has stored nothing, if the file can have no twin.
func (d *Folder) storeOutlined(ctx context.Context, record *keyrecord.Record, version *sealedContent) (sealed *sealedContent, _ error) {
	outline, tag, err := d.beginOutline(ctx, version)
	if err != nil {
		return nil, err
	}
	defer func() {
		if sealed == nil {
			outline.discard()
		}
	}()
	outlined := *record
	outlined.Tag = tag
	var pages []sharedPage
	twin, err := uncommitted.Begin(ctx, d.table.Load(), &outlined, version.reader, func(inFile, inTwin, size int64) {
		if cut := max(blockSize-inFile, 0); size-cut >= minSharedPage {
			pages = append(pages, sharedPage{inFile + cut, inTwin + cut, size - cut})
		}
	})
	if twin == nil {
		return nil, err
	}
	defer twin.Abort()
	finished, err := finishOutline(ctx, outline, version, pages)
	if err != nil {
		return nil, err
	}
	outlined.Twin.SourceSize, outlined.Key = record.Size(), &finished.key
	*record = outlined
	if err := twin.Store(ctx); err != nil {
		return nil, err
	}
	return finished, nil
}

func finishOutline(ctx context.Context, outline *draft, version *sealedContent, pages []sharedPage) (*sealedContent, error) {
	slices.SortFunc(pages, func(a, b sharedPage) int { return cmp.Compare(a.InFile, b.InFile) })
	var table []byte
	done := int64(blockSize)
	for _, page := range pages {
		if page.InFile < done { // two of the footer's chunks overlap
			continue
		}
		if err := appendRange(ctx, outline, version.reader, done, page.InFile); err != nil {
			return nil, err
		}
		table, _ = binary.Append(table, binary.LittleEndian, page) // its size is fixed
		done = page.InFile + page.Size
	}
	if err := appendRange(ctx, outline, version.reader, done, version.reader.Size()); err != nil {
		return nil, err
	}
	table = binary.LittleEndian.AppendUint64(table, uint64(len(table)/sharedPageSize))
	if err := outline.writeAt(ctx, table, outline.size); err != nil {
		return nil, err
	}
	return outline.seal(ctx)
}

// outlinedContent reads a file from its outline and its twin.
type outlinedContent struct {
	outline, twin content
	size          int64
	pages         []sharedPage
	// leftOut has, for each page and then for the end, how many bytes before it the outline lacks.
	leftOut []int64
}

// openOutlined takes over an outline.
func (d *Folder) openOutlined(ctx context.Context, record *keyrecord.Record, outline storedContent) (content, error) {
	pages, err := readSharedPages(outline.file)
	var twin *envelope.File
	if err == nil {
		twin, err = d.table.Load().Files().OpenTwin(ctx, record.Twin)
	}
	if err != nil {
		outline.Close()
		return damagedUnlessTransient(err)
	}
	c := &outlinedContent{outline: outline, twin: d.cached("twin "+record.Tag, twin), size: record.Size(), pages: pages, leftOut: []int64{0}}
	for i, page := range pages {
		c.leftOut = append(c.leftOut, c.leftOut[i]+page.Size)
	}
	return c, nil
}

func readSharedPages(outline *envelope.File) ([]sharedPage, error) {
	var count [pageCountSize]byte
	end := outline.Size() - pageCountSize
	if _, err := outline.ReadAt(count[:], max(end, 0)); err != nil {
		return nil, err
	}
	if binary.LittleEndian.Uint64(count[:]) > uint64(end/sharedPageSize) {
		return nil, fault.New(fault.Corrupt, "its outline claims more pages than it has room for")
	}
	table := make([]byte, binary.LittleEndian.Uint64(count[:])*sharedPageSize)
	if _, err := outline.ReadAt(table, end-int64(len(table))); err != nil {
		return nil, err
	}
	pages := make([]sharedPage, len(table)/sharedPageSize)
	return pages, binary.Read(bytes.NewReader(table), binary.LittleEndian, pages)
}

func (c *outlinedContent) ReadAt(ctx context.Context, p []byte, off int64) (n int, _ error) {
	for n < len(p) && off < c.size {
		next := sort.Search(len(c.pages), func(i int) bool { return c.pages[i].InFile+c.pages[i].Size > off })
		src, at, end := c.outline, off-c.leftOut[next], c.size
		if next < len(c.pages) {
			page := c.pages[next]
			end = page.InFile
			if off >= page.InFile {
				src, at, end = c.twin, page.InTwin+off-page.InFile, page.InFile+page.Size
			}
		}
		part := p[n:][:min(int64(len(p)-n), end-off)]
		read, err := src.ReadAt(ctx, part, at)
		n, off = n+read, off+int64(read)
		if read < len(part) {
			return n, unexpected(err)
		}
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// unexpected is the error of a read that ended too soon.
func unexpected(err error) error {
	if err == nil || err == io.EOF {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (c *outlinedContent) Close() {
	c.outline.Close()
	c.twin.Close()
}
