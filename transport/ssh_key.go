package transport

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/youmark/pkcs8"
	"golang.org/x/crypto/ssh"
)

const lockedPKCS8 = "ENCRYPTED PRIVATE KEY"

// errKeyLocked is a key whose passphrase is missing or wrong.
var errKeyLocked = errors.New("the key is locked")

// A privateKey is the part of a key file that counts, still encrypted if it is locked.
type privateKey struct {
	path  string
	block *pem.Block
}

// readPrivateKey passes over what OpenSSL writes before a key: the curve's parameters, or certificates.
func readPrivateKey(path string) (privateKey, error) {
	const derSequence = 0x30
	if der, err := os.ReadFile(path); err == nil && len(der) > 0 && der[0] == derSequence && !utf8.Valid(der) {
		for _, kind := range []string{"PRIVATE KEY", "RSA PRIVATE KEY", "EC PRIVATE KEY"} {
			if block := (&pem.Block{Type: kind, Bytes: der}); parses(block) {
				return privateKey{path, block}, nil
			}
		}
		return privateKey{path, &pem.Block{Type: lockedPKCS8, Bytes: der}}, nil
	}
	text, err := readSettingFile("key_file", path)
	if err != nil {
		return privateKey{}, err
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, "PRIVATE KEY") {
			return privateKey{path, block}, nil
		}
	}
	return privateKey{}, errSetting("key_file, which must be a private key in OpenSSH or PEM form", path, errors.New("it holds none"))
}

func parses(block *pem.Block) bool {
	_, err := ssh.ParseRawPrivateKey(pem.EncodeToMemory(block))
	return err == nil
}

func (k privateKey) isLockedPKCS8() bool { return k.block.Type == lockedPKCS8 }

func (k privateKey) isLocked() bool {
	_, err := ssh.ParseRawPrivateKey(pem.EncodeToMemory(k.block))
	_, locked := errors.AsType[*ssh.PassphraseMissingError](err)
	return locked || k.isLockedPKCS8()
}

// signers returns the key, after its certificate if ssh-keygen has put one beside it.
func (k privateKey) signers(passphrase string) ([]ssh.Signer, error) {
	key, err := k.unlock(passphrase)
	if err != nil {
		return nil, err
	}
	text, _ := os.ReadFile(k.path + "-cert.pub")
	public, _, _, _, _ := ssh.ParseAuthorizedKey(text)
	if certificate, ok := public.(*ssh.Certificate); ok {
		if certified, err := ssh.NewCertSigner(certificate, key); err == nil {
			return []ssh.Signer{certified, key}, nil
		}
	}
	return []ssh.Signer{key}, nil
}

func (k privateKey) unlock(passphrase string) (ssh.Signer, error) {
	switch {
	case !k.isLocked():
		return ssh.ParsePrivateKey(pem.EncodeToMemory(k.block))
	case passphrase == "":
		return nil, errKeyLocked
	case k.isLockedPKCS8():
		key, err := pkcs8.ParsePKCS8PrivateKey(k.block.Bytes, []byte(passphrase))
		if err != nil && mentions(err.Error(), "incorrect password") {
			return nil, errKeyLocked
		} else if err != nil {
			return nil, err
		}
		return ssh.NewSignerFromKey(key)
	}
	key, err := ssh.ParsePrivateKeyWithPassphrase(pem.EncodeToMemory(k.block), []byte(passphrase))
	if errors.Is(err, x509.IncorrectPasswordError) {
		return nil, errKeyLocked
	}
	return key, err
}
