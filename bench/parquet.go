package main

import (
	"bytes"
	"errors"
	"io"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"icefs/keymeta"
	"icefs/parquetcrypt"
)

// writeParquet writes one column of longs, in row groups of 128 MiB, encrypted if key is not nil.
func writeParquet(dst io.Writer, size int64, key *keymeta.Metadata) error {
	const groupSize, valueSize = 128 * mib, 8
	root, err := schema.NewGroupNode("table", parquet.Repetitions.Required, schema.FieldList{schema.NewInt64Node("id", parquet.Repetitions.Required, 1)}, -1)
	if err != nil {
		return err
	}
	properties := []parquet.WriterProperty{parquet.WithDictionaryDefault(false), parquet.WithPageIndexEnabled(true)}
	if key != nil {
		properties = append(properties, parquet.WithEncryptionProperties(parquet.NewFileEncryptionProperties(
			string(key.Key), parquet.WithAadPrefix(string(key.AADPrefix)), parquet.DisableAadPrefixStorage())))
	}
	w := file.NewParquetWriter(struct{ io.Writer }{dst}, root, file.WithWriterProps(parquet.NewWriterProperties(properties...)))
	values := make([]int64, min(size, groupSize)/valueSize)
	for ; size >= valueSize; size -= groupSize {
		group, err := w.AppendRowGroupChecked()
		if err != nil {
			return err
		}
		column, err := group.NextColumn()
		if err != nil {
			return err
		}
		_, err = column.(*file.Int64ColumnChunkWriter).WriteBatch(values[:min(size, groupSize)/valueSize], nil, nil)
		if err = errors.Join(err, column.Close(), group.Close()); err != nil {
			return err
		}
	}
	return w.Close()
}

func smallParquet(size int64) ([]byte, error) {
	var plain bytes.Buffer
	err := writeParquet(&plain, size, nil)
	return plain.Bytes(), err
}

func (s *synthetic) addParquet(name string, plain []byte) error {
	return s.add(name, "PARQUET", func(dst io.Writer, key keymeta.Metadata) error {
		_, err := parquetcrypt.Encrypt(dst, bytes.NewReader(plain), int64(len(plain)), parquetcrypt.Options{Key: key.Key, AADPrefix: key.AADPrefix})
		return err
	})
}
