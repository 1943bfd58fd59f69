package login

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/types"
	"github.com/twmb/franz-go/pkg/kbin"
)

// fromCache takes the ticket-granting ticket that kinit has left.
func (k *Kerberos) fromCache(conf *config.Config) (_ *client.Client, tgt serviceTicket, err error) {
	data, err := os.ReadFile(k.TicketCache)
	if err != nil {
		return nil, tgt, fmt.Errorf("read the ticket cache (has kinit been run?): %w", err)
	}
	owner, tickets, err := parseCache(data)
	if err != nil {
		return nil, tgt, fmt.Errorf("%s is not a ticket cache, or is damaged", k.TicketCache)
	}
	if name, realm := k.principal(conf); k.Principal != "" && owner != (principal{name, realm}) {
		return nil, tgt, fmt.Errorf("the ticket cache %s belongs to %s@%s, not to %s@%s", k.TicketCache, owner.name, owner.realm, name, realm)
	}
	entry := tickets[principal{"krbtgt/" + owner.realm, owner.realm}]
	if time.Now().After(entry.ends) || tgt.ticket.Unmarshal(entry.ticket) != nil {
		return nil, tgt, fmt.Errorf("the ticket cache %s has no valid ticket; run kinit", k.TicketCache)
	}
	tgt.key = entry.key
	return client.NewWithPassword(owner.name, owner.realm, "", conf), tgt, nil
}

type principal struct{ name, realm string }

type cachedTicket struct {
	ticket []byte
	key    types.EncryptionKey
	ends   time.Time
}

// parseCache reads MIT's file format, versions 3 and 4, and returns the tickets
// by their server. The Kerberos library's own reader allocates whatever count it
// finds, so a damaged file could end the process for want of memory.
func parseCache(data []byte) (owner principal, tickets map[principal]cachedTicket, err error) {
	r := &kbin.Reader{Src: data}
	readPrincipal := func() principal {
		r.Int32() // the type of name
		count, realm := r.Int32(), r.Bytes()
		var parts []string
		for ; count > 0 && r.Ok(); count-- {
			parts = append(parts, string(r.Bytes()))
		}
		return principal{strings.Join(parts, "/"), string(realm)}
	}
	skipList := func() {
		for count := r.Int32(); count > 0 && r.Ok(); count-- {
			r.Int16()
			r.Bytes()
		}
	}
	version := r.Uint16()
	if version == 0x504 {
		r.Span(int(r.Uint16())) // the header
	} else if version != 0x503 {
		return owner, nil, errors.ErrUnsupported
	}
	owner, tickets = readPrincipal(), map[principal]cachedTicket{}
	for len(r.Src) > 0 && r.Ok() {
		var t cachedTicket
		_, server := readPrincipal(), readPrincipal()
		if t.key.KeyType = int32(r.Int16()); version == 0x503 {
			r.Int16() // the same again
		}
		t.key.KeyValue = r.Bytes()
		r.Span(4 + 4) // when it was issued, and when it starts
		t.ends = time.Unix(int64(r.Uint32()), 0)
		r.Span(4 + 1 + 4) // until when it can be renewed, and flags
		skipList()        // addresses
		skipList()        // authorization data
		t.ticket = r.Bytes()
		r.Bytes() // a second ticket
		tickets[server] = t
	}
	return owner, tickets, r.Complete()
}
