package jsonview

import (
	"context"
	"io"

	"icefs/internal/format/avrofile"
)

const (
	flushSize = 64 << 10
	// maxLine bounds what a few bytes of repeated empty values can grow to.
	maxLine = 256 << 20
)

// An output gathers lines, and passes them on in large writes.
type output struct {
	ctx     context.Context
	dst     io.Writer
	buf     []byte
	maxLine int
	err     error // dst's
}

func newOutput(ctx context.Context, dst io.Writer) *output {
	return &output{ctx: ctx, dst: dst, maxLine: maxLine}
}

func (o *output) literal(text string) { o.buf = append(o.buf, text...) }

// end closes an object or an array, each of whose members was followed by a comma.
func (o *output) end(bracket byte) {
	if last := len(o.buf) - 1; o.buf[last] == ',' {
		o.buf[last] = bracket
	} else {
		o.buf = append(o.buf, bracket)
	}
}

func (o *output) isOverfull() bool { return len(o.buf) > o.maxLine }

// endMember follows a member with a comma, and reports whether the record can go on.
func (o *output) endMember(d *avrofile.Decoder) bool {
	o.buf = append(o.buf, ',')
	if o.isOverfull() {
		d.Fail("a record takes over %d bytes as JSON, which is the limit", o.maxLine)
	}
	return d.Err() == nil
}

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
