package testserver

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/require"
)

const (
	loopback = "127.0.0.1"
	// startPatience only turns a hang into a failure.
	startPatience = 2 * time.Minute
	// VaultToken is the root token of the server that Vault starts.
	VaultToken = "test-root-token"
)

// Seaweed is seaweedfs, whose S3 checks signatures.
type Seaweed struct {
	*S3
	// CatalogURL is its Iceberg REST catalog.
	CatalogURL string
}

// Weed runs seaweedfs, with these buckets, until the test ends. It takes several seconds to start.
func Weed(t testing.TB, buckets ...string) *Seaweed {
	t.Helper()
	program, dir := find(t, "weed"), t.TempDir()
	identities := filepath.Join(dir, "s3.json")
	require.NoError(t, os.WriteFile(identities, fmt.Appendf(nil, `{"identities": [{"name": "test",
		"credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin", "Read", "List", "Tagging", "Write"]}]}`, AccessKey, SecretKey), 0o600))
	args := []string{
		"server", "-s3", "-dir=" + dir, "-s3.config=" + identities,
		"-ip=" + loopback, "-ip.bind=" + loopback, "-s3.ip.bind=" + loopback, "-master.telemetry=false", "-master.peers=none",
		"-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock", // relative, since a socket's path must be short
		"-master.volumeSizeLimitMB=256", "-volume.max=100", "-volume.minFreeSpace=0",
	}
	flags := []string{"s3.port", "s3.port.iceberg", "s3.port.grpc", "master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc"}
	ports := freePorts(t, len(flags))
	for i, flag := range flags {
		args = append(args, "-"+flag+"="+ports[i])
	}
	server := &Seaweed{S3At(urlOf(ports[0])), urlOf(ports[1])}
	start(t, dir, program, args, func(ctx context.Context) bool {
		_, err := server.API.ListBuckets(ctx, &s3.ListBucketsInput{}, func(o *s3.Options) { o.RetryMaxAttempts = 1 })
		return err == nil
	})
	server.withBuckets(t, buckets)
	return server
}

// Moto runs moto, with these buckets, until the test ends. Its URL serves KMS and Glue too.
func Moto(t testing.TB, buckets ...string) *S3 {
	t.Helper()
	program, port := find(t, "moto_server"), freePorts(t, 1)[0]
	start(t, t.TempDir(), program, []string{"-H", loopback, "-p", port}, answers(urlOf(port)+"/moto-api/"))
	return S3At(urlOf(port)).withBuckets(t, buckets)
}

// Vault runs an unsealed Vault in memory until the test ends, and returns its URL.
func Vault(t testing.TB) string {
	t.Helper()
	program, dir, ports := find(t, "vault"), t.TempDir(), freePorts(t, 1)
	config := filepath.Join(dir, "vault.hcl")
	require.NoError(t, os.WriteFile(config, []byte("disable_clustering = true\n"), 0o600)) // or it would take the next port too
	start(t, dir, program, []string{
		"server", "-dev", "-dev-no-store-token", "-config=" + config,
		"-dev-root-token-id=" + VaultToken, "-dev-listen-address=" + net.JoinHostPort(loopback, ports[0]),
	}, func(ctx context.Context) bool { // the token is made after the server is healthy
		return answers(urlOf(ports[0])+"/v1/sys/mounts", "X-Vault-Token", VaultToken)(ctx)
	})
	return urlOf(ports[0])
}

// find skips the test without ICEFS_TEST_SERVERS=1. It skips it too if a program is not on PATH, but under CI=true that fails.
func find(t testing.TB, name string) string {
	t.Helper()
	if !wantsServers {
		t.Skipf("set ICEFS_TEST_SERVERS=1 to run %s", name)
	}
	program, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	require.NoError(t, err, "ICEFS_TEST_SERVERS=1 requires it")
	return program
}

// wantsServers is read before a TestMain can clear the environment.
var wantsServers = os.Getenv("ICEFS_TEST_SERVERS") == "1"

func urlOf(port string) string { return "http://" + net.JoinHostPort(loopback, port) }

func freePorts(t testing.TB, count int) (ports []string) {
	t.Helper()
	for range count {
		listener, err := net.Listen("tcp", loopback+":0")
		require.NoError(t, err)
		defer func() { _ = listener.Close() }() // all are held at once, so that they differ
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}

// answers checks for a 200. header is names and values, in turn.
func answers(url string, header ...string) func(context.Context) bool {
	return func(ctx context.Context) bool {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return false
		}
		for i := 0; i < len(header); i += 2 {
			request.Header.Set(header[i], header[i+1])
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return false
		}
		_ = response.Body.Close()
		return response.StatusCode == http.StatusOK
	}
}

// start runs a server in dir, with none of the developer's environment, and waits until it is ready.
func start(t testing.TB, dir, program string, args []string, ready func(context.Context) bool, environment ...string) {
	t.Helper()
	output, err := os.Create(filepath.Join(dir, "output.log"))
	require.NoError(t, err)
	defer func() { _ = output.Close() }()
	server := exec.Command(program, args...)
	server.Dir, server.Stdout, server.Stderr = dir, output, output
	server.Env = append([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir,
		"AWS_EC2_METADATA_DISABLED=true", "CHECKPOINT_DISABLE=1", "OPTOUT_LICENSE_REPORTING=true",
	}, environment...)
	require.NoError(t, server.Start())
	running, ended := context.WithCancel(context.Background())
	go func() {
		_ = server.Wait() // it only ever ends by a signal, or by failing to start
		ended()
	}()
	t.Cleanup(func() {
		_ = server.Process.Kill()
		<-running.Done()
	})
	ctx, cancel := context.WithTimeout(running, startPatience)
	defer cancel()
	for !ready(ctx) {
		if ctx.Err() != nil {
			said, _ := os.ReadFile(output.Name())
			t.Fatalf("%s %s did not start:\n%s", program, strings.Join(args, " "), said[max(len(said)-4000, 0):])
		}
		time.Sleep(50 * time.Millisecond)
	}
}
