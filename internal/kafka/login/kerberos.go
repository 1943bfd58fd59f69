package login

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/spnego"
	"github.com/jcmturner/gokrb5/v8/types"
	"github.com/twmb/franz-go/pkg/sasl"
)

// Kerberos is SASL's mechanism GSSAPI. It reads its files anew for each ticket,
// so a keytab or a ticket cache that is replaced is picked up.
type Kerberos struct {
	// Service is the first part of the brokers' principals, such as "kafka".
	Service string
	// Config is the path of krb5.conf.
	Config string
	// Principal may leave out the realm, and with a TicketCache may be empty.
	Principal string
	// Keytab and TicketCache are paths. With both, the cache is used while it has
	// a valid ticket.
	Keytab, TicketCache string

	mu      sync.Mutex
	tickets map[string]*cache[serviceTicket] // by host
}

// serviceTicket lets its owner in at one broker.
type serviceTicket struct {
	owner  *credentials.Credentials
	ticket messages.Ticket
	key    types.EncryptionKey
}

// Name returns "GSSAPI".
func (*Kerberos) Name() string { return "GSSAPI" }

// Authenticate returns the first token for the broker on host.
func (k *Kerberos) Authenticate(ctx context.Context, host string) (sasl.Session, []byte, error) {
	host = strings.ToLower(host)
	t, err := k.cacheOf(host).get(ctx, func(ctx context.Context) (issued[serviceTicket], error) { return k.fetchByAnyName(ctx, host) })
	if err != nil {
		return nil, nil, fmt.Errorf("get a Kerberos ticket for %s/%s: %w", k.Service, host, err)
	}
	token, err := spnego.NewKRB5TokenAPREQ(&client.Client{Credentials: t.owner}, t.ticket, t.key, []int{gssapi.ContextFlagInteg, gssapi.ContextFlagConf}, nil)
	if err != nil {
		return nil, nil, err
	}
	first, err := token.Marshal()
	return t, first, err
}

// fetchByAnyName turns to the host's name in DNS if the KDC does not know the one
// given. Java always does, so clusters that advertise addresses or short names
// have principals under their full names.
func (k *Kerberos) fetchByAnyName(ctx context.Context, host string) (issued[serviceTicket], error) {
	ticket, err := k.fetch(host)
	if err == nil || !strings.Contains(err.Error(), "KDC_ERR_S_PRINCIPAL_UNKNOWN") {
		return ticket, err
	}
	addrs, _ := net.DefaultResolver.LookupHost(ctx, host)
	if len(addrs) == 0 {
		return ticket, err
	}
	names, _ := net.DefaultResolver.LookupAddr(ctx, addrs[0])
	if len(names) == 0 {
		return ticket, err
	}
	name := strings.ToLower(strings.TrimSuffix(names[0], "."))
	if name == host {
		return ticket, err
	}
	if ticket, err = k.fetch(name); err != nil {
		err = fmt.Errorf("also as %s/%s: %w", k.Service, name, err)
	}
	return ticket, err
}

func (k *Kerberos) cacheOf(host string) *cache[serviceTicket] {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.tickets == nil {
		k.tickets = map[string]*cache[serviceTicket]{}
	}
	if k.tickets[host] == nil {
		k.tickets[host] = new(cache[serviceTicket])
	}
	return k.tickets[host]
}

// Challenge answers the broker's offer of security layers (RFC 4752). The offer
// is signed with the ticket's key, which proves that the broker could open the
// ticket. Kafka uses no layer.
func (t serviceTicket) Challenge(challenge []byte) (done bool, last []byte, err error) {
	var offer gssapi.WrapToken
	if offer.Unmarshal(challenge, true) != nil {
		return false, nil, errors.New("the broker's answer is not a Kerberos token")
	}
	if ok, _ := offer.Verify(t.key, keyusage.GSSAPI_ACCEPTOR_SEAL); !ok {
		return false, nil, errors.New("the broker could not prove its Kerberos identity")
	}
	const noLayer = 1
	choice, err := gssapi.NewInitiatorWrapToken([]byte{noLayer, 0, 0, 0}, t.key)
	if err != nil {
		return false, nil, err
	}
	last, err = choice.Marshal()
	return true, last, err
}
