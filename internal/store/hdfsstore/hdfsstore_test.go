package hdfsstore

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/store"
	"icefs/internal/testkit/catalogtest"
	"icefs/internal/testkit/storetest"
)

// A network fails the reads of the connections that a driver makes.
type network struct {
	// faults counts down the reads that fail.
	faults atomic.Int64
	// fail gets the connection, and what was last sent on it. It returns nil to spare a read.
	fail func(conn net.Conn, sent []byte) error
}

type faultyConn struct {
	net.Conn
	*network
	sent atomic.Pointer[[]byte]
}

func (c *faultyConn) Write(p []byte) (int, error) {
	c.sent.Store(new(bytes.Clone(p)))
	return c.Conn.Write(p)
}

func (c *faultyConn) Read(p []byte) (int, error) {
	if sent := c.sent.Load(); sent != nil && c.faults.Load() > 0 {
		if err := c.fail(c.Conn, *sent); err != nil {
			c.faults.Add(-1)
			return 0, err
		}
	}
	return c.Conn.Read(p)
}

func open(t *testing.T, location, timeoutMillis string, n *network) storetest.Folder {
	d := New(storetest.Quick("hdfs", timeoutMillis, nil)).(*driver)
	if n != nil {
		d.dial = func(ctx context.Context, kind, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, kind, address)
			return &faultyConn{Conn: conn, network: n}, err
		}
	}
	s, err := d.Open(t.Context(), location)
	require.NoError(t, err)
	t.Cleanup(s.(*folder).cluster.dropIdle)
	return storetest.Folder{Store: s, T: t}
}

func stall(conn net.Conn, _ []byte) error {
	_, err := io.Copy(io.Discard, conn)
	return err
}

func TestMiniCluster(t *testing.T) {
	cluster, confDir := catalogtest.RealHDFS(t, nil)
	t.Setenv("HADOOP_CONF_DIR", confDir)
	t.Setenv("HADOOP_USER_NAME", "")
	fresh := func() string { return cluster.URI + "/" + rand.Text() }
	storetest.Run(t, func(t *testing.T) store.Store { return open(t, fresh(), storetest.Patient, nil).Store })

	t.Run("every spelling of the cluster", func(t *testing.T) {
		data := open(t, cluster.URI+"/spelt", storetest.Patient, nil).Put("f.bin", 10)
		for _, location := range []string{"hdfs://pair/spelt", "hdfs:///spelt", "hdfs:/spelt"} {
			open(t, location, storetest.Patient, nil).AssertHolds("f.bin", data)
		}
	})
	t.Run("a file that only a snapshot still has", func(t *testing.T) {
		live := open(t, cluster.URI+"/evidence", storetest.Patient, nil)
		data := live.Put("data/f.bin", 100_000)
		cluster.Ask(t, "snapshot /evidence")
		require.NoError(t, live.Remove(t.Context(), "data/f.bin"))
		live.Put("data/f.bin", 10)
		open(t, cluster.URI+"/evidence/.snapshot/kept", storetest.Patient, nil).AssertHolds("data/f.bin", data)
	})
	t.Run("a read of an earlier block", func(t *testing.T) {
		f := open(t, fresh(), storetest.Patient, nil)
		data, got := f.Put("f.bin", 3<<20), make([]byte, 100)
		object := f.MustOpen("f.bin")
		for _, off := range []int{1<<20 + 70_000, 75_000, 2<<20 - 50, 50, 3<<20 - 100, 1 << 20} {
			_, err := object.ReadAt(got, int64(off))
			require.NoError(t, err)
			assert.Equal(t, data[off:off+100], got, off)
		}
	})
	t.Run("another user", func(t *testing.T) {
		location := fresh()
		data := open(t, location, storetest.Patient, nil).Put("f.bin", 10)
		t.Setenv("HADOOP_USER_NAME", "guest")
		f := open(t, location, storetest.Patient, nil)
		f.AssertHolds("f.bin", data)
		assert.ErrorIs(t, f.Write("g.bin", nil), fs.ErrPermission)
	})
	t.Run("erasure coding is refused", func(t *testing.T) {
		cluster.Ask(t, "stripe /striped/f.bin")
		_, err := open(t, cluster.URI, storetest.Patient, nil).Read("striped/f.bin")
		assert.ErrorContains(t, err, "erasure-coded")
	})
	for says, fail := range map[string]func(net.Conn, []byte) error{"broke off": func(net.Conn, []byte) error { return io.EOF }, "timed out": stall} {
		for _, node := range []string{"namenode", "datanode"} {
			t.Run(node+" "+says, func(t *testing.T) {
				n := &network{fail: func(conn net.Conn, sent []byte) error {
					if strings.HasSuffix(cluster.URI, conn.RemoteAddr().String()) != (node == "namenode") {
						return nil
					}
					return fail(conn, sent)
				}}
				location := fresh()
				data := open(t, location, storetest.Patient, nil).Put("f.bin", 1000)
				f := open(t, location, "700", n)
				n.faults.Store(1 << 30)
				_, err := f.Read("f.bin")
				assert.ErrorContains(t, err, f.URI("f.bin"))
				assert.ErrorContains(t, err, says)
				assert.NotErrorIs(t, err, io.EOF)
				assert.True(t, fault.Transient(err))
				n.faults.Store(1)
				f.AssertHolds("f.bin", data)
			})
		}
	}
	t.Run("a lost answer to a rename", func(t *testing.T) {
		n := &network{fail: func(conn net.Conn, sent []byte) error {
			if !bytes.Contains(sent, []byte("rename2")) {
				return nil
			}
			_, _ = conn.Read(make([]byte, 1))
			return io.EOF
		}}
		n.faults.Store(1)
		f, data := open(t, fresh(), storetest.Patient, n), storetest.Noise(100)
		require.NoError(t, f.Write("f.bin", data))
		assert.Zero(t, n.faults.Load())
		f.AssertHolds("f.bin", data)
	})
	t.Run("a failed write leaves nothing", func(t *testing.T) {
		n := &network{fail: func(conn net.Conn, _ []byte) error {
			if strings.HasSuffix(cluster.URI, conn.RemoteAddr().String()) {
				return nil
			}
			return io.EOF
		}}
		n.faults.Store(1 << 30)
		f := open(t, fresh(), storetest.Patient, n)
		assert.ErrorAs(t, f.Write("f.bin", make([]byte, 100)), new(*store.WriteError))
		assert.Empty(t, f.Names(""))
	})
	t.Run("a read that hangs can be ended", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		n := &network{fail: func(conn net.Conn, sent []byte) error {
			if bytes.Contains(sent, []byte("renewLease")) {
				return nil
			}
			cancel()
			return stall(conn, sent)
		}}
		f := open(t, fresh(), storetest.Patient, n)
		f.Put("f.bin", 10)
		object, err := f.Open(ctx, "f.bin")
		require.NoError(t, err)
		n.faults.Store(1 << 30)
		_, err = object.ReadAt(make([]byte, 10), 0)
		assert.ErrorIs(t, err, context.Canceled)
	})
}

func TestNoCluster(t *testing.T) {
	t.Setenv("HADOOP_CONF_DIR", t.TempDir())
	t.Setenv("HADOOP_HOME", "")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	err = open(t, fmt.Sprint("hdfs://", listener.Addr(), "/t"), storetest.Patient, nil).StatError("f.bin")
	assert.ErrorContains(t, err, "connection refused: check the namenode's address")
	assert.True(t, fault.Transient(err))
}
