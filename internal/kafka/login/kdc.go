package login

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/krberror"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

// ticketMemory limits how long a ticket is used before a new one is asked for,
// because a broker that is given a new key refuses the old ticket.
const ticketMemory = 10 * time.Minute

// sessionKeyTypes are those for which the library can sign SASL's tokens.
var sessionKeyTypes = []int32{
	etypeID.AES256_CTS_HMAC_SHA1_96, etypeID.AES128_CTS_HMAC_SHA1_96,
	etypeID.AES256_CTS_HMAC_SHA384_192, etypeID.AES128_CTS_HMAC_SHA256_128,
}

// Check reads krb5.conf and the keytab, and says what is wrong with them. A
// ticket cache is left alone: it may be filled later.
func (k *Kerberos) Check() (err error) {
	defer guard(&err)
	conf, err := readConfig(k.Config)
	if err == nil && k.Keytab != "" && k.TicketCache == "" {
		_, err = k.keytabClient(conf)
	}
	return err
}

// guard makes an error of a panic, which is how the library meets some damage.
func guard(err *error) {
	if recover() != nil {
		*err = errors.New("a Kerberos file or an answer of the KDC is damaged")
	}
}

func (k *Kerberos) fetch(host string) (none issued[serviceTicket], err error) {
	defer guard(&err)
	conf, err := readConfig(k.Config)
	if err != nil {
		return none, err
	}
	var cl *client.Client
	var tgt serviceTicket
	if k.TicketCache != "" {
		cl, tgt, err = k.fromCache(conf)
	}
	if cl == nil && k.Keytab != "" {
		cl, tgt, err = k.fromKeytab(conf)
	}
	if err != nil {
		return none, err
	}
	defer cl.Destroy() // a referral starts a goroutine

	owner, realm := cl.Credentials, cl.Credentials.Realm()
	if theirs := conf.ResolveRealm(host); theirs != "" && theirs != realm {
		_, rep, err := cl.TGSREQGenerateAndExchange(ticketGranter(theirs), realm, tgt.ticket, tgt.key, false)
		if err != nil {
			return none, fromKDC(err)
		}
		realm, tgt.ticket, tgt.key = theirs, rep.Ticket, rep.DecryptedEncPart.Key
	}
	service := types.PrincipalName{NameType: nametype.KRB_NT_PRINCIPAL, NameString: []string{k.Service, host}}
	_, rep, err := cl.TGSREQGenerateAndExchange(service, realm, tgt.ticket, tgt.key, false)
	if err != nil {
		return none, fromKDC(err)
	}
	return issuedUntil(serviceTicket{owner, rep.Ticket, rep.DecryptedEncPart.Key}, rep.DecryptedEncPart.EndTime, ticketMemory), nil
}

func ticketGranter(realm string) types.PrincipalName {
	return types.PrincipalName{NameType: nametype.KRB_NT_SRV_INST, NameString: []string{"krbtgt", realm}}
}

