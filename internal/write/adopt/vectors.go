package adopt

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/google/uuid"

	"icefs/internal/base/task"
	"icefs/internal/format/manifest"
	"icefs/internal/format/puffin"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
)

// vectorsPerFile keeps a footer well within the limit of its readers.
const vectorsPerFile = 10_000

// placeVectors copies new deletion vectors into Puffin files of the table, which name the table's data files.
func (s *step) placeVectors(ctx context.Context, vectors []newcomer) error {
	if err := s.retarget(ctx, vectors); err != nil {
		return err
	}
	for some := range slices.Chunk(vectors, vectorsPerFile) {
		var blobs []puffin.Blob
		location := commit.DataLocation(s.table, "", fmt.Sprintf("00000-0-%s-deletes.puffin", uuid.NewString()))
		file, err := s.commit.WriteEncrypted(ctx, location, commit.AsStream(func(dst io.Writer) (err error) {
			blobs, err = s.writePuffin(ctx, dst, some)
			return err
		}))
		if err != nil {
			return err
		}
		s.firstSeen[s.files.Path(location)] = true
		for i, v := range some {
			place := placeOfRows(location, file.Key.FileLength, file.Key.Marshal())
			place.ContentOffset, place.ContentSize = blobs[i].Offset, blobs[i].Length
			place.ReferencedDataFile, place.LowerPath, place.UpperPath = v.ReferencedDataFile, v.ReferencedDataFile, v.ReferencedDataFile
			s.places[v.origin] = place
		}
	}
	return nil
}

// retarget names each vector's data file just as the table's manifest does, since readers compare the two as text.
func (s *step) retarget(ctx context.Context, vectors []newcomer) (err error) {
	targets := make([]Origin, len(vectors))
	var carried []string
	for i, v := range vectors {
		if v.ReferencedDataFile == "" {
			return update.Invalidf("the deletion vector in %.500s names no data file", v.Location)
		}
		targets[i], err = s.resolve(v.ReferencedDataFile)
		if err != nil {
			return err
		}
		if !targets[i].IsWritten && s.dataFile(targets[i].Path, s.before) == nil {
			carried = append(carried, targets[i].Path)
		}
	}
	if err := s.findCarried(ctx, carried); err != nil {
		return err
	}
	for i, target := range targets {
		if data := s.dataFile(target.Path, s.before); data != nil && !target.IsWritten {
			vectors[i].ReferencedDataFile = data.Location
		} else if place, isPlaced := s.places[target]; isPlaced {
			vectors[i].ReferencedDataFile = place.Location
		} else {
			return errNoTarget(vectors[i].ReferencedDataFile)
		}
	}
	return nil
}

func errNoTarget(location string) error {
	return update.Invalidf("it deletes rows of %.500s, which the snapshot does not have, so they would stay: run the statement again", location)
}

func (s *step) writePuffin(ctx context.Context, dst io.Writer, vectors []newcomer) (blobs []puffin.Blob, _ error) {
	if _, err := io.WriteString(dst, puffin.Magic); err != nil {
		return nil, err
	}
	offset := int64(len(puffin.Magic))
	read := func(v newcomer) ([]byte, error) { return s.readVector(ctx, v) }
	err := task.Ordered(slices.Values(vectors), s.table.Workers(), read, func(v newcomer, data []byte, err error) error {
		if err != nil {
			return blame(v.Location, err)
		}
		blobs = append(blobs, puffin.Blob{
			Type: puffin.DeletionVector, Fields: []int32{manifest.PosColumn}, SnapshotID: -1, SequenceNumber: -1, Offset: offset, Length: v.ContentSize,
			Properties: map[string]string{puffin.ReferencedDataFile: v.ReferencedDataFile, "cardinality": fmt.Sprint(v.records)},
		})
		offset += v.ContentSize
		_, err = dst.Write(data)
		return err
	})
	if err != nil {
		return nil, err
	}
	footer, err := json.Marshal(map[string]any{"blobs": blobs, "properties": map[string]string{"created-by": "icefs"}})
	if err != nil {
		return nil, err
	}
	_, err = dst.Write(puffin.AppendFooter(nil, footer))
	return blobs, err
}

// readVector returns the bytes of a vector that the engine wrote, if they are sound.
func (s *step) readVector(ctx context.Context, v newcomer) ([]byte, error) {
	file, err := s.Files.Open(ctx, v.origin.Path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	blob, err := puffin.VectorAt(v.ContentOffset, v.ContentSize, v.ReferencedDataFile, file.Size())
	if err != nil {
		return nil, err
	}
	positions, err := puffin.ReadBitmap(file, blob) // which limits its length
	if err != nil {
		return nil, err
	}
	if count := positions.GetCardinality(); count != uint64(v.records) {
		return nil, update.Invalidf("the deletion vector at byte %d of %.500s has %d positions, and its manifest records %d", blob.Offset, v.Location, count, v.records)
	}
	data := make([]byte, blob.Length)
	_, err = io.ReadFull(io.NewSectionReader(file, blob.Offset, blob.Length), data)
	return data, err
}
