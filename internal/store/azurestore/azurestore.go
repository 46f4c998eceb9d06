// Package azurestore reaches Azure Blob Storage, and ADLS through the same Blob API.
package azurestore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"icefs/internal/store"
	"icefs/internal/store/objstore"
)

// New returns the driver of abfs[s]:// and wasb[s]:// locations. The server reads a backslash as a slash.
func New(properties map[string]string) store.Driver {
	return objstore.New(objstore.Service{Prefix: "adls", Check: check, Connect: connect, Forbidden: `\`, FolderObjects: true}, properties)
}

func check(bucket string, properties map[string]string) error {
	_, err := settingsFor(bucket, properties, nil)
	if errors.Is(err, errUnknownHost) { // a catalog may yet vend its address
		return nil
	}
	return err
}

// An api holds a client for each container, since credentials are given by account.
type api struct {
	objstore.Connection
	defaultCredential func() (*azidentity.DefaultAzureCredential, error)

	mu         sync.Mutex
	containers map[string]*client
}

type client struct {
	*container.Client
	server objstore.Server
}

func connect(_ context.Context, c objstore.Connection) (objstore.API, error) {
	return &api{Connection: c, containers: map[string]*client{}, defaultCredential: sync.OnceValues(func() (*azidentity.DefaultAzureCredential, error) {
		return azidentity.NewDefaultAzureCredential(nil)
	})}, nil
}

func (a *api) container(bucket string) (*client, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if c := a.containers[bucket]; c != nil {
		return c, nil
	}
	s, err := settingsFor(bucket, a.Own, a.Vended)
	if err != nil {
		return nil, &objstore.Failure{Cause: err.Error()}
	}
	c := &client{server: objstore.Server{Service: "Azure Storage", Address: s.endpoint, Property: propConnection + s.host, CABundle: "SSL_CERT_FILE"}}
	options := &container.ClientOptions{ClientOptions: azcore.ClientOptions{Transport: a.Client(nil), Retry: policy.RetryOptions{MaxRetries: -1}}}
	switch address := s.endpoint + "/" + s.container; {
	case s.sas != "":
		c.Client, err = container.NewClientWithNoCredential(address+"?"+s.sas, options)
	case s.key != nil:
		c.Client, err = container.NewClientWithSharedKeyCredential(address, s.key, options)
	case s.anonymous:
		c.Client, err = container.NewClientWithNoCredential(address, options)
	default:
		c.Client, err = container.NewClient(address, tokenSource{a, s.token}, options)
	}
	if err != nil {
		return nil, &objstore.Failure{Cause: fmt.Sprintf("cannot make a client of %s", s.endpoint), Remedy: "check " + c.server.Property}
	}
	a.containers[bucket] = c
	return c, nil
}

// withBlob makes a request about one blob, and explains its error.
func (a *api) withBlob(at objstore.Address, role string, request func(*blockblob.Client) error) error {
	c, err := a.container(at.Bucket)
	if err != nil {
		return err
	}
	return c.explain(request(c.NewBlockBlobClient(at.Key)), role)
}

// A tokenSource gives the user's own token, or else one from wherever the Azure CLI and SDKs look.
type tokenSource struct {
	api   *api
	token string
}

func (s tokenSource) GetToken(ctx context.Context, options policy.TokenRequestOptions) (token azcore.AccessToken, err error) {
	if s.token != "" {
		return azcore.AccessToken{Token: s.token}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, objstore.RenewTimeout)
	defer cancel()
	credential, err := s.api.defaultCredential()
	if err == nil {
		token, err = credential.GetToken(ctx, options)
	}
	if err != nil {
		return token, &objstore.Failure{
			Kind: objstore.BadCredentials, Cause: fmt.Sprintf("found no Azure credentials that work (%.400q)", err.Error()),
			Remedy: fmt.Sprintf("run `az login`, or set AZURE_CLIENT_ID and its secret, or %sHOST; for a public container, set %s=true", propSAS, propAnonymous),
		}
	}
	return token, nil
}

// The roles that a refusal names.
const (
	reader = "Storage Blob Data Reader"
	writer = "Storage Blob Data Contributor"
)

// explain turns an error of the SDK into a failure. It shows no message of the server's, which quotes signatures.
func (c *client) explain(err error, role string) error {
	if err == nil {
		return nil
	}
	if f, ok := errors.AsType[*objstore.Failure](err); ok {
		return f
	}
	answer, ok := errors.AsType[*azcore.ResponseError](err)
	if !ok {
		return c.server.Unanswered(err)
	}
	f := c.server.Refusal(answer.StatusCode, answer.RawResponse.Header, answer.ErrorCode, "")
	switch bloberror.Code(answer.ErrorCode) {
	case bloberror.BlobNotFound:
		return objstore.NoSuchObject()
	case bloberror.BlobAlreadyExists:
		f.Status = http.StatusPreconditionFailed
	case bloberror.ContainerNotFound, bloberror.ResourceNotFound:
		f.Remedy = "check the names of the container and the account"
	case bloberror.AuthenticationFailed:
		f.Kind, f.Remedy = objstore.BadCredentials, "the credentials are not valid there, or have expired: check them, and this machine's clock"
	case bloberror.ServerBusy:
		f.Remedy = objstore.Throttling
	case bloberror.MD5Mismatch:
		f.Kind, f.Remedy = objstore.Temporary, "check the network, and any proxy"
	case bloberror.BlobArchived:
		f.Remedy = "the blob is archived: rehydrate it first"
	case bloberror.InvalidBlockList:
		f.Remedy = "another client wrote the blob during the upload: write it again"
	default:
		if answer.StatusCode == http.StatusForbidden {
			f.Is, f.Remedy = fs.ErrPermission, "check that the credentials have the role "+role+", or a SAS token its permissions, and the account's firewall"
		}
	}
	return f
}
