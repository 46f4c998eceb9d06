package hdfsstore

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/colinmarc/hdfs/v2"
)

var (
	// errBrokeOff stands for io.EOF, on which the library would dial a datanode again for ever.
	errBrokeOff = errors.New("the connection broke off")
	errTimedOut = errors.New("the connection timed out")
)

// A link is a client and its connections. It serves one caller at a time, because the library's client
// makes one call at a time. That takes no context, so a call is interrupted by closing the connections.
type link struct {
	*hdfs.Client
	cluster *cluster
	// timeout bounds the wait for the next byte.
	timeout atomic.Int64
	// file is kept for the next read of the same version, which then needs no call to the namenode.
	file    *hdfs.FileReader
	version string
	// expiry closes the link while it is idle.
	expiry *time.Timer

	open  context.Context
	sever context.CancelFunc
	// reached is set once any server has accepted a connection.
	reached   atomic.Bool
	closeOnce sync.Once
}

func (c *cluster) newLink() *link {
	l := &link{cluster: c}
	l.open, l.sever = context.WithCancel(context.Background())
	l.timeout.Store(int64(c.patience.Socket))
	return l
}

// connect does nothing if the link is connected.
func (l *link) connect() (err error) {
	if l.Client != nil {
		return nil
	}
	options := l.cluster.options
	options.NamenodeDialFunc, options.DatanodeDialFunc = l.dial, l.dial
	if options.KerberosClient != nil {
		if options.KerberosClient, err = l.cluster.login.Client(); err != nil {
			return lasting{err}
		}
	}
	l.Client, err = hdfs.NewClient(options)
	return err
}

func (l *link) close() {
	l.closeOnce.Do(func() {
		l.sever()
		if l.Client != nil {
			_ = l.Close()
		}
	})
}

func (l *link) dial(_ context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(l.open, l.cluster.patience.Connect)
	defer cancel()
	raw, err := l.cluster.dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	l.reached.Store(true)
	return &connection{raw, l, context.AfterFunc(l.open, func() { _ = raw.Close() })}, nil
}

// A connection fails if it stalls, and closes with its link.
type connection struct {
	net.Conn
	link   *link
	forget func() bool
}

func (c *connection) deadline() time.Time {
	return time.Now().Add(time.Duration(c.link.timeout.Load()))
}

func (c *connection) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(c.deadline())
	return inPlainWords(c.Conn.Read(p))
}

func (c *connection) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(c.deadline())
	return inPlainWords(c.Conn.Write(p))
}

func (c *connection) Close() error {
	c.forget()
	return c.Conn.Close()
}

func inPlainWords(n int, err error) (int, error) {
	if errors.Is(err, io.EOF) {
		err = errBrokeOff
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		err = errTimedOut
	}
	return n, err
}
