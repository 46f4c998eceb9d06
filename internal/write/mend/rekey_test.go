package mend

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/apache/iceberg-go/encryption"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/ags1"
	"icefs/internal/base/fault"
	"icefs/internal/store"
	"icefs/internal/table"
	"icefs/internal/table/keyrecord"
	"icefs/internal/table/tablemeta"
	"icefs/internal/testkit/testlake"
	"icefs/internal/write/commit"
	"icefs/internal/write/commit/update"
	"icefs/keymeta"
	"icefs/kms"
	"icefs/metaindex"
)

const oldMaster = testlake.MasterKeyID

// A rekeySite is a copy of one of Java's tables in the layout that needs no catalog, and master keys for it.
type rekeySite struct {
	*testlake.Table
	t *testing.T
	// masters has each key in base64. Besides the table's own there are "blue" and "green".
	masters map[string]string
	// isKMS is set if the keys are not to count as the user's own.
	isKMS bool
}

func newRekeySite(t *testing.T, name string) *rekeySite {
	t.Parallel()
	s := &rekeySite{Table: testlake.Copy(t, name), t: t}
	require.NoError(t, json.Unmarshal(testlake.ReadFile(t, s.KeyFile), &s.masters))
	s.masters["blue"], s.masters["green"] = "AQEBAQEBAQEBAQEBAQEBAQ==", "AgICAgICAgICAgICAgICAg=="
	document := s.ReadMetadata(t)
	document["last-updated-ms"] = time.Now().UnixMilli() // or the catalog's file may be the newer
	s.putFile("metadata/v1.metadata.json", tablemeta.JSON(document))
	s.putFile("metadata/version-hint.text", []byte("1"))
	return s
}

