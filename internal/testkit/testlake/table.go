// Package testlake gives tests the Java-written tables in testdata/lake, and the values that Java
// read from them. It imports no other icefs package, so it cannot share their mistakes.
package testlake

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

const (
	// Bucket is the recorded location that a lake folder stands for.
	Bucket = "s3://lake/"
	// MasterKeyID names the one key in the key file.
	MasterKeyID = "test-master-key"
)

// Tests start in their package's folder. Note it before one of them moves.
var startDir, _ = os.Getwd()

var lakeDir = sync.OnceValue(func() string {
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		lake := filepath.Join(dir, "testdata", "lake")
		if _, err := os.Stat(lake); err == nil {
			return lake
		}
	}
	panic("testlake: no testdata/lake in or above " + startDir)
})

// Dir returns the absolute path of testdata/lake.
func Dir() string { return lakeDir() }

// Names returns the name of every table, sorted.
func Names() []string {
	folders, _ := os.ReadDir(filepath.Join(Dir(), "warehouse"))
	var names []string
	for _, folder := range folders {
		if _, err := os.Stat(filepath.Join(Dir(), "warehouse", folder.Name(), "expected.json")); err == nil {
			names = append(names, folder.Name())
		}
	}
	if len(names) == 0 {
		panic("testlake: no tables in " + Dir()) // or tests that range over them would pass unrun
	}
	return names
}

// Table is a table on disk and what Java read from it.
type Table struct {
	Name     string
	Lake     string // the folder that stands for Bucket
	Folder   string
	KeyFile  string
	Metadata string // the path of the current metadata file

	Expected  Expected
	Files     []File     // those that a retained snapshot or the statistics need
	Snapshots []Snapshot // the retained ones
	Current   *Snapshot  // nil if there is none
}

// Load returns a committed table, which the test must not change.
func Load(t testing.TB, name string) *Table {
	t.Helper()
	return LoadFrom(t, Dir(), name)
}

// LoadFrom is Load for another folder that the programs in interop/java wrote.
func LoadFrom(t testing.TB, lake, name string) *Table {
	t.Helper()
	table := &Table{
		Name:    name,
		Lake:    lake,
		Folder:  filepath.Join(lake, "warehouse", name),
		KeyFile: filepath.Join(lake, "keys.json"),
	}
	check(t, json.Unmarshal(ReadFile(t, filepath.Join(table.Folder, "expected.json")), &table.Expected))
	table.Metadata = table.Stored(table.Expected.CurrentMetadata)
	for _, file := range table.Expected.Files {
		if !file.Expired {
			table.Files = append(table.Files, file)
		}
	}
	for _, snapshot := range table.Expected.Snapshots {
		if !snapshot.Expired {
			table.Snapshots = append(table.Snapshots, snapshot)
		}
		if snapshot.ID == table.Expected.CurrentSnapshotID {
			table.Current = &snapshot
		}
	}
	return table
}

// Copy returns a writable copy of a table in a temporary lake, with the key file and every other
// folder that holds files of the table.
func Copy(t testing.TB, name string) *Table {
	t.Helper()
	source, lake := Load(t, name), t.TempDir()
	folders := []string{name}
	for _, file := range source.Expected.Files {
		folder, _, _ := strings.Cut(strings.TrimPrefix(file.Location, Bucket+"warehouse/"), "/")
		if !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	for _, folder := range folders {
		check(t, os.CopyFS(filepath.Join(lake, "warehouse", folder), os.DirFS(filepath.Join(source.Lake, "warehouse", folder))))
	}
	check(t, os.WriteFile(filepath.Join(lake, "keys.json"), ReadFile(t, source.KeyFile), 0o600))
	return LoadFrom(t, lake, name)
}

// Flags returns the command-line flags that give icefs the key and map Bucket to the lake.
func (tb *Table) Flags() []string {
	return []string{"--key-file", tb.KeyFile, "--map", Bucket + "=" + tb.Lake + "/"}
}

// Stored returns the path on disk of a recorded location.
func (tb *Table) Stored(location string) string {
	return filepath.Join(tb.Lake, strings.TrimPrefix(location, Bucket))
}

// Path returns where a mount shows a recorded location, from its root.
func (tb *Table) Path(location string) string {
	if inside, ok := strings.CutPrefix(location, tb.Expected.Location+"/"); ok {
		return inside
	}
	return ".icefs/external/" + strings.Replace(location, "://", "/", 1)
}

// Live returns the current snapshot's files of one kind, largest first.
func (tb *Table) Live(kind string) []File {
	var files []File
	for _, file := range tb.Files {
		if file.Kind == kind && tb.Current != nil && slices.Contains(tb.Current.Files, file.Location) {
			files = append(files, file)
		}
	}
	slices.SortStableFunc(files, func(a, b File) int { return cmp.Compare(b.StoredSize, a.StoredSize) })
	return files
}

// ReadMetadata parses the current metadata file. Numbers are json.Number, so ids keep all 64 bits.
func (tb *Table) ReadMetadata(t testing.TB) map[string]any {
	t.Helper()
	data := ReadFile(t, tb.Metadata)
	var text io.Reader = bytes.NewReader(data)
	if bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		unzipped, err := gzip.NewReader(text)
		check(t, err)
		text = unzipped
	}
	decoder := json.NewDecoder(text)
	decoder.UseNumber()
	var document map[string]any
	check(t, decoder.Decode(&document))
	return document
}

// WriteMetadata replaces the current metadata file of a Copy.
func (tb *Table) WriteMetadata(t testing.TB, document map[string]any) {
	t.Helper()
	data, err := json.Marshal(document)
	check(t, err)
	if strings.Contains(filepath.Base(tb.Metadata), ".gz.") {
		var zipped bytes.Buffer
		writer := gzip.NewWriter(&zipped)
		_, err = writer.Write(data)
		check(t, cmp.Or(err, writer.Close()))
		data = zipped.Bytes()
	}
	overwrite(t, tb.Metadata, data)
}
