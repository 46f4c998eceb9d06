package main

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/testlake"
)

func TestOtherUsersGetNoKeys(t *testing.T) {
	assert.Equal(t, `metadata: 4001 reads 0 of 6, the owner 6
.icefs/current/manifests: 4001 reads 0 of 3, the owner 3
.icefs/json/metadata: 4001 reads 0 of 6, the owner 6
.icefs/table/metadata: 4001 reads 6 of 6, the owner 6
`, inMountNamespace(t, `
icefs mount table mnt --key-file keys.json --allow-other --show-keys --uid 4002
count() { for file in "${@:2}"; do as "$1" head -c1 "$file" > /dev/null 2>&1 && echo; done | wc -l; }
for folder in metadata .icefs/current/manifests .icefs/json/metadata .icefs/table/metadata; do
	files=(mnt/$folder/*.avro*)
	owner=$(count 4002:4002 "${files[@]}") # first, so that the kernel has them cached
	echo "$folder: 4001 reads $(count 4001:0 "${files[@]}") of ${#files[@]}, the owner $owner"
done
icefs unmount mnt
`))
}

func TestTheDaemonLetsGoOfInheritedDescriptors(t *testing.T) {
	t.Parallel()
	tb, name := testlake.Load(t, "parquet_basic"), writeTestFile(t, filepath.Join(t.TempDir(), "lock"), "")
	lock, err := os.Open(name)
	require.NoError(t, err)
	require.NoError(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	keys, err := os.Open(tb.KeyFile)
	require.NoError(t, err)
	defer func() { _ = keys.Close() }()
	m := newTestMount(t, tb.Folder, []string{"--key-file", "/dev/fd/4"})
	m.ExtraFiles = []*os.File{lock, keys}
	m.finish(0)
	require.NoError(t, lock.Close())

	again, err := os.Open(name)
	require.NoError(t, err)
	defer func() { _ = again.Close() }()
	// A child that another test forks holds the lock until its exec.
	waitUntil(t, "the lock is free", func() bool { return syscall.Flock(int(again.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil })
	m.assertFiles(tb, tb.Live("data")...)
}

func TestAMountWithholdsAPlaintextSnapshot(t *testing.T) {
	t.Parallel()
	tb := testlake.Copy(t, "plain")
	document := tb.ReadMetadata(t)
	document["properties"].(map[string]any)["encryption.key-id"] = "test-master-key"
	tb.WriteMetadata(t, document)
	keys := []string{"--key-file", testlake.Load(t, "parquet_basic").KeyFile}
	withheld := []string{".icefs/rows/current.jsonl", ".icefs/table/metadata/version-hint.text", ".icefs/table/" + tb.Path(tb.Live("manifest-list")[0].Location)}

	m := mountDaemon(t, tb.Folder, keys...)
	for _, path := range withheld {
		assertErrno(t, syscall.EIO, m.readError(path), path)
	}
	assertErrno(t, syscall.EIO, errorOf(os.Open(m.path(".icefs/table"))))
	m.assertFiles(tb, tb.Live("data")...)
	assert.Regexp(t, "in-doubt.*plaintext-snapshot", runIcefs(t, 1, "status", m.dir).stdout)

	m = mountDaemon(t, filepath.Dir(tb.Folder), append(keys, "-r")...)
	assertErrno(t, syscall.EIO, m.readError("plain/"+withheld[0]))
	assert.Regexp(t, "in-doubt.*plain: plaintext-snapshot", runIcefs(t, 1, "status", m.dir).stdout)

	m = mountDaemon(t, tb.Folder, append(keys, "--accept", "plaintext-snapshot")...)
	for _, path := range withheld {
		assert.NotEmpty(t, m.read(path))
	}
	runIcefs(t, 0, "status", m.dir)
}

func TestAFailingTableFailsWhenItsFolderIsOpened(t *testing.T) {
	t.Parallel()
	lake := t.TempDir()
	writeTestFile(t, filepath.Join(lake, "broken/metadata/v1.metadata.json"), "{")
	m := mountDaemon(t, lake, "-r")
	assert.DirExists(t, m.path("broken"))
	assertErrno(t, syscall.EIO, errorOf(os.Open(m.path("broken"))))
}
