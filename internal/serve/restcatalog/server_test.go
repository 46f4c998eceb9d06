package restcatalog

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
)

func TestOnlyLoopbackAddressesAreTaken(t *testing.T) {
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0", "192.0.2.1:0", "example.invalid:0", "8181", "127.0.0.1", "127.0.0.1:", "127.0.0.1:http", "127.0.0.1:65536", "http://127.0.0.1:0"} {
		_, err := Listen(address)
		assert.ErrorAs(t, err, new(fault.UsageError), address)
	}
	server, err := Listen("localhost:0")
	require.NoError(t, err)
	address := strings.TrimPrefix(server.URI(), "http://")
	assert.Regexp(t, `^127\.0\.0\.1:[1-9]`, address)
	_, err = Listen(address)
	assert.ErrorContains(t, err, "name a free port")
	server.Close()
	_, err = net.Dial("tcp", address)
	assert.Error(t, err, "a server that never started still lets go of its port")
}

func TestEveryRequestNeedsTheTokenAndALoopbackName(t *testing.T) {
	var log bytes.Buffer
	server, c := serve(t, newMemoryCatalog(t), true, slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})))
	other, _ := serve(t, newMemoryCatalog(t), true, discard)
	var settings map[string]string
	require.NoError(t, json.Unmarshal(server.ClientFiles()[SettingsFile], &settings))
	token := settings["token"]
	assert.Equal(t, map[string]string{"type": "rest", "uri": server.URI(), "token": token}, settings)
	assert.Contains(t, string(server.ClientFiles()[AttachFile]), token)

	for _, header := range []string{"", "Bearer", token, "Basic " + token, "Bearer " + token[1:], "Bearer " + token + "A", "Bearer " + other.token} {
		for _, path := range []string{"/v1/config", tableURL, "/nothing"} {
			assert.Equal(t, "NotAuthorizedException", c.send("GET", path, "", "Authorization", header).failure(t).Type, header)
		}
	}
	assert.Equal(t, 200, c.send("GET", tableURL, "", "Authorization", "bearer "+token).status)
	for host, status := range map[string]int{"localhost:1": 200, "[::1]:1": 200, "127.0.0.1": 200, "example.invalid:1": 403, "127.0.0.1.example.invalid": 403} {
		assert.Equal(t, status, c.send("GET", tableURL, "", "Host", host).status, host)
	}
	assert.Equal(t, 400, c.send("POST", tableURL, "{").status)
	server.Close()
	assert.Contains(t, log.String(), "status=400")
	assert.NotContains(t, log.String(), token)
}

func TestAReadOnlyServerChangesNothing(t *testing.T) {
	served := newMemoryCatalog(t)
	_, c := serve(t, served, false, discard)
	for path, body := range map[string]string{tableURL: setProperty("a"), tablesURL: `{"name":"u","schema":` + schema + `}`, "/v1/namespaces": `{"namespace":["x"]}`} {
		refusal := c.send("POST", path, body).failure(t)
		assert.Equal(t, 403, refusal.Code)
		assert.Contains(t, refusal.Message, "--rw")
	}
	assert.Empty(t, c.send("GET", tableURL, "").metadata(t).Properties)
}

func TestCloseWaitsForACommitWhoseClientHasGone(t *testing.T) {
	served := newMemoryCatalog(t)
	server, c := serve(t, served, true, discard)
	ctx, hangUp := context.WithCancel(t.Context())
	closing := make(chan struct{})
	server.http.RegisterOnShutdown(func() {
		select {
		case closing <- struct{}{}:
		case <-t.Context().Done():
		}
	})
	served.beforeCommit = func(ctx context.Context) error {
		hangUp()
		<-closing
		return ctx.Err()
	}
	assert.Zero(t, c(ctx, "POST", tableURL, addSnapshot(1)).status)
	server.Close()
	assert.Equal(t, 2, served.versions)
}
