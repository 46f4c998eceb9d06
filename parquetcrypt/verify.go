package parquetcrypt

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"icefs/internal/base/task"
	"icefs/internal/format/parquet"
)

// Report counts the stored bytes that Verify could not vouch for.
type Report struct {
	// Unauthenticated counts bytes that the view shows and no tag covers: the
	// clear levels of v2 pages, unencrypted columns, and CTR pages.
	Unauthenticated int64
	// Stray counts non-zero bytes between modules, which the view shows as
	// zeros. Some writers leave a copy of a column's metadata there.
	Stray int64
}

// Verify reads the whole file once, in order and in bounded memory, and
// authenticates every module but the footer, which NewReader did. It carries on
// past damage: the error names the first, and says how many modules fail.
func (r *Reader) Verify() (Report, error) {
	return r.verify(1, func() func() { return func() {} })
}

// VerifyInParallel is Verify with the same result, but reads several column chunks at once. Each goroutine
// waits for admit, and then holds up to 8 MiB and a page until it calls release.
func (r *Reader) VerifyInParallel(admit func() (release func())) (Report, error) {
	const lookAhead = 32 // chunks differ in size, so many are passed while one is read
	return r.verify(lookAhead, admit)
}

func (r *Reader) verify(workers int, admit func() (release func())) (Report, error) {
	check := func(s stretch) (tally, error) {
		defer admit()()
		v := verifier{decoder: newDecoder(r, r.src)}
		defer v.release()
		err := v.checkStretch(s)
		return v.tally, err
	}
	total := tally{modules: 1}
	err := task.Ordered(r.stretches, workers, check, func(_ stretch, part tally, err error) error {
		total.add(part)
		return err
	})
	if err != nil || total.first == nil {
		return total.report, err
	}
	var lost string
	if total.lost > 0 {
		lost = fmt.Sprintf(", and %d bytes from damaged headers on cannot be checked", total.lost)
	}
	return total.report, fmt.Errorf("%w (%d of %d modules fail%s)", total.first, total.failed, total.modules, lost)
}

// stretchSize is the least that is worth a goroutine and a read of its own. Tests lower it.
var stretchSize int64 = maxReadAhead

// A stretch is some neighbouring regions, with the bytes around them.
type stretch struct {
	start, end int64
	regions    []region
}

// stretches divides all that lies between the magic and the footer.
func (r *Reader) stretches(yield func(stretch) bool) {
	start, first := int64(parquet.MagicSize), 0
	for i := 1; i < len(r.regions); i++ {
		end := r.regions[i].start
		if end-start < stretchSize {
			continue
		}
		if !yield(stretch{start, end, r.regions[first:i]}) {
			return
		}
		start, first = end, i
	}
	yield(stretch{start, r.dataEnd, r.regions[first:]})
}

// A tally is what has been found in a part of the file.
type tally struct {
	report          Report
	modules, failed int
	lost            int64 // bytes in which no module can be found
	first           error
}

func (t *tally) add(next tally) {
	t.report.Unauthenticated += next.report.Unauthenticated
	t.report.Stray += next.report.Stray
	t.modules += next.modules
	t.failed += next.failed
	t.lost += next.lost
	t.first = cmp.Or(t.first, next.first)
}

type verifier struct {
	*decoder
	tally
}

// count tallies a module, and returns err only if it is not damage.
func (v *verifier) count(err error) error {
	v.modules++
	if !errors.Is(err, ErrCorrupt) {
		return err
	}
	if v.failed++; v.first == nil {
		v.first = err
	}
	return nil
}

func (v *verifier) checkStretch(s stretch) error {
	v.window.limit = s.end
	pos := s.start
	for i := range s.regions {
		g := &s.regions[i]
		stray, err := v.nonZero(pos, g.start)
		if err != nil {
			return err
		}
		v.report.Stray += stray
		if pos, err = v.checkRegion(g); err != nil {
			return err
		}
	}
	stray, err := v.nonZero(pos, s.end)
	v.report.Stray += stray
	return err
}

// checkRegion returns where the modules of g end.
func (v *verifier) checkRegion(g *region) (end int64, err error) {
	switch {
	case g.plain:
		v.report.Unauthenticated += g.size()
		_, err = v.nonZero(g.start, g.end) // only to learn that it can be read
		return g.end, err
	case g.kind == regionChunk:
		return g.end, v.checkChunk(g)
	case g.kind == regionBloom:
		v.modules++ // the header
		end, err = v.decodeBloom(g, output{})
	default:
		end, err = v.decodeIndex(g, output{})
	}
	if err != nil {
		end = g.end
	}
	return end, v.count(err)
}

func (v *verifier) checkChunk(g *region) error {
	for prev := (page{}); prev.end < g.end; {
		p, damage := v.nextHeader(g, prev)
		err := v.count(damage)
		if err != nil {
			return err
		}
		if damage != nil {
			p, err = v.skipPage(g, max(g.start, prev.end))
		} else {
			var untagged int64
			untagged, damage = v.decodePage(g, p, output{})
			v.report.Unauthenticated += untagged
			err = v.count(damage)
		}
		if err != nil {
			return err
		}
		prev = p
	}
	return nil
}

// skipPage returns the extent of the page at start, whose header is damaged.
// Without an offset index, that is the rest of the chunk.
func (v *verifier) skipPage(g *region, start int64) (page, error) {
	m, err := v.findPages(g, start)
	if err != nil {
		return page{}, err
	}
	p := page{end: g.end}
	if i := interval(m.bounds, start); i+1 < len(m.bounds) {
		p = page{end: m.bounds[i+1], ordinal: m.first + i}
	}
	v.lost += p.end - start
	return p, nil
}

func (v *verifier) nonZero(start, end int64) (count int64, err error) {
	for ; start < end; start += blockSize {
		stored, err := v.window.bytes(start, min(end, start+blockSize))
		if err != nil {
			return count, err
		}
		count += int64(len(stored) - bytes.Count(stored, []byte{0}))
	}
	return count, nil
}
