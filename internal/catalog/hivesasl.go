package catalog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/spnego"

	"icefs/internal/base/kerberos"
)

const (
	saslProperty    = "hive.metastore.sasl.enabled"
	serviceProperty = "hive.metastore.kerberos.principal"
)

// The kinds of message in Thrift's SASL handshake.
const (
	saslStart    = 1
	saslOK       = 2
	saslComplete = 5
)

// saslUnprotected is the bit of the security layer that only authenticates (RFC 4752).
const saslUnprotected = 1

// errLogin marks a failure that another try would meet too.
var errLogin = errors.New("cannot log in")

// A hiveLogin authenticates connections to a metastore that is behind Kerberos.
type hiveLogin struct {
	*kerberos.Login
	// service is the metastore's principal without its realm, in which _HOST stands for its host.
	service string
}

// newHiveLogin returns nil for a metastore that takes plain Thrift.
func newHiveLogin(properties map[string]string) *hiveLogin {
	service, _, _ := strings.Cut(properties[serviceProperty], "@")
	if !strings.EqualFold(properties[saslProperty], "true") && (service == "" || properties[saslProperty] != "") {
		return nil
	} else if service == "" {
		service = "hive/_HOST"
	}
	return &hiveLogin{kerberos.NewLogin(properties), service}
}

func (l *hiveLogin) authenticate(conn io.ReadWriter, address string) error {
	user, err := l.Client()
	if err != nil {
		return fmt.Errorf("%w to %s: %w", errLogin, address, err)
	}
	host, _, _ := net.SplitHostPort(address)
	service := strings.ReplaceAll(l.service, "_HOST", strings.ToLower(host))
	ticket, key, err := user.GetServiceTicket(service)
	if err != nil {
		return fmt.Errorf("%w to %s as %s (%w): check %s, and the host's name in uri", errLogin, address, service, err, serviceProperty)
	}
	request, err := spnego.NewKRB5TokenAPREQ(user, ticket, key, []int{gssapi.ContextFlagInteg, gssapi.ContextFlagConf}, nil)
	if err != nil {
		return err
	}
	sasl := &saslExchange{conn: conn, address: address}
	sasl.send(saslStart, []byte("GSSAPI"), nil)
	token, err := request.Marshal()
	sasl.send(saslOK, token, err)
	answer := sasl.receive(saslOK)
	if sasl.err != nil {
		return sasl.err
	}
	// Only the real service can sign its offer with the ticket's key.
	var offer gssapi.WrapToken
	if err = offer.Unmarshal(answer, true); err == nil {
		_, err = offer.Verify(key, keyusage.GSSAPI_ACCEPTOR_SEAL)
	}
	if err != nil || len(offer.Payload) != 4 {
		return fmt.Errorf("%w: %s did not prove that it is %s: check %s, and that its keys are AES", errLogin, address, service, serviceProperty)
	} else if offer.Payload[0]&saslUnprotected == 0 {
		return fmt.Errorf("%w: %s signs or encrypts its traffic, which icefs cannot: add authentication to its hadoop.rpc.protection", errLogin, address)
	}
	choice, err := gssapi.NewInitiatorWrapToken([]byte{saslUnprotected, 0, 0, 0}, key)
	if err == nil {
		token, err = choice.Marshal()
	}
	sasl.send(saslComplete, token, err)
	sasl.receive(saslComplete)
	return sasl.err
}

// A saslExchange does nothing more after its first error.
type saslExchange struct {
	conn    io.ReadWriter
	address string
	err     error
}

func (s *saslExchange) send(kind byte, payload []byte, payloadErr error) {
	if s.err = errors.Join(s.err, payloadErr); s.err == nil {
		_, s.err = s.conn.Write(append(binary.BigEndian.AppendUint32([]byte{kind}, uint32(len(payload))), payload...))
	}
}

func (s *saslExchange) receive(want byte) (payload []byte) {
	var header struct {
		Kind   byte
		Length uint32
	}
	if s.err == nil {
		s.err = binary.Read(s.conn, binary.BigEndian, &header)
	}
	if s.err == nil {
		const maxPayload = 64 << 10
		payload, s.err = io.ReadAll(io.LimitReader(s.conn, int64(min(header.Length, maxPayload))))
	}
	if s.err == nil && header.Kind != want {
		s.err = fmt.Errorf("%w: %s answered %.200q: check %s, and this machine's clock", errLogin, s.address, payload, serviceProperty)
	}
	return payload
}
