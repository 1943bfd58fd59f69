package login

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/fake/memnet"
)

// withEndpoint runs a test in virtual time against a token endpoint.
func withEndpoint(t *testing.T, serve http.HandlerFunc, test func(*testing.T, *OAuth)) {
	synctest.Test(t, func(t *testing.T) {
		network := memnet.New()
		listener, err := network.Listen()
		if err != nil {
			t.Fatal(err)
		}
		server := &http.Server{Handler: serve, ReadHeaderTimeout: time.Hour}
		go func() { _ = server.Serve(listener) }()
		defer server.Close()
		test(t, &OAuth{Endpoint: &url.URL{Scheme: "http", Host: listener.Addr().String()}, ClientID: "al", Secret: "hunter2", Dial: network.Dial})
	})
}

func TestTokenIsSharedRenewedAndKeptThroughAnOutage(t *testing.T) {
	var issued atomic.Int32
	var down atomic.Bool
	withEndpoint(t, func(w http.ResponseWriter, _ *http.Request) {
		if time.Sleep(time.Second); down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintf(w, `{"access_token":"t%d","expires_in":100}`, issued.Add(1))
	}, func(t *testing.T, o *OAuth) {
		for _, step := range []struct {
			after int // seconds
			down  bool
			want  string
		}{
			{0, false, "t1"}, {70, false, "t1"}, {15, false, "t2"}, {85, true, "t2"}, {20, true, ""}, {0, false, "t3"},
		} {
			time.Sleep(time.Duration(step.after) * time.Second)
			down.Store(step.down)
			var logins sync.WaitGroup
			for range 5 {
				logins.Go(func() {
					if got, err := o.Token(t.Context()); got != step.want || errors.Is(err, ErrUnavailable) != (got == "") {
						t.Errorf("%+v: got %q, %v", step, got, err)
					}
				})
			}
			logins.Wait()
		}
	})
}

func TestRefusalsQuoteNoSecret(t *testing.T) {
	for _, tc := range []struct {
		status     int
		body, want string
	}{
		{401, `{"error":"invalid_client","error_description":"hunter2"}`, "invalid_client"},
		{400, `{"error":"hunter2"}`, "status 400"},
		{307, "", "status 307"},
		{200, "<html>hunter2", "no access_token"},
	} {
		withEndpoint(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/elsewhere" {
				t.Error("a redirect was followed")
			}
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(tc.status)
			fmt.Fprint(w, tc.body)
		}, func(t *testing.T, o *OAuth) {
			_, err := o.Token(t.Context())
			if text := fmt.Sprint(err); errors.Is(err, ErrUnavailable) || !strings.Contains(text, tc.want) || strings.Contains(text, "hunter2") {
				t.Errorf("%+v: got %v", tc, err)
			}
		})
	}
}

func FuzzExpiry(f *testing.F) {
	f.Add(`{"exp":4102444800}`, "60")
	f.Add(`{"exp":1e300}`, "-1e300")
	f.Fuzz(func(t *testing.T, claims, expiresIn string) {
		at := expiry("a."+base64.RawURLEncoding.EncodeToString([]byte(claims))+".c", json.Number(expiresIn))
		if kept := time.Until(issuedUntil("", at, time.Hour).renewAt); kept > time.Hour {
			t.Errorf("the token would be kept for %v", kept)
		}
	})
}
