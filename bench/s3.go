package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"icefs/internal/testkit/testserver"
)

const s3Latency = 30 * time.Millisecond

// slowS3 is an S3 in memory, which leaves the cores to the filesystems. It counts what it serves.
type slowS3 struct {
	*testserver.S3
	next            http.Handler
	requests, bytes atomic.Int64
}

func (s *slowS3) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	time.Sleep(s3Latency)
	s.next.ServeHTTP(w, r)
	s.requests.Add(1)
	// The whole answer counts, even if the client hung up on it.
	if length, err := strconv.ParseInt(w.Header().Get("Content-Length"), 10, 64); err == nil && r.Method == http.MethodGet {
		s.bytes.Add(length)
	}
}

// mount uploads a table, and returns the filesystem that shows it.
func (s *slowS3) mount(ctx context.Context, e *env, folder, keyFile string) (filesystem, error) {
	location := "s3://lake/warehouse/" + filepath.Base(folder)
	flags := append(testserver.ConfFlags(testserver.S3Properties(s.URL)), "--key-file", keyFile, "--cache-size", fmt.Sprintf("%dMiB", cacheSize/mib))
	return e.icefsMount(location, flags...), s.copyFolder(ctx, folder, location)
}

// copyFolder uploads without the delay.
func (s *slowS3) copyFolder(ctx context.Context, folder, location string) error {
	direct := httptest.NewServer(s.next)
	defer direct.Close()
	return testserver.S3At(direct.URL).CopyFolder(ctx, folder, location)
}

func startSlowS3(ctx context.Context) (_ *slowS3, stop func(), err error) {
	testserver.IsolateAWS()
	slow := &slowS3{next: testserver.MemoryS3()}
	server := httptest.NewServer(slow)
	slow.S3 = testserver.S3At(server.URL)
	_, err = slow.API.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: new("lake")})
	return slow, server.Close, err
}

func benchS3(ctx context.Context, e *env, r *report) error {
	slow, stop, err := startSlowS3(ctx)
	if err != nil {
		return err
	}
	defer stop()
	if err := compareWithRclone(ctx, e, r, slow); err != nil {
		return err
	}
	if err := readOneColumn(ctx, e, r, slow); err != nil {
		return err
	}
	load, _ := os.ReadFile("/proc/loadavg")
	average, _, _ := strings.Cut(string(load), " ")
	r.notes = append(r.notes, fmt.Sprintf("The server is gofakes3 on loopback, with %v added to each request and no limit on bandwidth. "+
		"One thread reads a %d MiB file on a fresh mount, 1 MiB at a time; rclone has its default settings. "+
		"The column is read with arrow-go. The load average was %s.", s3Latency, e.mebibytes, average))
	return nil
}

// rcloneCrypt returns rclone's mount of an encrypted folder on the server.
func (e *env) rcloneCrypt(ctx context.Context, endpoint string) (filesystem, error) {
	program, err := e.peer(ctx, "rclone", "rclone=1.73")
	if err != nil {
		return filesystem{}, err
	}
	config := filepath.Join(e.scratch, "rclone.conf")
	for _, remote := range [][]string{
		{"store", "s3", "provider=Other", "endpoint=" + endpoint, "access_key_id=" + testserver.AccessKey, "secret_access_key=" + testserver.SecretKey},
		{"secret", "crypt", "remote=store:lake/rclone", "password=benchmark"},
	} {
		if err := run(ctx, program, append([]string{"--config", config, "config", "create"}, remote...)...); err != nil {
			return filesystem{}, err
		}
	}
	// Without the last flag, closing a written file would not wait for its upload.
	return filesystem{[]string{program, "--config", config, "mount", "secret:", "--vfs-cache-mode=off"}, []string{fusermount(), "-u"}}, nil
}

