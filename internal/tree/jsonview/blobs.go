package jsonview

import (
	"cmp"
	"io"
	"iter"
	"maps"
	"slices"

	"icefs/internal/base/fault"
	"icefs/internal/format/puffin"
	"icefs/internal/format/spell"
)

// writeBlobs writes a line for each blob of a Puffin file. A damaged deletion
// vector costs only its own line, and is reported after the rest.
func writeBlobs(out *output, src io.ReaderAt, blobs []puffin.Blob) (err error) {
	var damage error
	for _, blob := range blobs {
		if err := out.ctx.Err(); err != nil {
			return err
		}
		var positions iter.Seq[int64]
		if blob.Type == puffin.DeletionVector {
			if positions, err = puffin.ReadVector(src, blob); fault.Of(err) == fault.Corrupt {
				damage = cmp.Or(damage, err)
				continue
			} else if err != nil {
				return err
			}
		}
		out.literal("{")
		out.blobMembers(blob)
		if positions != nil {
			if err := out.vectorMembers(blob, positions); err != nil {
				return err
			}
		}
		out.literal("}\n")
		if err := out.flushIfFull(); err != nil {
			return err
		}
	}
	return damage
}

func (o *output) blobMembers(blob puffin.Blob) {
	o.buf = spell.String(append(o.buf, `"type":`...), []byte(blob.Type))
	o.literal(`,"fields":[`)
	for _, id := range blob.Fields {
		o.buf = append(spell.Integer(o.buf, int64(id)), ',')
	}
	o.end(']')
	o.buf = appendID(append(o.buf, `,"snapshot_id":`...), blob.SnapshotID)
	o.buf = spell.Integer(append(o.buf, `,"sequence_number":`...), blob.SequenceNumber)
	o.buf = spell.Integer(append(o.buf, `,"offset":`...), blob.Offset)
	o.buf = spell.Integer(append(o.buf, `,"length":`...), blob.Length)
	o.optionalText(`,"compression_codec":`, blob.CompressionCodec)
	o.literal(`,"properties":{`)
	for _, name := range slices.Sorted(maps.Keys(blob.Properties)) {
		o.literal(spell.Key(name))
		o.buf = append(spell.String(o.buf, []byte(blob.Properties[name])), ',')
	}
	o.end('}')
}

// vectorMembers flushes within the line, because a few bytes can hold billions of positions.
func (o *output) vectorMembers(blob puffin.Blob, positions iter.Seq[int64]) error {
	o.optionalText(`,"referenced_data_file":`, blob.Properties[puffin.ReferencedDataFile])
	o.literal(`,"positions":[`)
	pending := 0
	for position := range positions {
		if pending++; pending > flushSize {
			if err := o.flush(); err != nil {
				return err
			}
			pending = 0
		}
		o.buf = append(spell.Integer(o.buf, position), ',')
	}
	o.end(']')
	return nil
}

func (o *output) optionalText(key, text string) {
	o.literal(key)
	if text == "" {
		o.literal("null")
	} else {
		o.buf = spell.String(o.buf, []byte(text))
	}
}
