package login

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
)

const maxTokenReply = 1 << 20

// OAuth gets tokens by the client credentials grant.
type OAuth struct {
	// Endpoint is an http or https URL, or a file URL of a token that another
	// program keeps fresh.
	Endpoint                *url.URL
	ClientID, Secret, Scope string
	// URLEncode escapes ClientID and Secret as RFC 6749 says, which many servers
	// do not expect.
	URLEncode bool
	// Dial and TLS may be nil.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	TLS  func(host string) *tls.Config

	token cache[string]
}

// Token returns an access token.
func (o *OAuth) Token(ctx context.Context) (string, error) {
	if o.Endpoint.Scheme == "file" {
		token, err := os.ReadFile(cmp.Or(o.Endpoint.Path, o.Endpoint.Opaque))
		return strings.TrimSpace(string(token)), err
	}
	token, err := o.token.get(ctx, o.fetch)
	if err != nil {
		return "", fmt.Errorf("get a token from %s: %w", o.Endpoint.Host, err)
	}
	return token, nil
}

// errorCode matches the codes of RFC 6749. The rest of a refusal is free text,
// which may quote the secret.
var errorCode = regexp.MustCompile(`^(invalid|unauthorized|unsupported|access)_[a-z_]{1,20}$`)

func (o *OAuth) fetch(ctx context.Context) (none issued[string], err error) {
	resp, err := o.post(ctx)
	if refusal, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return none, refusal
	} else if failure, ok := errors.AsType[*url.Error](err); ok {
		return none, fmt.Errorf("%w: %w", ErrUnavailable, failure.Err) // without the URL's query
	} else if err != nil {
		return none, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxTokenReply))
	if err != nil {
		return none, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	var reply struct {
		Token     string      `json:"access_token"`
		ExpiresIn json.Number `json:"expires_in"`
		Error     string      `json:"error"`
	}
	_ = json.Unmarshal(body, &reply) // what cannot be read stays empty
	status := fmt.Sprintf("status %d", resp.StatusCode)
	if errorCode.MatchString(reply.Error) {
		status += ", " + reply.Error
	}
	switch code := resp.StatusCode; {
	case code >= 500, code == http.StatusTooManyRequests, code == http.StatusRequestTimeout:
		return none, fmt.Errorf("%w: %s", ErrUnavailable, status)
	case code >= 300:
		return none, fmt.Errorf("it refused the client %q (%s)", o.ClientID, status)
	case reply.Token == "":
		return none, errors.New("its answer has no access_token")
	}
	return issuedUntil(reply.Token, expiry(reply.Token, reply.ExpiresIn), time.Hour), nil
}

func (o *OAuth) post(ctx context.Context) (*http.Response, error) {
	form := url.Values{"grant_type": {"client_credentials"}}
	if o.Scope != "" {
		form.Set("scope", o.Scope)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, o.Endpoint.String(), strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	req.Header.Set("Accept", "application/json")
	if req.SetBasicAuth(o.ClientID, o.Secret); o.URLEncode {
		req.SetBasicAuth(url.QueryEscape(o.ClientID), url.QueryEscape(o.Secret))
	}
	transport := &http.Transport{DialContext: o.Dial, DisableKeepAlives: true}
	if o.Dial == nil {
		transport.Proxy = http.ProxyFromEnvironment
	}
	if o.TLS != nil {
		transport.TLSClientConfig = o.TLS(o.Endpoint.Hostname())
	}
	// A redirect is not followed: the secret is for this endpoint alone.
	client := http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return client.Do(req)
}

// expiry takes the earlier of what the answer and the token itself say, and a
// minute if neither says anything.
func expiry(token string, expiresIn json.Number) time.Time {
	var times []time.Time
	if seconds, err := expiresIn.Float64(); err == nil {
		times = append(times, time.Now().Add(time.Duration(min(seconds, 1e9))*time.Second))
	}
	if parts := strings.Split(token, "."); len(parts) == 3 {
		var claims struct {
			Exp float64 `json:"exp"`
		}
		if text, err := base64.RawURLEncoding.DecodeString(parts[1]); err == nil && json.Unmarshal(text, &claims) == nil && claims.Exp > 0 {
			times = append(times, time.Unix(int64(claims.Exp), 0))
		}
	}
	if len(times) == 0 {
		return time.Now().Add(time.Minute)
	}
	return slices.MinFunc(times, time.Time.Compare)
}
