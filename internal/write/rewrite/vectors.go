package rewrite

import (
	"context"
	"io"

	"icefs/internal/base/fault"
	"icefs/internal/format/puffin"
	"icefs/internal/table/tablemeta"
	"icefs/metaindex"
)

// deletionVectors copies a Puffin file's blobs, whose offsets manifests hold, and gives it a new footer.
func (r rewriter) deletionVectors(ctx context.Context, dst io.Writer, file metaindex.File) error {
	plain, err := r.openDeletes(ctx, file)
	if err != nil {
		return err
	}
	defer func() { _ = plain.Close() }()
	if isPuffin, err := puffin.IsPuffin(plain, plain.Size()); err != nil {
		return err
	} else if !isPuffin { // as Delta writes them: only the manifest names the data file
		_, err = io.Copy(dst, plain.Stream())
		return err
	}
	footer, err := puffin.ReadFooter(plain, plain.Size())
	if err != nil {
		return err
	}
	payload, err := r.relocateBlobs(ctx, footer)
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		return fault.New(fault.Corrupt, "its Puffin footer is malformed: %v", err)
	}
	if _, err := io.CopyN(dst, plain.Stream(), footer.Offset); err != nil {
		return err
	}
	_, err = dst.Write(puffin.AppendFooter(nil, payload))
	return err
}

func (r rewriter) relocateBlobs(ctx context.Context, footer *puffin.Footer) ([]byte, error) {
	d, err := tablemeta.ParseObject(footer.Payload)
	if err != nil {
		return nil, err
	}
	d.Filter("blobs", func(blob document) bool {
		blob.Edit("properties", func(properties document) {
			var location string
			if properties.Get(puffin.ReferencedDataFile, &location) {
				relocated, err := r.dataLocation(ctx, location)
				d.Fail(err)
				properties.Set(puffin.ReferencedDataFile, relocated)
			}
		})
		return true
	})
	return d.MarshalJSON()
}
