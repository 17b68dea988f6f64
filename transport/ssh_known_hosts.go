package transport

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// knownHosts is an OpenSSH known_hosts file. One that is missing knows no host.
type knownHosts struct {
	path   string
	lines  [][]byte
	lookUp ssh.HostKeyCallback
}

func readKnownHosts(path string) (*knownHosts, error) {
	k := &knownHosts{path: path}
	raw, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		k.lookUp, err = knownhosts.New()
		return k, err
	}
	text, err := readSettingFile("known_hosts", path)
	if err != nil {
		return nil, err
	}
	k.lines = bytes.Split(text, []byte("\n"))
	for i, line := range k.lines {
		k.lines[i] = lowerHostNames(line)
	}
	if text = bytes.Join(k.lines, []byte("\n")); bytes.Equal(raw, text) {
		k.lookUp, err = knownhosts.New(path)
	} else {
		k.lookUp, err = parseKnownHosts(text)
	}
	if err != nil {
		return nil, errSetting("known_hosts", path, err)
	}
	return k, nil
}

// lowerHostNames puts a line's names in lower case, unless they are hashed. OpenSSH ignores their case, and the parser does not.
func lowerHostNames(line []byte) []byte {
	words := bytes.Fields(line)
	if len(words) > 0 && words[0][0] == '@' {
		words = words[1:]
	}
	if len(words) == 0 || words[0][0] == '|' || words[0][0] == '#' {
		return line
	}
	return bytes.Replace(line, words[0], bytes.ToLower(words[0]), 1)
}

// check looks a host up in lower case, as OpenSSH writes it. Another program may have hashed it as it was typed.
func (k *knownHosts) check(hostPort string, remote net.Addr, key ssh.PublicKey) error {
	err := k.lookUp(strings.ToLower(hostPort), remote, key)
	if mismatch, ok := errors.AsType[*knownhosts.KeyError](err); ok && len(mismatch.Want) == 0 {
		return k.lookUp(hostPort, remote, key)
	}
	return err
}

// parseKnownHosts goes by way of a file, which is all that the parser reads.
func parseKnownHosts(text []byte) (ssh.HostKeyCallback, error) {
	file, err := os.CreateTemp("", "known_hosts")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(text)
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	return knownhosts.New(file.Name())
}

func (k *knownHosts) verify(hostPort string, remote net.Addr, key ssh.PublicKey) error {
	err := k.check(hostPort, remote, key)
	if err == nil {
		return nil
	}
	shown := key.Type() + " " + ssh.FingerprintSHA256(key)
	mismatch, ok := errors.AsType[*knownhosts.KeyError](err)
	switch {
	case !ok:
		return newServerError(Refused, "the host key "+shown+" is not trusted", "ask the server's owner, and correct "+k.path).
			withDetail(err)
	case len(mismatch.Want) > 0:
		return newServerError(Refused, "the host key has changed to "+shown+", so this may be an impostor",
			fmt.Sprintf("if the server's owner confirms it, replace line %d of %s", mismatch.Want[0].Line, k.path))
	}
	host, port, _ := net.SplitHostPort(hostPort)
	return newServerError(Refused, "the host key "+shown+" is unknown",
		fmt.Sprintf("if the server's owner confirms it, add the output of `ssh-keyscan -p %s %s` to %s", port, host, k.path))
}

// algorithms puts first those for which the host's key is known. A server has
// several keys, and would look like an impostor if it showed another.
func (k *knownHosts) algorithms(hostPort string, remote net.Addr) []string {
	var known []string
	// Looking up a key that no host has yields all the keys of this one.
	nobody, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	if mismatch, ok := errors.AsType[*knownhosts.KeyError](k.check(hostPort, remote, nobody)); ok {
		for _, want := range mismatch.Want {
			switch {
			case k.isAuthority(want.Line):
				known = append(known, ssh.CertAlgoED25519v01, ssh.CertAlgoECDSA256v01, ssh.CertAlgoECDSA384v01,
					ssh.CertAlgoECDSA521v01, ssh.CertAlgoRSASHA512v01, ssh.CertAlgoRSASHA256v01)
			case want.Key.Type() == ssh.KeyAlgoRSA:
				known = append(known, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256, ssh.KeyAlgoRSA)
			default:
				known = append(known, want.Key.Type())
			}
		}
	}
	for _, other := range []string{ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521,
		ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256, ssh.KeyAlgoRSA} {
		if !slices.Contains(known, other) {
			known = append(known, other)
		}
	}
	return known
}

func (k *knownHosts) isAuthority(line int) bool {
	return line <= len(k.lines) && bytes.HasPrefix(bytes.TrimSpace(k.lines[line-1]), []byte("@cert-authority"))
}
