// Package storetest holds the conformance suite that every store passes, and stand-ins for remote stores.
package storetest

import (
	"context"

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
