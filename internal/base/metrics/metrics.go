// Package metrics counts what one mount does, for .icefs/metrics and .icefs/status.json.
package metrics

import (
	"context"
	"io"
	"strings"

	"github.com/apache/iceberg-go/encryption"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"icefs/internal/base/fault"
)

// A Set is safe for concurrent use.
type Set struct {
	registry  *prometheus.Registry
	readBytes prometheus.Counter
	errors    *prometheus.CounterVec
	kms       *prometheus.CounterVec
	// Refreshes covers all the tables of the mount.
	Refreshes Refreshes
}

// New returns a set in which every count is 0.
func New() *Set {
	s := &Set{
		registry:  prometheus.NewRegistry(),
		readBytes: prometheus.NewCounter(prometheus.CounterOpts{Name: "icefs_read_bytes_total", Help: "Decrypted bytes given to the kernel."}),
		errors:    prometheus.NewCounterVec(prometheus.CounterOpts{Name: "icefs_errors_total", Help: "Calls that failed, by the file's status."}, []string{"status"}),
		kms:       prometheus.NewCounterVec(prometheus.CounterOpts{Name: "icefs_kms_requests_total", Help: "Calls of the KMS or the key file."}, []string{"outcome"}),
	}
	s.registry.MustRegister(s.readBytes, s.errors, s.kms)
	// A series that is absent until its first event would hide that event from rate().
	for _, status := range []fault.Status{fault.NoKey, fault.Unmapped, fault.Unreadable, fault.Unsupported, fault.Corrupt, fault.Truncated} {
		s.errors.WithLabelValues(string(status))
	}
	s.kms.WithLabelValues("ok")
	s.kms.WithLabelValues("failed")
	s.Counter("icefs_refresh_failures_total", "Refreshes that failed.", func() int64 { return s.Refreshes.State().Failures })
	s.Gauge("icefs_refresh_failing", "1 if the latest refresh failed.", func() int64 {
		if s.Refreshes.State().Error != nil {
			return 1
		}
		return 0
	})
	s.Gauge("icefs_last_refresh_success_timestamp_seconds", "When the mount was last known to show the latest commit.", func() int64 {
		return s.Refreshes.State().LastSuccess.Unix()
	})
	s.Refreshes.Record(nil)
	return s
}

// Counter shows a count that is kept elsewhere.
func (s *Set) Counter(name, help string, value func() int64) {
	s.registry.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, func() float64 { return float64(value()) }))
}

// Gauge shows a level that is kept elsewhere.
func (s *Set) Gauge(name, help string, value func() int64) {
	s.registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) }))
}

// Served counts bytes that were read from the mount.
func (s *Set) Served(bytes int) { s.readBytes.Add(float64(bytes)) }

// Failed counts a call on the mount that failed.
func (s *Set) Failed(status fault.Status) { s.errors.WithLabelValues(string(status)).Inc() }

// Write writes the set in Prometheus's text format.
func (s *Set) Write(_ context.Context, dst io.Writer) error {
	families, err := s.registry.Gather()
	for i := 0; i < len(families) && err == nil; i++ {
		_, err = expfmt.MetricFamilyToText(dst, families[i])
	}
	return err
}

// WatchStores shows counts with names such as s3_get and s3_bytes_read.
func (s *Set) WatchStores(counts func() map[string]int64) {
	requests := prometheus.NewDesc("icefs_store_requests_total", "Requests to remote stores, with every retry.", []string{"store", "operation"}, nil)
	bytes := prometheus.NewDesc("icefs_store_bytes_total", "Bytes moved to and from remote stores.", []string{"store", "direction"}, nil)
	s.registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for name, count := range counts() {
			store, what, _ := strings.Cut(name, "_")
			description := requests
			if direction, isBytes := strings.CutPrefix(what, "bytes_"); isBytes {
				description, what = bytes, direction
			}
			out <- prometheus.MustNewConstMetric(description, prometheus.CounterValue, float64(count), store, what)
		}
	}))
}

// WatchKMS returns a client whose calls are counted.
func (s *Set) WatchKMS(client encryption.KeyManagementClient) encryption.KeyManagementClient {
	return countedKMS{client, s.kms}
}

type countedKMS struct {
	encryption.KeyManagementClient
	calls *prometheus.CounterVec
}

func (c countedKMS) count(key []byte, err error) ([]byte, error) {
	outcome := "ok"
	if err != nil {
		outcome = "failed"
	}
	c.calls.WithLabelValues(outcome).Inc()
	return key, err
}

func (c countedKMS) WrapKey(ctx context.Context, keyID string, key []byte) ([]byte, error) {
	return c.count(c.KeyManagementClient.WrapKey(ctx, keyID, key))
}

func (c countedKMS) UnwrapKey(ctx context.Context, keyID string, wrapped []byte) ([]byte, error) {
	return c.count(c.KeyManagementClient.UnwrapKey(ctx, keyID, wrapped))
}

func (c countedKMS) GenerateKey(ctx context.Context, keyID string, length int) (key, wrapped []byte, err error) {
	key, wrapped, err = c.KeyManagementClient.GenerateKey(ctx, keyID, length)
	key, err = c.count(key, err)
	return key, wrapped, err
}
