// Package storetest holds the conformance suite that every store passes, and stand-ins for remote stores.
package storetest

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"icefs/internal/store"
)

// Dialer returns a dialer that has open stand in for S3.
func Dialer(open func(ctx context.Context, location string) (store.Store, error)) *store.Dialer {
	return &store.Dialer{Drivers: []store.Registration{{Schemes: []string{"s3"}, Driver: driverFunc(open)}}}
}

type driverFunc func(ctx context.Context, location string) (store.Store, error)

func (f driverFunc) Open(ctx context.Context, location string) (store.Store, error) {
	return f(ctx, location)
}
func (f driverFunc) ForTable(store.Vended) store.Driver { return f }
func (f driverFunc) Counts() map[string]int64           { return nil }
func (f driverFunc) ForgetListings()                    {}

// Wrapping returns a name for a local folder, and a dialer that opens it through wrap.
func Wrapping(t testing.TB, dir string, wrap func(store.Store) store.Store) (name string, dialer *store.Dialer) {
	folder, err := store.OpenLocal(dir)
	require.NoError(t, err)
	dialer = Dialer(func(context.Context, string) (store.Store, error) { return wrap(folder), nil })
	t.Cleanup(func() { _ = dialer.Close() })
	return "s3://wrapped/table", dialer
}