func compareWithRclone(ctx context.Context, e *env, r *report, server *slowS3) error {
	table, err := e.bigTable(ctx, "avro")
	if err != nil {
		return err
	}
	ours, theirs := subject{path: table.path, size: table.file.Size()}, subject{path: "plaintext", size: table.file.Size()}
	if ours.fs, err = server.mount(ctx, e, table.folder, table.keyFile); err != nil {
		return err
	}
	if theirs.fs, err = e.rcloneCrypt(ctx, server.URL); err != nil {
		return err
	}
	log.Print("s3: checking the bytes and copying them to rclone")
	if err := checkAndCopy(ctx, ours, theirs, table.file); err != nil {
		return err
	}
	log.Print("s3: timing")
	speed := r.add(row{measure: "Sequential read", unit: "MiB/s", peerName: "rclone crypt", atLeast: 1.5})
	var peaks, unused []float64
	for range e.runs { // the two take turns, so that a busy spell slows both
		if err := ours.readOnce(ctx, &speed.icefs, &peaks); err != nil {
			return err
		}
		if err := theirs.readOnce(ctx, &speed.peer, &unused); err != nil {
			return err
		}
	}
	r.add(row{
		measure: "Peak memory", unit: "MiB", peerName: "cache size + 100 MB", atMost: 1,
		icefs: []float64{slices.Max(peaks) / mib}, peer: []float64{(cacheSize + memoryOverhead) / mib},
	})
	return nil
}

// readOnce adds the speed of a read on a fresh mount, and the daemon's peak memory, to their samples.
func (s subject) readOnce(ctx context.Context, speeds, peaks *[]float64) error {
	return s.fs.with(ctx, func(dir string, pid int) error {
		speed, err := s.timeRead(dir)
		if err != nil {
			return err
		}
		peak, err := peakRSS(pid)
		*speeds, *peaks = append(*speeds, speed), append(*peaks, peak)
		return err
	})
}

func (s subject) timeRead(dir string) (mebibytesPerSecond float64, err error) {
	start := time.Now()
	n, err := drain(filepath.Join(dir, s.path), mib)
	if err == nil && n != s.size {
		err = fmt.Errorf("read %d bytes of %s, want %d", n, s.path, s.size)
	}
	return float64(n) / mib / time.Since(start).Seconds(), err
}

func readOneColumn(ctx context.Context, e *env, r *report, server *slowS3) error {
	size := strconv.Itoa(max(e.mebibytes/4, 1))
	lake, err := e.javaLake(ctx, "wide-"+size, "WriteWide", size)
	if err != nil {
		return err
	}
	folder := filepath.Join(lake, "warehouse", "wide")
	stored, _ := filepath.Glob(filepath.Join(folder, "data", "*.parquet"))
	if len(stored) != 1 {
		return fmt.Errorf("%s has no single data file: remove %s and run again", folder, lake)
	}
	info, err := os.Stat(stored[0])
	if err != nil {
		return err
	}
	icefs, err := server.mount(ctx, e, folder, filepath.Join(lake, "keys.json"))
	if err != nil {
		return err
	}
	fetched := r.add(row{measure: "Fetched for 1 column of 20", unit: "MiB", peerName: "the file", peer: []float64{float64(info.Size()) / mib}, atMost: 0.2})
	var requests []float64
	for range e.runs {
		server.bytes.Store(0)
		server.requests.Store(0)
		err := icefs.with(ctx, func(dir string, _ int) error { return readColumn(filepath.Join(dir, "data", info.Name()), 10) })
		if err != nil {
			return err
		}
		time.Sleep(2 * s3Latency) // prefetches may still be waiting their turn
		fetched.icefs = append(fetched.icefs, float64(server.bytes.Load())/mib)
		requests = append(requests, float64(server.requests.Load()))
	}
	r.notes = append(r.notes, fmt.Sprintf("Mounting and reading the column took %.0f requests.", median(requests)))
	return nil
}

// readColumn decodes every value of a column of longs.
func readColumn(path string, index int) error {
	reader, err := file.OpenParquetFile(path, false)
	if err != nil {
		return err
	}
	defer func() { _ = reader.Close() }()
	for g := range reader.NumRowGroups() {
		group := reader.RowGroup(g)
		column, err := group.Column(index)
		if err != nil {
			return err
		}
		rows := group.NumRows()
		if n, _, err := column.(*file.Int64ColumnChunkReader).ReadBatch(rows, make([]int64, rows), nil, nil); err != nil || n != rows {
			return fmt.Errorf("%s: read %d of %d values: %v", path, n, rows, err)
		}
	}
	return nil
}
