package transport_test

import (
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh/knownhosts"

	"example.org/dbremote/testsuite/servers"
	"example.org/dbremote/transport"
)

func TestSFTPWithKeysAsTheToolsWriteThem(t *testing.T) {
	const ec = "openssl ecparam -genkey -name prime256v1 -out plain; chmod 600 plain; ssh-keygen -y -f plain >key.pub; "
	for name, script := range map[string]string{
		"parameters first":     ec + "cp plain key",
		"DER":                  ec + "openssl ec -in plain -outform DER -out key",
		"locked PEM":           ec + "openssl ec -in plain -aes256 -passout pass:sesame -out key",
		"locked PKCS 8":        ec + "openssl pkey -in plain -aes256 -passout pass:sesame -out key",
		"locked DER":           ec + "openssl pkcs8 -topk8 -in plain -outform DER -passout pass:sesame -out key",
		"locked by scrypt":     ec + "openssl pkcs8 -topk8 -scrypt -in plain -passout pass:sesame -out key",
		"after a certificate":  ec + "openssl req -x509 -config /dev/null -subj /CN=a -key plain -out key; cat plain >>key",
		"locked by ssh-keygen": "ssh-keygen -q -t ecdsa -m PKCS8 -N sesame -f key",
		"with a certificate": "for k in key ca; do ssh-keygen -q -t ed25519 -N '' -f $k; done; ssh-keygen -q -s ca -I shop -n shop key.pub; " +
			"echo cert-authority $(cat ca.pub) >key.pub",
	} {
		t.Run(name, func(t *testing.T) {
			p, command := sftpKind.place(t), exec.Command("sh", "-ec", script+"; cat key.pub >>$0", servers.Setting(t, "SFTP_SHOP_KEY")+".pub")
			command.Dir = t.TempDir()
			command.Env = append(os.Environ(), "PATH="+os.Getenv("PATH")+":"+servers.Setting(t, "SFTP_PROGRAMS"))
			if output, err := command.CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, output)
			}
			if p.shop.KeyFile, p.shop.Password = filepath.Join(command.Dir, "key"), ""; strings.HasPrefix(name, "locked") {
				p.shop.Password = "wrong"
				_, err := transport.Open(p.shop)
				wantKind(t, err, transport.Refused, "locked")
				p.shop.Password = "sesame"
			}
			await(t, open(t, p.shop), p.address, 0)
		})
	}
}

func TestSFTPHostNameInAnyLetterCase(t *testing.T) {
	p := sftpKind.place(t)
	port := servers.URL(t, "SFTP", "hq").Port()
	_, key, _ := strings.Cut(read(t, p.hq.KnownHosts), " ")
	p.hq.URL = editURL(t, p.hq.URL, func(u *url.URL) { u.Host = "LocalHost:" + port })
	for _, name := range []string{"[localhost]:" + port, "[LOCALHOST]:" + port,
		knownhosts.HashHostname("[localhost]:" + port), knownhosts.HashHostname("[LocalHost]:" + port)} {
		p.hq.KnownHosts = write(t, filepath.Join(t.TempDir(), "known_hosts"), name+" "+key)
		await(t, open(t, p.hq), p.address, 0)
	}
}
