package mend

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/testkit/testlake"
)

var waysToLose = map[string]func(*fixture, testlake.File){
	"removed":  (*fixture).remove,
	"cut":      func(f *fixture, file testlake.File) { f.resize(file, file.StoredSize/2) },
	"emptied":  func(f *fixture, file testlake.File) { f.resize(file, 0) },
	"zeroed":   func(f *fixture, file testlake.File) { f.write(f.Stored(file.Location), make([]byte, file.StoredSize)) },
	"a flip":   func(f *fixture, file testlake.File) { testlake.Flip(f.t, f.Stored(file.Location), 60) },
	"its tail": func(f *fixture, file testlake.File) { testlake.Flip(f.t, f.Stored(file.Location), -20) },
}

func TestWhatIsLostIsDropped(t *testing.T) {
	t.Parallel()
	for way, lose := range waysToLose {
		for _, kind := range []string{"data", "manifest"} {
			for _, place := range []string{"disk", "s3"} {
				t.Run(fmt.Sprint(kind, " ", way, " on ", place), func(t *testing.T) {
					t.Parallel()
					f := newFixture(t, "parquet_basic")
					victim, want := f.newest(kind), f.previous().RowCount
					if kind == "data" {
						want = f.Current.RowCount - victim.RecordCount
					}
					lose(f, victim)
					if place == "s3" {
						f.toS3()
					}
					assert.Equal(t, []string{"repair", "--drop-unreadable"}, f.refuse(RepairOptions{}, "--drop-unreadable").Next)
					assert.Contains(t, f.repair(dropping), fmt.Sprintf("lose %d row", f.Current.RowCount-want))
					assert.Len(t, f.rows(), int(want))
				})
			}
		}
	}
}

func TestEveryPartOfAParquetFileCanBeProvenDamaged(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "parquet_basic")
	files := f.Live("data")
	victim, opened := files[len(files)-1], f.open()
	file, err := opened.Files().Lookup(t.Context(), f.Path(victim.Location))
	require.NoError(t, err)
	for offset := int64(0); offset < victim.StoredSize; offset += 13 {
		testlake.Flip(t, f.Stored(victim.Location), offset)
		assert.NoError(t, (&prover{table: opened}).objection(t.Context(), file, fault.New(fault.Corrupt, "flipped")), offset)
		testlake.Flip(t, f.Stored(victim.Location), offset)
	}
}

// Each file of a table with deletes is lost in turn. No deleted row may come back, and no other file's row may go.
func TestEachLossOfATableWithDeletes(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"deletes", "upgraded"} {
		whole := newFixture(t, name)
		before := whole.rows()
		for i, victim := range whole.Files {
			if !slices.Contains(whole.Current.Files, victim.Location) {
				continue
			}
			t.Run(fmt.Sprint(name, " ", victim.Kind, " ", i), func(t *testing.T) {
				t.Parallel()
				f := newFixture(t, name)
				if i%2 == 0 {
					f.remove(victim)
				} else {
					f.resize(victim, victim.StoredSize-9)
				}
				plan := f.plan(dropping)
				switch {
				case victim.Kind == "manifest-list":
					f.refuse(dropping, "without its manifest list")
				case victim.Kind != "data" && (victim.Kind != "manifest" || plan.Failure != nil):
					f.refuse(dropping, "lost deletes cannot be dropped")
				default:
					f.apply(plan)
					f.requireNothingToDo()
					after := f.rows()
					assert.Subset(t, before, after)
					assertLossAsPlanned(t, wordsOf(plan), len(before)-len(after))
				}
			})
		}
	}
}

func assertLossAsPlanned(t *testing.T, words string, lost int) {
	var planned int
	if _, err := fmt.Sscanf(words, "Add a snapshot without these files, and so lose up to %d", &planned); err == nil {
		assert.LessOrEqual(t, lost, planned)
		return
	}
	assert.Contains(t, words, fmt.Sprintf("lose %d row", lost))
}

func TestAVectorGoesWithItsDataFile(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "deletes")
	gone := f.Live("deletion-vector")[0].Vectors[0].ReferencedDataFile
	f.remove(testlake.File{Location: gone})
	assert.Contains(t, f.repair(dropping), "The deletes of data files that are gone go too")
	assert.Equal(t, "1", f.open().Meta().Current().Summary["removed-delete-files"])
}

func TestSeveralLossesAtOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "parquet_rich")
	files := f.Live("data")
	for _, file := range files[1:] {
		f.remove(file)
	}
	f.repair(RepairOptions{DropUnreadable: true, Quick: true})
	assert.Len(t, f.rows(), int(files[0].RecordCount))
}

func TestWhatCannotBeDroppedGetsARollback(t *testing.T) {
	t.Parallel()
	t.Run("a list", func(t *testing.T) {
		f := newFixture(t, "parquet_basic")
		f.remove(f.newest("manifest-list"))
		assert.Equal(t, []string{"rollback", fmt.Sprint(f.previous().ID)}, f.refuse(dropping, "without its manifest list").Next)
	})
	t.Run("every list", func(t *testing.T) {
		f := newFixture(t, "parquet_basic")
		for _, file := range f.Files {
			if file.Kind == "manifest-list" {
				f.remove(file)
			}
		}
		assert.Nil(t, f.refuse(dropping, "no other snapshot is whole").Next)
	})
	t.Run("the current snapshot", func(t *testing.T) {
		f := newFixture(t, "parquet_basic")
		document := f.ReadMetadata(t)
		document["current-snapshot-id"] = 7
		f.WriteMetadata(t, document)
		f.refuse(dropping, "the current snapshot is lost")
	})
	t.Run("a file of a plain table", func(t *testing.T) {
		f := newFixture(t, "plain_v1")
		f.remove(f.Live("data")[0])
		f.refuse(dropping, "only from encrypted tables")
	})
}

func TestNoCommitLeavesATableThatReadersRefuse(t *testing.T) {
	t.Parallel()
	t.Run("bytes after a file", func(t *testing.T) {
		f := newFixture(t, "parquet_basic")
		lost, longer := f.Live("data")[0], f.Live("data")[1]
		f.remove(lost)
		f.resize(longer, longer.StoredSize+4)
		assert.Contains(t, wordsOf(f.refuse(dropping, "no commit can mend")), "Not mended: trailing-bytes")
		f.resize(longer, longer.StoredSize)
		f.repair(dropping)
	})
	for _, name := range []string{"parquet_basic", "empty"} {
		t.Run("a tag without a snapshot in "+name, func(t *testing.T) {
			f := newFixture(t, name)
			document := f.ReadMetadata(t)
			document["refs"].(jsonObject)["gone"] = jsonObject{"snapshot-id": 7, "type": "tag"}
			f.WriteMetadata(t, document)
			f.refuse(dropping, "no commit can mend")
		})
	}
}

func TestNothingIsSoundUnderADoubt(t *testing.T) {
	t.Parallel()
	t.Run("plaintext snapshot", func(t *testing.T) {
		f := newFixture(t, "plain_v3")
		document := f.ReadMetadata(t)
		document["properties"].(jsonObject)["encryption.key-id"] = testlake.MasterKeyID
		f.WriteMetadata(t, document)
		f.refuse(dropping, string(fault.PlaintextSnapshot))
		f.options.Accept = []fault.DoubtKind{fault.PlaintextSnapshot}
		f.requireNothingToDo()
	})
	t.Run("newer metadata", func(t *testing.T) {
		f := newFixture(t, "parquet_basic")
		f.write(f.versionPath(3), testlake.ReadFile(t, f.Metadata))
		f.refuse(dropping, string(fault.NewerMetadata))
	})
}
