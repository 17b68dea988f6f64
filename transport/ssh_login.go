package transport

import (
	"cmp"
	"errors"
	"net"
	"os"
	"os/user"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"example.org/dbremote/internal/home"
)

// An sshLogin is what it takes to log in to one SSH server.
type sshLogin struct {
	endpoint
	knownHosts string
	keys       []ssh.Signer // nil to use the password, or else the agent and the usual keys
}

func newSSHLogin(at endpoint, s Settings) (*sshLogin, error) {
	l := &sshLogin{endpoint: at, knownHosts: cmp.Or(s.KnownHosts, inSSHFolder("known_hosts"))}
	if l.knownHosts == "" {
		return nil, newError(WrongAddress, "there is no home folder to find known_hosts in", "set the link's known_hosts")
	}
	if l.user == "" {
		me, err := user.Current()
		if err != nil {
			return nil, newError(WrongAddress, "the URL names no user", "write it as sftp://USER@HOST/PATH")
		}
		l.user = me.Username[strings.LastIndex(me.Username, `\`)+1:]
	}
	if s.KeyFile == "" {
		return l, nil
	}
	return l, l.readKey(s.KeyFile)
}

// inSSHFolder returns "" if there is no home folder.
func inSSHFolder(name string) string {
	path, _ := home.Expand("~/.ssh/" + name)
	return path
}

func (l *sshLogin) readKey(path string) error {
	key, err := readPrivateKey(path)
	if err != nil {
		return err
	}
	passphrase := ""
	if key.isLocked() {
		if l.password == "" && os.Getenv("SSH_AUTH_SOCK") != "" {
			return nil // the agent may hold it unlocked
		}
		passphrase, l.password = l.password, "" // a passphrase is not for the server to see
	}
	l.keys, err = key.signers(passphrase)
	if errors.Is(err, errKeyLocked) {
		return newError(Refused, "the key "+path+" is locked", "give its passphrase as the link's password, or add it to ssh-agent")
	}
	if err != nil {
		return newError(WrongAddress, "cannot use the key "+path,
			"rewrite it with `ssh-keygen -p -Z aes256-ctr -f FILE`, or make an Ed25519, ECDSA or RSA key").withDetail(err)
	}
	return nil
}

func (l *sshLogin) connect(mon *ioMonitor) (*ssh.Client, error) {
	hosts, err := readKnownHosts(l.knownHosts)
	if err != nil {
		return nil, err
	}
	conn, err := mon.dial("tcp", l.hostPort())
	if err != nil {
		return nil, err
	}
	var trusted atomic.Bool
	client, channels, requests, err := ssh.NewClientConn(conn, l.hostPort(), &ssh.ClientConfig{
		User:              l.user,
		Auth:              l.methods(mon),
		HostKeyAlgorithms: hosts.algorithms(l.hostPort(), conn.RemoteAddr()),
		HostKeyCallback: func(host string, remote net.Addr, key ssh.PublicKey) error {
			err := hosts.verify(host, remote, key)
			trusted.Store(err == nil)
			return err
		},
	})
	_, noCommonAlgorithm := errors.AsType[*ssh.AlgorithmNegotiationError](err)
	switch {
	case noCommonAlgorithm:
		return nil, newServerError(Refused, "the server offers only outdated or unknown ciphers", "ask its owner to update it").withDetail(err)
	case err == nil:
		return ssh.NewClient(client, channels, requests), nil
	case classify(err).Kind != Other:
		return nil, err
	case trusted.Load():
		return nil, errLogin(errors.New("as " + l.user + ", with " + l.credentials()))
	}
	return nil, errProtocol(err)
}

func (l *sshLogin) credentials() string {
	switch {
	case l.keys != nil:
		return "the key " + ssh.FingerprintSHA256(l.keys[len(l.keys)-1].PublicKey())
	case l.password != "":
		return "a password"
	}
	return "any keys of ssh-agent and ~/.ssh"
}

func (l *sshLogin) methods(mon *ioMonitor) []ssh.AuthMethod {
	var methods []ssh.AuthMethod
	if l.keys != nil {
		methods = append(methods, ssh.PublicKeys(l.keys...))
	}
	if l.password != "" {
		methods = append(methods, ssh.Password(l.password), ssh.KeyboardInteractive(l.answer))
	}
	if methods == nil {
		methods = append(methods, ssh.PublicKeys(slices.Concat(agentKeys(mon), defaultKeys())...))
	}
	return methods
}

// answer gives the password to each question whose answer would not be shown.
func (l *sshLogin) answer(_, _ string, questions []string, shown []bool) ([]string, error) {
	answers := make([]string, len(questions))
	for i := range answers {
		if !shown[i] {
			answers[i] = l.password
		}
	}
	return answers, nil
}

// agentKeys yields none if there is no agent: cron often inherits a dead socket.
func agentKeys(mon *ioMonitor) []ssh.Signer {
	path := os.Getenv("SSH_AUTH_SOCK")
	if path == "" {
		return nil
	}
	conn, err := mon.dial("unix", path)
	if err != nil {
		return nil
	}
	conn.auxiliary = true
	keys, _ := agent.NewClient(conn).Signers()
	return keys
}

// defaultKeys are those that ssh would try, unless they are locked.
func defaultKeys() []ssh.Signer {
	var keys []ssh.Signer
	for _, name := range []string{"id_ed25519", "id_ecdsa", "id_rsa"} {
		if key, err := readPrivateKey(inSSHFolder(name)); err == nil {
			usable, _ := key.signers("")
			keys = append(keys, usable...)
		}
	}
	return keys
}
