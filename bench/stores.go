package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"icefs/internal/testkit/testserver"
)

func benchStores(ctx context.Context, e *env, r *report) error {
	testserver.IsolateClouds()
	r.notes = append(r.notes, fmt.Sprintf("One thread reads a %d MiB file on a fresh mount, with %v added to each request. The three object stores are "+
		"one small server that only sends ranges, since their emulators would take the cores. HDFS is Hadoop's MiniDFSCluster, which shares them.", e.mebibytes, s3Latency))
	table, err := e.bigTable(ctx, "avro")
	if err != nil {
		return err
	}
	metadata, err := filepath.Glob(filepath.Join(table.folder, "metadata/*.metadata.json"))
	if err != nil || len(metadata) == 0 {
		return fmt.Errorf("%s has no metadata: remove it, and run again", table.folder)
	}
	server := httptest.NewServer(rangeServer(table.folder))
	defer server.Close()
	reader := func(location string, properties map[string]string) measurement {
		flags := append(testserver.ConfFlags(properties), "--key-file", table.keyFile)
		file := subject{fs: e.icefsMount(location, flags...), path: table.path, size: table.file.Size()}
		return func() (float64, error) {
			var speeds, peaks []float64
			if err := file.readOnce(ctx, &speeds, &peaks); err != nil {
				return 0, err
			}
			return speeds[0], nil
		}
	}
	log.Print("stores: starting HDFS")
	direct, delayed, stop, err := e.startHDFS(ctx)
	if err != nil {
		return err
	}
	defer stop()
	if err := run(ctx, e.icefs, "encrypt", table.folder, direct+"/t", "--key-file", table.keyFile, "--key-id", "test-master-key"); err != nil {
		return err
	}
	settle()
	name := "/t/metadata/" + filepath.Base(slices.Max(metadata))
	for _, other := range []struct {
		name string
		read measurement
	}{
		{"Google Cloud Storage", reader("gs://lake"+name, testserver.GCSProperties(server.URL))},
		{"Azure", reader("abfss://lake@"+testserver.AzureHost+name, testserver.AzureProperties(server.URL))},
		{"HDFS", reader(delayed+"/t", nil)},
	} {
		speed := r.add(row{measure: "Sequential read from " + other.name, unit: "MiB/s", peerName: "S3", atLeast: 0.8})
		if err := speed.alternate(e.runs, other.read, reader("s3://lake"+name, testserver.S3Properties(server.URL))); err != nil {
			return err
		}
	}
	return nil
}

// rangeServer serves a folder as t/ to the clients of all three object stores. It refuses to list.
func rangeServer(folder string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(s3Latency)
		_, name, isObject := strings.Cut(r.URL.Path, "/t/")
		info, err := os.Stat(filepath.Join(folder, name))
		switch {
		case !isObject:
			w.Header().Set("X-Ms-Error-Code", "AuthorizationPermissionMismatch")
			http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
		case err != nil || info.IsDir():
			w.Header().Set("X-Ms-Error-Code", "BlobNotFound")
			w.Header().Set("X-Amz-Request-Id", "1") // or the 404 could be a proxy's
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusNotFound)
			_, _ = io.WriteString(w, `{"error": {"code": 404, "message": "No such object", "errors": [{"reason": "notFound"}]}}`)
		case r.URL.Query().Get("alt") == "json":
			_, _ = fmt.Fprintf(w, `{"size": "%d", "generation": "1"}`, info.Size())
		default:
			if asAzure := r.Header.Get("X-Ms-Range"); asAzure != "" {
				r.Header.Set("Range", asAzure)
			}
			w.Header().Set("ETag", `"1"`)
			w.Header().Set("X-Goog-Generation", "1")
			http.ServeFile(w, r, filepath.Join(folder, name))
		}
	}
}

// startHDFS returns two locations of one cluster. The second adds the latency.
func (e *env) startHDFS(ctx context.Context) (direct, delayed string, stop func(), err error) {
	ctx, stop = context.WithCancel(ctx)
	var listeners [3]net.Listener // the first only finds a port for the namenode
	for i := range listeners {
		if listeners[i], err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return "", "", stop, err
		}
		context.AfterFunc(ctx, func() { _ = listeners[i].Close() })
	}
	portOf := func(i int) int { return listeners[i].Addr().(*net.TCPAddr).Port }
	cluster := exec.CommandContext(ctx, filepath.Join(e.root, "interop/hdfs/run"), e.scratch, strconv.Itoa(portOf(0)))
	requests, requestsErr := cluster.StdinPipe()
	answers, answersErr := cluster.StdoutPipe()
	if err := errors.Join(requestsErr, answersErr, listeners[0].Close(), cluster.Start()); err != nil {
		return "", "", stop, err
	}
	datanode := 0
	_, _ = fmt.Fprintln(requests, "port")
	if _, err := fmt.Fscan(bufio.NewReader(answers), &datanode); err != nil {
		return "", "", stop, fmt.Errorf("HDFS did not start: %w", err)
	}
	// The namenode's answers name the datanode by its port, which is field 4 of a protobuf message.
	field := func(port int) []byte { return binary.AppendUvarint([]byte{4 << 3}, uint64(port)) }
	go relay(listeners[1], portOf(0), func(answer []byte) []byte { return bytes.ReplaceAll(answer, field(datanode), field(portOf(2))) })
	go relay(listeners[2], datanode, nil)
	return "hdfs://" + listeners[0].Addr().String(), "hdfs://" + listeners[1].Addr().String(), stop, nil
}

// relay passes connections on to a port, and holds back what the client sends. edit may be nil.
func relay(listener net.Listener, port int, edit func([]byte) []byte) {
	for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
		server, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
		if err != nil {
			_ = client.Close()
			continue
		}
		pass := func(dst, src net.Conn, edit func([]byte) []byte) {
			var to io.Writer = dst
			if edit != nil {
				to = editor{dst, edit}
			}
			_, _ = io.Copy(to, src)
			_, _ = client.Close(), server.Close()
		}
		go pass(client, server, edit)
		go pass(server, client, func(request []byte) []byte {
			time.Sleep(s3Latency)
			return request
		})
	}
}

// An editor's edit keeps the length.
type editor struct {
	io.Writer
	edit func([]byte) []byte
}

func (e editor) Write(p []byte) (int, error) { return e.Writer.Write(e.edit(p)) }
