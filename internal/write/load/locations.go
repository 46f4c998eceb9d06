package load

import (
	"fmt"
	"path"
	"strings"

	"github.com/twmb/murmur3"

	"icefs/internal/store"
)

// dataLocation places a data file as Java's LocationProviders do.
func (a *appender) dataLocation(partition, name string) string {
	meta := a.commit.Table.Meta()
	root := a.commit.DataFolder()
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