func fromKDC(err error) error {
	if failure, ok := errors.AsType[krberror.Krberror](err); ok && failure.RootCause == krberror.NetworkingError {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return err
}

func readConfig(path string) (*config.Config, error) {
	text, err := readIncluding(path, 0)
	if err != nil {
		return nil, fmt.Errorf("read the Kerberos configuration: %w", err)
	}
	conf, err := config.NewFromString(mergeSections(text))
	if _, harmless := errors.AsType[config.UnsupportedDirective](err); err != nil && !harmless {
		return nil, fmt.Errorf("read the Kerberos configuration %s: %w", path, err)
	}
	conf.LibDefaults.DefaultTGSEnctypeIDs = sessionKeyTypes
	return conf, nil
}

// readIncluding follows include and includedir, which the library passes over.
func readIncluding(path string, depth int) (string, error) {
	if depth > 5 {
		return "", fmt.Errorf("%s includes itself", path)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	var all strings.Builder
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff") + "\n") {
		var paths []string
		switch directive, name, _ := strings.Cut(strings.TrimSpace(line), " "); directive {
		case "include":
			paths = []string{strings.TrimSpace(name)}
		case "includedir":
			paths, _ = filepath.Glob(filepath.Join(strings.TrimSpace(name), "*"))
			paths = slices.DeleteFunc(paths, func(path string) bool { return !includedName.MatchString(filepath.Base(path)) })
		default:
			all.WriteString(line)
		}
		for _, path := range paths {
			text, err := readIncluding(path, depth+1)
			if err != nil {
				return "", err
			}
			all.WriteString(text)
		}
	}
	return all.String(), nil
}

var includedName = regexp.MustCompile(`^([\w-]+|[^.].*\.conf)$`)

// mergeSections joins sections of one name, of which the library may keep only
// the last, and leaves out empty ones, which it confuses with the next.
func mergeSections(text string) string {
	sections, name := map[string]string{}, ""
	for line := range strings.Lines(text) {
		switch trimmed := strings.TrimSpace(line); {
		case strings.HasPrefix(trimmed, "["):
			name, _, _ = strings.Cut(trimmed[1:], "]")
		case trimmed != "" && trimmed[0] != '#' && trimmed[0] != ';':
			sections[name] += line
		}
	}
	text = ""
	for _, name := range []string{"libdefaults", "realms", "domain_realm"} {
		if sections[name] != "" {
			text += "[" + name + "]\n" + sections[name]
		}
	}
	return text
}

func (k *Kerberos) principal(conf *config.Config) (name, realm string) {
	name, realm, _ = strings.Cut(k.Principal, "@")
	return name, cmp.Or(realm, conf.LibDefaults.DefaultRealm)
}

func (k *Kerberos) keytabClient(conf *config.Config) (*client.Client, error) {
	data, err := os.ReadFile(k.Keytab)
	if err != nil {
		return nil, fmt.Errorf("read the keytab: %w", err)
	}
	keys := keytab.New()
	if keys.Unmarshal(data) != nil { // its error may quote the keys
		return nil, fmt.Errorf("%s is not a keytab, or is damaged", k.Keytab)
	}
	name, realm := k.principal(conf)
	var held []int32
	var others []string
	for _, e := range keys.Entries {
		if owner := e.Principal.String(); owner == name+"@"+realm {
			held = append(held, e.Key.KeyType)
		} else if !slices.Contains(others, owner) {
			others = append(others, owner)
		}
	}
	if len(held) == 0 {
		return nil, fmt.Errorf("the keytab %s has no key for %s@%s, only for %q", k.Keytab, name, realm, others)
	}
	// The KDC must answer under a key that we have.
	defaults := &conf.LibDefaults
	defaults.DefaultTktEnctypeIDs = slices.DeleteFunc(defaults.DefaultTktEnctypeIDs, func(id int32) bool { return !slices.Contains(held, id) })
	if len(defaults.DefaultTktEnctypeIDs) == 0 {
		defaults.DefaultTktEnctypeIDs = held
	}
	return client.NewWithKeytab(name, realm, keys, conf, client.DisablePAFXFAST(true)), nil
}

// fromKeytab asks the KDC for a ticket-granting ticket.
func (k *Kerberos) fromKeytab(conf *config.Config) (_ *client.Client, tgt serviceTicket, err error) {
	cl, err := k.keytabClient(conf)
	if err != nil {
		return nil, tgt, err
	}
	if _, err := cl.IsConfigured(); err != nil {
		return nil, tgt, fmt.Errorf("%s: %w", k.Config, err)
	}
	req, err := messages.NewASReqForTGT(cl.Credentials.Realm(), conf, cl.Credentials.CName())
	if err != nil {
		return nil, tgt, err
	}
	rep, err := cl.ASExchange(cl.Credentials.Realm(), req, 0)
	if err != nil {
		return nil, tgt, fmt.Errorf("log in as %s with the keytab %s: %w", k.Principal, k.Keytab, fromKDC(err))
	}
	return cl, serviceTicket{ticket: rep.Ticket, key: rep.DecryptedEncPart.Key}, nil
}
