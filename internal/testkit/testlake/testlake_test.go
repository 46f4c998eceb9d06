package testlake

import (
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"testing"
)

func TestStoredFilesMatchExpected(t *testing.T) {
	for _, name := range Names() {
		table := Copy(t, name)
		for _, file := range slices.Concat(table.Expected.Files, table.Expected.Orphans) {
			data := ReadFile(t, table.Stored(file.Location))
			if int64(len(data)) != file.StoredSize {
				t.Errorf("%s has %d bytes, want %d", file.Location, len(data), file.StoredSize)
			}
			if plain := CheckPlaintext(data, file) == nil; plain != (file.Envelope == "none") {
				t.Errorf("%s, envelope %s: taken for plaintext: %t", file.Location, file.Envelope, plain)
			}
		}
	}
}

func TestParquetIsComparedByRows(t *testing.T) {
	table := Load(t, "plain")
	files := table.Live("data")
	file, data := files[0], ReadFile(t, table.Stored(files[0].Location))
	if got := IDDigest(ParquetIDs(t, data)); got != file.IDSHA256 {
		t.Errorf("id digest is %s, Java's is %s", got, file.IDSHA256)
	}
	file.Envelope = "parquet"
	AssertPlaintext(t, data, file)

	otherIDs, otherCount := file, file
	otherIDs.IDSHA256 = files[1].IDSHA256
	otherCount.RecordCount++
	if CheckPlaintext(data, otherIDs) == nil || CheckPlaintext(data, otherCount) == nil {
		t.Error("a file with other rows passed")
	}
	clear(data[len(data)/3 : len(data)/2])
	if CheckPlaintext(data, file) == nil {
		t.Error("a file with zeroed pages passed")
	}
}

func TestMetadataKeepsLongIDs(t *testing.T) {
	for _, name := range []string{"deletes", "history"} { // plain JSON and gzip
		table := Copy(t, name)
		before := table.ReadMetadata(t)
		table.WriteMetadata(t, before)
		after := table.ReadMetadata(t)
		if !reflect.DeepEqual(before, after) || after["current-snapshot-id"] != json.Number(strconv.FormatInt(table.Current.ID, 10)) {
			t.Errorf("%s: the metadata changed", name)
		}
	}
}

func TestFlipChangesFingerprint(t *testing.T) {
	table := Copy(t, "plain")
	original := Fingerprint(t, Load(t, "plain").Folder)
	for _, wantSame := range []bool{false, true} {
		Flip(t, table.Metadata, -1)
		if same := maps.Equal(original, Fingerprint(t, table.Folder)); same != wantSame {
			t.Errorf("same as the original: %t, want %t", same, wantSame)
		}
	}
}

// One name that a module zip refuses would break "go install".
func TestNamesFitInAModuleZip(t *testing.T) {
	legal := regexp.MustCompile(`^[A-Za-z0-9_./=%+-]+$`)
	check(t, fs.WalkDir(os.DirFS(Dir()), ".", func(path string, _ fs.DirEntry, err error) error {
		if !legal.MatchString(path) {
			t.Errorf("illegal name %q", path)
		}
		return err
	}))
}
