package config

import (
	"crypto/tls"
	"crypto/x509"
	"net/netip"
	"path"
	"slices"
	"strings"
)

// verifyServer checks a server's chain as crypto/tls would, and its name as Java
// would. certs is never empty on a client.
func verifyServer(certs []*x509.Certificate, roots *x509.CertPool, host string, checkName bool) error {
	opts := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, cert := range certs[1:] {
		opts.Intermediates.AddCert(cert)
	}
	chains, err := certs[0].Verify(opts)
	if err == nil && checkName {
		err = certs[0].VerifyHostname(host)
		if err != nil && slices.ContainsFunc(chains, func(chain []*x509.Certificate) bool { return javaAccepts(chain, host) }) {
			err = nil
		}
	}
	if err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: certs, Err: err}
	}
	return nil
}

// javaAccepts has the two rules in which Java is more lenient than Go. A
// certificate without DNS names is judged by its common name, and a star may
// stand for a part of a label. Neither applies to an IP address.
func javaAccepts(chain []*x509.Certificate, host string) bool {
	if _, err := netip.ParseAddr(host); err == nil {
		return false
	}
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	// Go has held only the DNS names to the limits that an authority was given.
	within := func(domain string) bool {
		domain = strings.ToLower(domain)
		return domain == "" || host == domain || strings.HasSuffix(host, "."+strings.TrimPrefix(domain, "."))
	}
	for _, issuer := range chain[1:] {
		permitted := len(issuer.PermittedDNSDomains) == 0 || slices.ContainsFunc(issuer.PermittedDNSDomains, within)
		if !permitted || slices.ContainsFunc(issuer.ExcludedDNSDomains, within) {
			return false
		}
	}
	names := chain[0].DNSNames
	if len(names) == 0 {
		names = []string{chain[0].Subject.CommonName}
	}
	return slices.ContainsFunc(names, func(name string) bool { return nameMatches(strings.ToLower(name), host) })
}

func nameMatches(pattern, host string) bool {
	first, domain, _ := strings.Cut(pattern, ".")
	if !strings.Contains(first, "*") || strings.ContainsAny(first, `?[\`) || domain == "" {
		return pattern == host && host != ""
	}
	hostFirst, hostDomain, _ := strings.Cut(host, ".")
	matches, _ := path.Match(first, hostFirst)
	return matches && domain == hostDomain
}
