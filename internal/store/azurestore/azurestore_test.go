package azurestore

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/store"
	"icefs/internal/store/objstore"
	"icefs/internal/testkit/storetest"
	"icefs/internal/testkit/testserver"
)

func TestMain(m *testing.M) {
	testserver.IsolateClouds()
	os.Exit(m.Run())
}

const host = testserver.AzureHost

func open(t *testing.T, driver store.Driver, containerName string) storetest.Folder {
	s, err := driver.Open(t.Context(), "abfss://"+containerName+"@"+host+"/"+rand.Text())
	require.NoError(t, err)
	return storetest.Folder{Store: s, T: t}
}

func TestAzurite(t *testing.T) {
	server := testserver.Azurite(t, "lake")
	reach := func(t *testing.T, timeout string) (store.Store, *testserver.Proxy) {
		proxy := testserver.NewProxy(t, server)
		return open(t, New(storetest.Quick("adls", timeout, testserver.AzureProperties(proxy.URL))), "lake").Store, proxy
	}
	storetest.RunHTTP(t, reach)

	t.Run("no such container", func(t *testing.T) {
		_, err := open(t, New(testserver.AzureProperties(server)), "absent").Read("f.bin")
		assert.ErrorContains(t, err, "check the names of the container")
		assert.NotErrorIs(t, err, fs.ErrNotExist)
	})
	t.Run("a folder never takes a file's place", func(t *testing.T) {
		f := open(t, New(testserver.AzureProperties(server)), "lake")
		data := f.Put("name", 5)
		assert.ErrorIs(t, store.MakeDir(t.Context(), f, "name"), fs.ErrExist)
		require.NoError(t, store.Delete(t.Context(), f, "name", true))
		f.AssertHolds("name", data)
	})
	t.Run("vended SAS tokens, and paging", func(t *testing.T) {
		key, err := container.NewSharedKeyCredential(testserver.AzureAccount, testserver.AzureKey)
		require.NoError(t, err)
		proxy, expiry := testserver.NewProxy(t, server), time.Now().Add(-time.Hour)
		vend := func(context.Context) (map[string]string, time.Time, error) {
			token, err := sas.BlobSignatureValues{ContainerName: "lake", Permissions: "racwdl", ExpiryTime: expiry.UTC()}.SignWithSharedKey(key)
			expiry = time.Now().Add(time.Hour)
			return map[string]string{propSAS + host: token.Encode(), propConnection + host: proxy.URL + "/" + testserver.AzureAccount}, time.Time{}, err
		}
		// Azurite has another code for an expired token than Azure has.
		proxy.Inject(testserver.On("", ""), 1, testserver.After(func(a *httptest.ResponseRecorder) {
			assert.Equal(t, http.StatusForbidden, a.Code)
			a.Header().Set("X-Ms-Error-Code", "AuthenticationFailed")
		}))
		storetest.CheckPaging(t, open(t, New(nil).ForTable(vend), "lake").Store, proxy, "maxresults")
	})
}

func TestErrorsHideTheSASToken(t *testing.T) {
	gone := httptest.NewServer(nil)
	gone.Close()
	err := open(t, New(storetest.Quick("adls", storetest.Patient, map[string]string{propConnection + host: gone.URL + "?sig=secret"})), "lake").StatError("f.bin")
	require.ErrorContains(t, err, "check that the server runs")
	assert.NotContains(t, err.Error(), "secret")
}

func TestTokens(t *testing.T) {
	var authorization string
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		authorization = r.Header.Get("Authorization")
		w.Header().Set("X-Ms-Error-Code", "AuthorizationPermissionMismatch")
		w.WriteHeader(http.StatusForbidden)
	}))
	defer server.Close()
	head := func(token string) error {
		a, err := connect(t.Context(), objstore.Connection{
			Own: map[string]string{propConnection + host: server.URL, propToken: token}, Client: func(*tls.Config) *http.Client { return server.Client() },
		})
		require.NoError(t, err)
		_, err = a.Head(t.Context(), objstore.Address{Bucket: "lake@" + host, Key: "f.bin"})
		return err
	}
	assert.ErrorContains(t, head(""), "az login")
	err := head("issued")
	assert.ErrorIs(t, err, fs.ErrPermission)
	assert.ErrorContains(t, err, reader)
	assert.Equal(t, "Bearer issued", authorization)
}

func TestSettings(t *testing.T) {
	const dfs, key = "acct.dfs.core.windows.net", "a2V5"
	type properties = map[string]string
	for name, c := range map[string]struct {
		host          string
		own, vended   properties
		endpoint, sas string
		key           bool
		says          string
	}{
		"ADLS is reached by its Blob API":  {host: dfs, endpoint: "https://acct.blob.core.windows.net"},
		"a token by host":                  {host: "acct.blob.core.windows.net", own: properties{propSAS + dfs: "?sig=a"}, endpoint: "https://acct.blob.core.windows.net", sas: "sig=a"},
		"a token by account":               {host: dfs, vended: properties{propSAS + "acct": "sig=a"}, endpoint: "https://acct.blob.core.windows.net", sas: "sig=a"},
		"Azure's connection string":        {host: dfs, own: properties{propConnection + dfs: "AccountName=acct;AccountKey=" + key + ";BlobEndpoint=https://private/"}, endpoint: "https://private", key: true},
		"another account's key":            {host: dfs, own: properties{propAccountName: "other", propAccountKey: key}, endpoint: "https://acct.blob.core.windows.net"},
		"the user's credentials win":       {host: dfs, own: properties{propToken: "own"}, vended: properties{propConnection + dfs: "https://theirs?sig=a"}, endpoint: "https://acct.blob.core.windows.net"},
		"a catalog's host needs its token": {host: dfs, vended: properties{propConnection + dfs: "https://theirs"}, endpoint: "https://acct.blob.core.windows.net"},
		"a host that metadata made up":     {host: "acct.dfs.core.windows.net.example", says: "not a host of Azure Storage"},
		"half a key":                       {host: dfs, own: properties{propAccountName: "acct"}, says: "go together"},
		"no URL":                           {host: dfs, own: properties{propConnection + dfs: "localhost:10000"}, says: "not a plain URL"},
		"no container":                     {host: "a@" + dfs, says: "CONTAINER@ACCOUNT"},
	} {
		s, err := settingsFor("lake@"+c.host, c.own, c.vended)
		if c.says != "" {
			assert.ErrorContains(t, err, c.says, name)
			continue
		}
		require.NoError(t, err, name)
		assert.Equal(t, []any{c.endpoint, c.sas, c.key}, []any{s.endpoint, s.sas, s.key != nil}, name)
	}
}
