package manifest

import (
	"bytes"

	"icefs/internal/base/fault"
	"icefs/internal/format/avrofile"
)

// Fit brings what Copy wrote to the length that a list has already stated. One that is too long is compressed
// harder, and then loses its data files' column statistics, which only save readers work. It never loses an entry.
func Fit(copied []byte, length int64) ([]byte, error) {
	if padded, fits := avrofile.Pad(copied, length); fits {
		return padded, nil
	}
	for _, shorten := range []func([]byte) ([]byte, error){avrofile.Shrink, withoutStatistics} {
		shorter, err := shorten(copied)
		if err != nil {
			return nil, err
		}
		if padded, fits := avrofile.Pad(shorter, length); fits {
			return padded, nil
		}
	}
	return nil, fault.New(fault.Unsupported, "its plain copy does not fit into the %d bytes that its list states: use `icefs export`, or have the table's engine rewrite its manifests with gzip", length)
}

func withoutStatistics(copied []byte) ([]byte, error) {
	var bare bytes.Buffer
	err := Copy(&bare, bytes.NewReader(copied), CopyOptions{}, func(e *Edit) error {
		if e.Content == Data { // the bounds of deletes say which files they apply to
			for _, id := range []int{idColumnSizes, idValueCounts, idNullCounts, idNaNCounts, idLowers, idUppers} {
				e.dataFile.SetNull(e.name(id))
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return avrofile.Shrink(bare.Bytes())
}
