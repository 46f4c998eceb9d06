package jsonview

import (
	"context"
	"io"

	"icefs/internal/format/spell"
)

const flushSize = 64 << 10

// An output gathers lines, and passes them on in large writes.
type output struct {
	ctx context.Context
	dst io.Writer
	buf []byte
	err error // dst's
}

func newOutput(ctx context.Context, dst io.Writer) *output {
	return &output{ctx: ctx, dst: dst}
}

func (o *output) literal(text string) { o.buf = append(o.buf, text...) }

// end closes an object or an array, each of whose members was followed by a comma.
func (o *output) end(bracket byte) { o.buf = spell.End(o.buf, bracket) }

// appendID quotes a snapshot id, which jq would round.
func appendID(dst []byte, id int64) []byte { return append(spell.Integer(append(dst, '"'), id), '"') }

func (o *output) flushIfFull() error {
	if len(o.buf) < flushSize {
		return nil
	}
	return o.flush()
}

func (o *output) flush() error {
	if o.err == nil {
		o.err = o.ctx.Err()
	}
	if o.err == nil && len(o.buf) > 0 {
		_, o.err = o.dst.Write(o.buf)
	}
	o.buf = o.buf[:0]
	return o.err
}

// finish passes on the lines that came before err. An ended context outranks
// err, which may only say that the file was closed.
func (o *output) finish(err error) error {
	if flushErr := o.flush(); flushErr != nil {
		return flushErr
	}
	return err
}
