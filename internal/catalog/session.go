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
	"golang.org/x/oauth2"

	"icefs/internal/base/awsconf"
	"icefs/internal/base/retry"
)

// maxBody is generous because an answer holds the table's whole metadata, keys and all.
const maxBody = 512 << 20

// A session sends requests to a REST catalog, with its settings and credentials. Once it is configured, it is safe for concurrent use.
type session struct {
	transport *http.Transport
	config    configAnswer
	// properties are the user's, and then merged with config.
	properties map[string]string
	root       *url.URL
	// aws is set if requests are signed.
	aws *aws.Config

	login lock // guards the rest
	token *oauth2.Token
	// tokenRequest is the request that gave token.
	tokenRequest string
}

// A call is one request to a REST catalog.
type call struct {
	step    step
	address string
	// body is nil for a GET.
	body []byte
	// token, if set, outranks the session's.
	token string
	vends bool
}

func (s *session) configure(ctx context.Context, p map[string]string) error {
	uri, err := parseHTTP(p, "uri")
	if err != nil {
		return err
	}
	s.properties, s.root, s.aws = p, uri.JoinPath("v1"), nil
	if kind := strings.ToLower(p["rest.auth.type"]); kind == "none" || kind != "sigv4" && !strings.EqualFold(p["rest.sigv4-enabled"], "true") {
		return nil
	}
	config, err := awsconf.Load(ctx, p)
	if err != nil {
		return err
	}
	if id := p["rest.access-key-id"]; id != "" {
		config.Credentials = credentials.NewStaticCredentialsProvider(id, p["rest.secret-access-key"], p["rest.session-token"])
	}
	if config.Region = cmp.Or(p["rest.signing-region"], config.Region); config.Region == "" {
		return errors.New("no region is set to sign requests for: add --conf rest.signing-region=REGION")
	}
	s.aws = &config
	return nil
}

// address returns that of a namespace, or of what lies at a path beneath it.
func (s *session) address(namespace []string, beneath ...string) string {
	parts := []string{s.properties["prefix"], "namespaces", s.spell(namespace...)}
	for _, part := range beneath {
		parts = append(parts, s.spell(part))
	}
	return s.root.JoinPath(parts...).String()
}

// spell escapes a name, or the levels of a namespace, for an address.
func (s *session) spell(levels ...string) string {
	var escaped []string
	for _, level := range levels { // Java's servers read a bare + as a space
		escaped = append(escaped, strings.ReplaceAll(url.QueryEscape(level), "+", "%20"))
	}
	text := strings.Join(escaped, cmp.Or(s.properties["namespace-separator"], "%1F"))
	if text == "." || text == ".." {
		return strings.ReplaceAll(text, ".", "%2E")
	}
	return text
}

// do decodes the answer to a call. It returns a *restFailure if any request was tried.
func (s *session) do(ctx context.Context, c call, answer any) error {
	c.token = cmp.Or(c.token, s.properties["token"])
	if strings.EqualFold(s.properties["rest.auth.type"], "none") {
		c.token = ""
	} else if c.token == "" && s.properties["credential"] != "" {
		err := s.login.hold(ctx, func() (err error) {
			c.token, err = s.oauthToken(ctx)
			return err
		})
		if err != nil {
			return err
		}
	}
	return s.send(ctx, c, answer)
}

func (s *session) oauthToken(ctx context.Context) (string, error) {
	p := s.properties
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
	server, err := tokenServer(p)
	if err != nil {
		return "", err
	}
	body := form.Encode()
	if s.token.Valid() && s.tokenRequest == server+body {
		return s.token.AccessToken, nil
	}
	var answer struct {
		Token   string      `json:"access_token"`
		Seconds json.Number `json:"expires_in"`
	}
	if err := s.send(ctx, call{step: askToken, address: server, body: []byte(body)}, &answer); err != nil {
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

func (s *session) newRequest(ctx context.Context, c call) (*http.Request, error) {
	method := http.MethodGet
	if c.body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, c.address, bytes.NewReader(c.body))
	if err != nil {
		return nil, err
	}
	header := request.Header
	header.Set("User-Agent", "icefs")
	header.Set("Content-Type", "application/json")
	if c.vends {
		header.Set(delegationHeader, "vended-credentials")
	}
	for name, value := range s.properties {
		if name, found := strings.CutPrefix(name, "header."); found {
			header.Set(name, value)
		}
	}
	if c.token != "" {
		header.Set("Authorization", "Bearer "+c.token)
	}
	if given := header.Get("Authorization"); given != "" && s.aws != nil { // the signature takes its place
		header.Set("Original-Authorization", given)
	}
	switch c.step {
	case askToken:
		header.Set("Content-Type", "application/x-www-form-urlencoded")
	case sendCommit:
		request.GetBody = nil // or net/http may send it again
	}
	return request, s.sign(request, c.body)
}

// sign adds AWS's signature, if the properties ask for it.
func (s *session) sign(request *http.Request, body []byte) error {
	if s.aws == nil {
		return nil
	}
	ctx := request.Context()
	keys, err := s.aws.Credentials.Retrieve(ctx)
	if err != nil {
		return fmt.Errorf("%w: check the AWS credentials", err)
	}
	digest := fmt.Sprintf("%x", sha256.Sum256(body))
	request.Header.Set("X-Amz-Content-Sha256", digest)
	return v4.NewSigner().SignHTTP(ctx, keys, request, digest, cmp.Or(s.properties["rest.signing-name"], "execute-api"), s.aws.Region, time.Now())
}

func (s *session) send(ctx context.Context, c call, answer any) error {
	f := &restFailure{step: c.step}
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { f.connected.Store(true) }})
	request, err := s.newRequest(ctx, c)
	if err != nil {
		return err
	}
	client := http.Client{Transport: s.transport, CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		const maxRedirects = 10
		if c.step == sendCommit || len(earlier) > maxRedirects || next.URL.Host != request.URL.Host || next.URL.Scheme != request.URL.Scheme {
			return http.ErrUseLastResponse // neither a token nor a commit goes wherever a server says
		}
		return s.sign(next, c.body)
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
		f.error = refusal(response, data, c.token)
		f.retryAfter = retry.After(f.status, response.Header)
	default:
		if err = json.Unmarshal(data, answer); err == nil {
			return nil
		}
		f.error = fmt.Errorf("the answer is not an Iceberg catalog's: %w", err)
	}
	return f
}
