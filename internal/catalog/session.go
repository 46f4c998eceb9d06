package catalog

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/hashicorp/go-retryablehttp"
	"golang.org/x/oauth2"

	"icefs/internal/base/awsconf"
)

// maxBody is generous because an answer holds the table's whole metadata, keys and all.
const maxBody = 512 << 20

// A session sends requests to a REST catalog, with its settings and credentials.
type session struct {
	transport *http.Transport
	secrets   *secrets
	vends     bool

	config configAnswer
	// properties are the user's, and then merged with config.
	properties   map[string]string
	root         *url.URL
	tableAddress string

	token *oauth2.Token
	// tokenRequest is the request that gave token.
	tokenRequest string
	// tableToken came with the table, and outranks any other.
	tableToken string
	aws        *aws.Config
}

func (s *session) configure(properties map[string]string) error {
	uri, err := parseHTTP(properties, "uri")
	if err == nil {
		s.properties, s.root = properties, uri.JoinPath("v1")
	}
	return err
}

// call decodes the answer to one request. It returns a *restFailure if any request was tried.
func (s *session) call(ctx context.Context, step step, address string, body []byte, answer any) error {
	token, err := s.bearer(ctx)
	if err != nil {
		return err
	}
	return s.send(ctx, step, address, token, body, answer)
}

func (s *session) bearer(ctx context.Context) (string, error) {
	p := s.properties
	if strings.EqualFold(p["rest.auth.type"], "none") {
		return "", nil
	}
	if token := cmp.Or(s.tableToken, p["token"]); token != "" || p["credential"] == "" {
		return token, nil
	}
	id, secret, hasID := strings.Cut(p["credential"], ":")
	if !hasID {
		id, secret = "", id
	}
	form := url.Values{"grant_type": {"client_credentials"}, "scope": {cmp.Or(p["scope"], "catalog")}}
	for name, value := range map[string]string{"client_id": id, "client_secret": secret, "audience": p["audience"], "resource": p["resource"]} {
		if value != "" {
			form.Set(name, value)
		}
	}
	server, body := cmp.Or(p["oauth2-server-uri"], s.root.JoinPath("oauth/tokens").String()), form.Encode()
	if s.token.Valid() && s.tokenRequest == server+body {
		return s.token.AccessToken, nil
	}
	var answer struct {
		Token   string      `json:"access_token"`
		Seconds json.Number `json:"expires_in"`
	}
	if err := s.send(ctx, askToken, server, "", []byte(body), &answer); err != nil {
		return "", err
	}
	if answer.Token == "" {
		return "", &restFailure{step: askToken, error: errors.New("the answer has no access_token")}
	}
	s.token, s.tokenRequest = &oauth2.Token{AccessToken: answer.Token}, server+body
	if seconds, _ := answer.Seconds.Int64(); seconds > 0 {
		s.token.Expiry = time.Now().Add(time.Duration(min(seconds, 1<<31)) * time.Second)
	}
	return answer.Token, nil
}

func (s *session) newRequest(ctx context.Context, step step, address, token string, body []byte) (*http.Request, error) {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	header := request.Header
	header.Set("User-Agent", "icefs")
	header.Set("Content-Type", "application/json")
	if s.vends {
		header.Set(delegationHeader, "vended-credentials")
	}
	for name, value := range s.properties {
		if name, found := strings.CutPrefix(name, "header."); found {
			header.Set(name, value)
		}
	}
	if token != "" {
		header.Set("Authorization", "Bearer "+token)
	}
	s.secrets.sent(header.Get("Authorization"))
	switch step {
	case askToken:
		header.Set("Content-Type", "application/x-www-form-urlencoded")
	case sendCommit:
		request.GetBody = nil // or net/http may send it again
	}
	return request, s.sign(request, body)
}

// sign adds AWS's signature, if the properties ask for it.
func (s *session) sign(request *http.Request, body []byte) error {
	p, ctx := s.properties, request.Context()
	if kind := strings.ToLower(p["rest.auth.type"]); kind == "none" || kind != "sigv4" && !strings.EqualFold(p["rest.sigv4-enabled"], "true") {
		return nil
	}
	if s.aws == nil {
		config, err := awsconf.Load(ctx, p)
		if err != nil {
			return err
		}
		if id := p["rest.access-key-id"]; id != "" {
			config.Credentials = credentials.NewStaticCredentialsProvider(id, p["rest.secret-access-key"], p["rest.session-token"])
		}
		s.aws = &config
	}
	region := cmp.Or(p["rest.signing-region"], s.aws.Region)
	if region == "" {
		return errors.New("no region is set to sign requests for: add --conf rest.signing-region=REGION")
	}
	keys, err := s.aws.Credentials.Retrieve(ctx)
	if err != nil {
		return fmt.Errorf("%w: check the AWS credentials", err)
	}
	digest := fmt.Sprintf("%x", sha256.Sum256(body))
	request.Header.Set("X-Amz-Content-Sha256", digest)
	return v4.NewSigner().SignHTTP(ctx, keys, request, digest, cmp.Or(p["rest.signing-name"], "execute-api"), region, time.Now())
}

func (s *session) send(ctx context.Context, step step, address, token string, body []byte, answer any) error {
	f := &restFailure{step: step}
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { f.connected.Store(true) }})
	request, err := s.newRequest(ctx, step, address, token, body)
	if err != nil {
		return err
	}
	client := http.Client{Transport: s.transport, CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		const maxRedirects = 10
		if step == sendCommit || len(earlier) > maxRedirects || next.URL.Host != request.URL.Host || next.URL.Scheme != request.URL.Scheme {
			return http.ErrUseLastResponse // neither a token nor a commit goes wherever a server says
		}
		return s.sign(next, body)
	}}
	response, err := client.Do(request)
	var data []byte
	if err == nil {
		defer func() { _ = response.Body.Close() }()
		f.status = response.StatusCode
		data, err = io.ReadAll(io.LimitReader(response.Body, maxBody+1))
	}
	switch {
	case err != nil:
		f.error, f.broken = err, true
		s.transport.CloseIdleConnections() // they may be as dead as this one
	case len(data) > maxBody:
		f.error = fmt.Errorf("the answer is longer than %d MiB", maxBody>>20)
	case f.status != http.StatusOK:
		f.error = refusal(response, data)
		f.retryAfter = max(retryablehttp.DefaultBackoff(0, 0, 0, response), 0) // with no pause of its own, this is Retry-After
	default:
		if err = json.Unmarshal(data, answer); err == nil {
			return nil
		}
		f.error = fmt.Errorf("the answer is not an Iceberg catalog's: %w", err)
	}
	return f
}
