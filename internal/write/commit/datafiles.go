package commit

import (
	"context"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/twmb/murmur3"

	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/write/datafile"
	"icefs/keymeta"
)

// DataFiles makes data files under new keys. Each writer of one commit needs a number of its own.
func (c *Commit) DataFiles(writer int) datafile.Create {
	return func(ctx context.Context, folder string, number int, fill func(io.Writer, *keymeta.Metadata) error) (string, int64, error) {
		location := DataLocation(c.Table, folder, fmt.Sprintf("00000-%d-%s-%05d.parquet", writer, c.ID, number))
		file, err := c.WriteEncrypted(ctx, location, func(dst io.Writer, key keymeta.Metadata) error { return fill(dst, &key) })
		return location, file.Key.FileLength, err
	}
}

// DataLocation places a data file as Java's LocationProviders do.
func DataLocation(t *table.Table, partition, name string) string {
	meta := t.Meta()
	root := dataFolder(t)
	partitioned := strings.TrimPrefix(partition+"/"+name, "/")
	if !strings.EqualFold(meta.Properties["write.object-storage.enabled"], "true") {
		return store.Join(root, partitioned)
	}
	separator := "-"
	if !strings.EqualFold(meta.Properties["write.object-storage.partitioned-paths"], "false") {
		name, separator = partitioned, "/"
	}
	if !strings.HasPrefix(root, meta.Location) { // tables may share the folder
		above, own := store.Split(strings.TrimRight(meta.Location, "/"))
		separator = "/" + path.Base(above) + "/" + own + "/"
	}
	bits := fmt.Sprintf("%020b", murmur3.StringSum32(name)&(1<<20-1))
	return store.Join(root, path.Join(bits[:4], bits[4:8], bits[8:12], bits[12:])+separator+name)
}