func (s *rekeySite) putFile(name string, data []byte) {
	path := filepath.Join(s.Folder, name)
	require.NoError(s.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(s.t, os.WriteFile(path, data, 0o600))
}

// options reach the table with only some master keys, or with all if none is named.
func (s *rekeySite) options(ids ...string) table.Options {
	keys := map[string]string{}
	for id, key := range s.masters {
		if len(ids) == 0 || slices.Contains(ids, id) {
			keys[id] = key
		}
	}
	path := filepath.Join(s.t.TempDir(), "keys.json")
	require.NoError(s.t, os.WriteFile(path, tablemeta.JSON(keys), 0o600))
	client, err := kms.OpenKeyFile(path)
	require.NoError(s.t, err)
	dialer := &store.Dialer{}
	s.t.Cleanup(func() { _ = dialer.Close() })
	options := table.Options{
		Name: s.Folder, KMS: client, OwnKeys: !s.isKMS, Dialer: dialer,
		Mappings: []store.Mapping{{Recorded: testlake.Bucket, Actual: store.Absolute(s.Lake)}},
	}
	if s.isKMS {
		options.KeyID = oldMaster
	}
	return options
}

func (s *rekeySite) openWith(options table.Options) *table.Table {
	s.t.Helper()
	opened, err := table.Open(s.t.Context(), options)
	require.NoError(s.t, err)
	s.t.Cleanup(opened.Close)
	return opened
}

func (s *rekeySite) open(ids ...string) *table.Table {
	s.t.Helper()
	return s.openWith(s.options(ids...))
}

func (s *rekeySite) plan(to string) *Plan {
	s.t.Helper()
	plan, err := Rekey(s.t.Context(), s.open(), to)
	require.NoError(s.t, err)
	return plan
}

func (s *rekeySite) apply(plan *Plan) {
	s.t.Helper()
	_, err := plan.Apply(s.t.Context(), false)
	require.NoError(s.t, err)
}

// commitKeys stands for another writer.
func (s *rekeySite) commitKeys(tx *update.Transaction, keys ...keymeta.Entry) {
	s.t.Helper()
	opened := s.open()
	tx.PutKeys(opened.Meta(), keys...)
	s.apply(&Plan{table: opened, edit: func(context.Context, *commit.Commit) (*update.Transaction, error) { return tx, nil }})
}

// editInPlace changes the newest metadata file.
func (s *rekeySite) editInPlace(change func(*tablemeta.Object)) {
	current := s.open()
	document, err := tablemeta.ParseObject(current.Meta().Raw)
	require.NoError(s.t, err)
	change(document)
	s.putFile(current.Source().Name, tablemeta.JSON(document))
}

// newChain returns a KEK under a master key, and a key under that.
func (s *rekeySite) newChain(masterKeyID string) (kek, sealed keymeta.Entry) {
	ring := s.open().Keys().Ring()
	kek, err := ring.NewKEK(s.t.Context(), masterKeyID, 16, time.Now())
	require.NoError(s.t, err)
	sealed, err = ring.Seal(s.t.Context(), kek, keymeta.Metadata{Key: make([]byte, 16)})
	require.NoError(s.t, err)
	return kek, sealed
}

func (s *rekeySite) startMount(ids ...string) (*table.Table, *table.WritingKEK) {
	mounted := s.open(ids...)
	writing, err := mounted.Keys().NewWritingKEK(s.t.Context(), mounted.Meta().MasterKeyID())
	require.NoError(s.t, err)
	return mounted, writing
}

// writeAsMount stores an empty file and its record.
func (s *rekeySite) writeAsMount(path string) {
	mounted, writing := s.startMount()
	key, err := keymeta.Generate(16)
	require.NoError(s.t, err)
	var data bytes.Buffer
	stream, err := ags1.NewWriter(&data, key.Key, key.AADPrefix)
	require.NoError(s.t, err)
	require.NoError(s.t, stream.Close())
	key.FileLength = int64(data.Len())
	record := &keyrecord.Record{Path: path, ID: "id", Key: &key}
	record.Tag, err = keyrecord.TagOf(bytes.NewReader(data.Bytes()))
	require.NoError(s.t, err)
	record.KEK, err = writing.Current(s.t.Context())
	require.NoError(s.t, err)
	require.NoError(s.t, mounted.Keys().Records().Put(s.t.Context(), record))
	s.putFile(keyrecord.StoredName(path), data.Bytes())
}

// assertOnlyNeeds checks that one master key opens every list and some written files.
func (s *rekeySite) assertOnlyNeeds(masterKeyID string, written ...string) {
	s.t.Helper()
	ctx, after := s.t.Context(), s.open(masterKeyID)
	assert.Equal(s.t, masterKeyID, after.Meta().MasterKeyID())
	for _, snapshot := range after.History().Snapshots() {
		list, err := after.Files().OpenFile(ctx, metaindex.File{Path: after.Files().Path(snapshot.ManifestList), Location: snapshot.ManifestList, Kind: metaindex.ManifestList, KeyRef: snapshot.Key})
		require.NoError(s.t, err)
		_, err = list.ReadAt(make([]byte, 1), 0)
		assert.NoError(s.t, errors.Join(err, list.Close()))
	}
	for _, path := range written {
		entry, err := after.Files().OpenWritten(ctx, path)
		require.NoError(s.t, err)
		entry.Close()
		assert.NoError(s.t, entry.KeyErr, path)
		assert.NotNil(s.t, entry.Record, path)
	}
}

// assertSharesNoKEK checks, by their bytes, that the table has no KEK left from before.
func (s *rekeySite) assertSharesNoKEK(before *table.Table) {
	s.t.Helper()
	after := s.open()
	unwrapped := func(of *table.Table) (keys []string) {
		for _, kek := range keksOf(of) {
			wrapped, err := base64.StdEncoding.DecodeString(kek.EncryptedKeyMetadata)
			require.NoError(s.t, err)
			key, err := of.Options().KMS.UnwrapKey(s.t.Context(), kek.EncryptedByID, wrapped)
			require.NoError(s.t, err)
			keys = append(keys, string(key))
		}
		require.NotEmpty(s.t, keys)
		return keys
	}
	old := unwrapped(before)
	assert.False(s.t, slices.ContainsFunc(unwrapped(after), func(key string) bool { return slices.Contains(old, key) }))
}

func keksOf(t *table.Table) []keymeta.Entry {
	return slices.DeleteFunc(slices.Clone(t.Meta().Keys), func(key keymeta.Entry) bool { return !key.HasTimestamp() })
}

func (s *rekeySite) refuse(to, message string) {
	s.t.Helper()
	before := testlake.Fingerprint(s.t, s.Folder)
	_, err := Rekey(s.t.Context(), s.open(), to)
	assert.ErrorContains(s.t, err, message)
	assert.Equal(s.t, before, testlake.Fingerprint(s.t, s.Folder))
}

func TestRekeyLeavesNoKEKThatTheOldKeyWrapped(t *testing.T) {
	s := newRekeySite(t, "history")
	s.writeAsMount("note")
	before := s.open()
	s.apply(s.plan("blue"))
	s.assertOnlyNeeds("blue", "note")
	s.assertSharesNoKEK(before)
	assert.Len(t, keksOf(s.open()), 1)
	assert.False(t, s.plan("blue").Changes())

	options := s.options("blue")
	options.History = true
	history := s.openWith(options)
	require.Greater(t, len(history.History().Snapshots()), len(before.History().Snapshots()))
	for _, snapshot := range history.History().Snapshots() {
		_, err := history.Keys().Ring().Unwrap(t.Context(), snapshot.Key)
		assert.NoError(t, err)
	}
}

func TestRekeyMovesInlineKeysAndThoseOfStatistics(t *testing.T) {
	s := newRekeySite(t, "parquet_basic")
	kek, byID := s.newChain(oldMaster)
	inlineKEK, inline := s.newChain(oldMaster)
	listKey := s.open().Keys().Ring().Chain(s.open().Meta().Snapshots[0].Key)[1]
	s.editInPlace(func(d *tablemeta.Object) {
		d.Append("encryption-keys", kek, byID, inlineKEK)
		d.Set("statistics", []any{map[string]any{"statistics-path": "a.stats", "key-id": byID.KeyID}})
		d.Set("partition-statistics", []any{map[string]any{"statistics-path": "b.parquet", "encryption-key": inline}})
		d.Each("snapshots", func(snapshot *tablemeta.Object) {
			if snapshot.Text("key-id") == listKey.KeyID {
				snapshot.Set("encryption-key", listKey)
			}
		})
	})
	s.apply(s.plan("blue"))
	s.assertOnlyNeeds("blue")
	after := s.open("blue")
	require.Len(t, after.Meta().Statistics, 2)
	for _, statistics := range after.Meta().Statistics {
		_, err := after.Keys().Ring().Unwrap(t.Context(), statistics.Key)
		assert.NoError(t, err, statistics.Path)
	}
}

func TestRekeyRefusesANewKeyUnderAnOldID(t *testing.T) {
	for _, evidence := range []string{"metadata", "records"} {
		t.Run(evidence, func(t *testing.T) {
			s := newRekeySite(t, "parquet_basic")
			s.apply(s.plan("blue"))
			if evidence == "records" {
				s.writeAsMount("note")
			}
			s.apply(s.plan("green"))
			if evidence == "records" {
				require.NoError(t, os.Remove(filepath.Join(s.Folder, "metadata/v2.metadata.json")))
			}
			blue := s.masters["blue"]
			s.masters["blue"] = "AwMDAwMDAwMDAwMDAwMDAw=="
			s.refuse("blue", "an id that the table has never had")

			s.masters["blue"] = blue
			before := s.open()
			s.apply(s.plan("blue"))
			s.assertSharesNoKEK(before)
			if evidence == "records" {
				s.assertOnlyNeeds("blue", "note")
			}
		})
	}
}

func TestRekeyThatWasInterruptedRunsAgainWithAnotherKey(t *testing.T) {
	s := newRekeySite(t, "parquet_basic")
	s.writeAsMount("note")
	require.NoError(t, s.plan("blue").store(t.Context()))
	s.assertOnlyNeeds(oldMaster, "note")
	s.masters["blue"] = "AwMDAwMDAwMDAwMDAwMDAw=="
	s.apply(s.plan("blue"))
	s.assertOnlyNeeds("blue", "note")
}

func TestRekeyFinishesATableWhoseKEKsWereOnlyRewrapped(t *testing.T) {
	s := newRekeySite(t, "parquet_basic")
	before := s.open()
	tx := &update.Transaction{Updates: []update.Update{update.SetProperties{Updates: map[string]string{"encryption.key-id": "blue"}}}}
	var keks []keymeta.Entry
	for _, kek := range keksOf(before) {
		rewrapped, err := before.Keys().Ring().Rewrap(t.Context(), kek, "blue")
		require.NoError(t, err)
		keks = append(keks, rewrapped)
	}
	s.commitKeys(tx, keks...)
	plan, err := Rekey(t.Context(), s.open("blue"), "blue")
	require.NoError(t, err)
	s.apply(plan)
	s.assertOnlyNeeds("blue")
	s.assertSharesNoKEK(before)
	assert.False(t, s.plan("blue").Changes())
}

func TestRekeyTakesInWhatOtherWritersAddMeanwhile(t *testing.T) {
	s := newRekeySite(t, "parquet_basic")
	plan := s.plan("blue")
	kek, sealed := s.newChain(oldMaster)
	s.commitKeys(new(update.Transaction), kek, sealed)
	s.writeAsMount("late")
	before := s.open()
	s.apply(plan)
	s.assertOnlyNeeds("blue", "late")
	s.assertSharesNoKEK(before)
	_, err := s.open("blue").Keys().Ring().Unwrap(t.Context(), keymeta.Ref{KeyID: sealed.KeyID})
	assert.NoError(t, err)
}

func TestRekeyYieldsToAnotherRekey(t *testing.T) {
	s := newRekeySite(t, "parquet_basic")
	s.writeAsMount("note")
	plan := s.plan("blue")
	s.apply(s.plan("green"))
	_, err := plan.Apply(t.Context(), false)
	assert.ErrorIs(t, err, errOutdated)
	s.assertOnlyNeeds("green", "note")
}

func TestRekeyOpensNoKEKOfAnotherMasterKeyInAKMS(t *testing.T) {
	s := newRekeySite(t, "parquet_basic")
	s.isKMS = true
	plan := s.plan("blue")
	kek, sealed := s.newChain("green")
	s.commitKeys(new(update.Transaction), kek, sealed)
	s.editInPlace(func(d *tablemeta.Object) {
		d.Set("statistics", []any{map[string]any{"statistics-path": "a.stats", "key-id": sealed.KeyID}})
	})
	s.refuse("blue", "not the table's master key")
	_, err := plan.Apply(t.Context(), false)
	assert.ErrorIs(t, err, errForeignKEK)

	s.editInPlace(func(d *tablemeta.Object) { d.Delete("statistics") })
	s.apply(s.plan("blue"))
	s.isKMS = false
	assert.Empty(t, s.open().Keys().Ring().Chain(keymeta.Ref{KeyID: sealed.KeyID}))
	assert.Len(t, keksOf(s.open()), 1)
}

// failingKMS fails to unwrap one KEK.
type failingKMS struct {
	encryption.KeyManagementClient
	kek keymeta.Entry
}

func (k failingKMS) UnwrapKey(ctx context.Context, id string, wrapped []byte) ([]byte, error) {
	if string(tablemeta.JSON(wrapped)) == fmt.Sprintf("%q", k.kek.EncryptedKeyMetadata) {
		return nil, errors.New("the KMS is away")
	}
	return k.KeyManagementClient.UnwrapKey(ctx, id, wrapped)
}

func TestRekeyDropsNoKeyBecauseOfAnOutage(t *testing.T) {
	s := newRekeySite(t, "parquet_basic")
	kek, unused := s.newChain(oldMaster)
	s.commitKeys(new(update.Transaction), kek, unused)
	options := s.options()
	options.KMS = failingKMS{options.KMS, kek}
	_, err := Rekey(t.Context(), s.openWith(options), "blue")
	assert.ErrorContains(t, err, "the KMS is away")
	assert.True(t, fault.Transient(err))
}

func TestRepairAfterRekeyBringsNoOldKEKBack(t *testing.T) {
	s := newRekeySite(t, "parquet_basic")
	before := s.open()
	damaged := before.Keys().Ring().Chain(before.Meta().Snapshots[0].Key)[1]
	damaged.EncryptedKeyMetadata = "AAAA" + damaged.EncryptedKeyMetadata[4:]
	s.commitKeys(new(update.Transaction), damaged)
	plan := s.plan("blue")
	assert.Contains(t, fmt.Sprint(plan.Lines), "lost the keys of 1 snapshot")
	s.apply(plan)

	plan, err := Repair(t.Context(), s.open(), RepairOptions{})
	require.NoError(t, err)
	s.apply(plan)
	s.assertOnlyNeeds("blue")
	s.assertSharesNoKEK(before)
}

func TestAMountFollowsARekey(t *testing.T) {
	s := newRekeySite(t, "parquet_basic")
	_, withBoth := s.startMount()
	_, withOld := s.startMount(oldMaster)
	s.apply(s.plan("blue"))
	kek, err := withBoth.Current(t.Context())
	require.NoError(t, err)
	assert.Equal(t, keksOf(s.open()), []keymeta.Entry{kek})
	for range 2 {
		_, err = withOld.Current(t.Context())
		assert.ErrorContains(t, err, `mount it again with the master key "blue"`)
	}
}
