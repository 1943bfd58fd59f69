// Package security tests TLS and each login against real brokers, from
// properties files as users have them.
package security
