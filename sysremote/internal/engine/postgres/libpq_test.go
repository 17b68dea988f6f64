package postgres

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/testsuite/servers"
)

func TestParametersOfLibpqDoNotReachTheServer(t *testing.T) {
	plain := servers.SharedPostgres(t).NewDatabase(t).OwnerURL
	named := strings.Replace(plain, "127.0.0.1", "db.invalid", 1)
	for _, address := range []string{
		plain + "&keepalives=1&keepalives_idle=30&keepalives_interval=5&keepalives_count=3&tcp_user_timeout=1000",
		plain + "&gssencmode=disable&gsslib=gssapi&gssdelegation=0&sslcompression=0&replication=false&load_balance_hosts=random",
		plain + "&ssl_min_protocol_version=TLSv1.2&ssl_max_protocol_version=TLSv1.3&sslcrl=missing&fallback_application_name=a",
		named + "&hostaddr=127.0.0.1",
	} {
		db, err := Open(address, engine.Options{})
		if err != nil {
			t.Fatal(err)
		}
		db.Close()
	}
}

func TestParametersOfLibpqTakeEffect(t *testing.T) {
	c, err := parse("postgres:///db?hostaddr=127.0.0.2&requiressl=1&ssl_min_protocol_version=TLSv1.3&fallback_application_name=a")
	if err != nil {
		t.Fatal(err)
	}
	if c.Host != "127.0.0.2" || len(c.Fallbacks) > 0 || c.TLSConfig.MinVersion != tls.VersionTLS13 || c.RuntimeParams["application_name"] != "a" {
		t.Errorf("got host %s, %d fallbacks, TLS %x and %v", c.Host, len(c.Fallbacks), c.TLSConfig.MinVersion, c.RuntimeParams)
	}
	if c, err = parse("postgres://a.invalid,b.invalid/db?hostaddr=127.0.0.2,127.0.0.3"); err != nil {
		t.Fatal(err)
	}
	if found, err := c.LookupFunc(t.Context(), "b.invalid"); fmt.Sprint(found) != "[127.0.0.3]" {
		t.Errorf("the second host is at %v, %v", found, err)
	}
	for _, bad := range []string{"gssencmode=require", "hostaddr=name", "keepalives_idle=x", "ssl_min_protocol_version=3", "oauth_issuer=x"} {
		name, _, _ := strings.Cut(bad, "=")
		if _, err := parse("postgres://a.invalid/db?" + bad); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", bad, err)
		}
	}
}

func TestRevokedCertificateIsRefused(t *testing.T) {
	_, key, _ := ed25519.GenerateKey(nil)
	issuer := &x509.Certificate{Subject: pkix.Name{CommonName: "CA"}, KeyUsage: x509.KeyUsageCRLSign, SubjectKeyId: []byte{1}}
	entry := x509.RevocationListEntry{SerialNumber: big.NewInt(7), RevocationTime: issuer.NotAfter.AddDate(2000, 0, 0)}
	list := &x509.RevocationList{Number: big.NewInt(1), RevokedCertificateEntries: []x509.RevocationListEntry{entry}}
	encoded, err := x509.CreateRevocationList(nil, list, issuer, key)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "1a2b.r0"), pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: encoded}), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PGSSLCRLDIR", dir)
	c, err := parse("postgres://a.invalid/db?sslmode=require")
	if err != nil {
		t.Fatal(err)
	}
	list, _ = x509.ParseRevocationList(encoded)
	for serial, revoked := range map[int64]bool{7: true, 8: false} {
		shown := []*x509.Certificate{{RawIssuer: list.RawIssuer, SerialNumber: big.NewInt(serial)}}
		if err := c.TLSConfig.VerifyConnection(tls.ConnectionState{PeerCertificates: shown}); (err != nil) != revoked {
			t.Errorf("certificate %d: got %v", serial, err)
		}
	}
}
