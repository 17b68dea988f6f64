package statement

import (
	"reflect"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
)

// sqlRemoteStatementTypes are the statements of SQL Remote whose work is done here by
// commands. None changes the catalog: each passes if it says what is so already.
func sqlRemoteStatementTypes() []statementType {
	return slices.Concat([]statementType{
		accept("GRANT PUBLISH TO", grantPublish),
		accept("REVOKE PUBLISH FROM", revokePublish),
		accept("GRANT CONSOLIDATE TO", grantConsolidate),
		accept("REVOKE CONSOLIDATE FROM", revokeConsolidate),
		accept("GRANT REMOTE DBA TO", remoteDBA),
		accept("REVOKE REMOTE DBA FROM", remoteDBA),
		accept("CREATE REMOTE MESSAGE TYPE", setMessageType),
		accept("CREATE REMOTE TYPE", setMessageType),
		accept("ALTER REMOTE MESSAGE TYPE", setMessageType),
		accept("ALTER REMOTE TYPE", setMessageType),
		accept("DROP REMOTE MESSAGE TYPE", dropMessageType),
		accept("DROP REMOTE TYPE", dropMessageType),
	},
		refuse("SET REMOTE OPTION is replaced by `dbremote link set URL` and by the links of the configuration file, which also "+
			"holds logins", "SET REMOTE"),
		refuse("the agent has no database options: use its flags or the configuration file, and RESOLVE UPDATE for conflicts",
			"SET OPTION", "SET TEMPORARY OPTION"),
		refuse("REMOTE RESET is replaced by `dbremote extract --replace`, which starts a remote afresh from one snapshot",
			"REMOTE RESET"),
		refuse("a remote needs no database user, so GRANT REMOTE TO name is enough: use the database's own shell for its users",
			"GRANT CONNECT", "REVOKE CONNECT", "CREATE USER"),
	)
}

type oneName struct {
	Name name `parser:"@@"`
}

type grantConsolidateStmt struct {
	Name  name         `parser:"@@"`
	Terms []remoteTerm `parser:"@@*"`
}

type messageTypeStmt struct {
	Link    linkName       `parser:"@@"`
	Address *stringLiteral `parser:"('ADDRESS' @@)?"`
}

func grantPublish(s *script, o *oneName) error {
	if !catalog.SameName(o.Name.text, s.catalog.Site) {
		return failf(o.Name.offset, "this site is %s, not %s: GRANT PUBLISH is replaced by `dbremote init --name`",
			s.catalog.Site, o.Name)
	}
	s.notef("GRANT PUBLISH changes nothing: this site is %s already.", s.catalog.Site)
	return nil
}

func revokePublish(s *script, o *oneName) error {
	if catalog.SameName(o.Name.text, s.catalog.Site) {
		return failf(o.Name.offset, "a site keeps the name that `dbremote init --name` gave it: leave REVOKE PUBLISH out")
	}
	s.notef("REVOKE PUBLISH changes nothing: this site is %s, not %s.", s.catalog.Site, o.Name)
	return nil
}

func grantConsolidate(s *script, c *grantConsolidateStmt) error {
	parent := s.peers[catalog.Fold(c.Name.text)]
	if parent == nil || !parent.Consolidated {
		return failf(c.Name.offset,
			"%s is not this site's consolidated site: GRANT CONSOLIDATE is replaced by running `dbremote extract` there", c.Name)
	}
	wanted := *parent
	if err := setTerms(s, []*catalog.Peer{&wanted}, c.Terms); err != nil {
		return err
	}
	if wanted.Address != parent.Address {
		return failf(s.offset, "the address of %s is %s: it is chosen there, by `dbremote init --address`",
			parent.Name, show(parent.Address))
	}
	if !reflect.DeepEqual(&wanted, parent) {
		return failf(s.offset, "these are not the terms that %s set: change them there, with ALTER REMOTE %s",
			parent.Name, quoteName(s.catalog.Site))
	}
	s.notef("GRANT CONSOLIDATE changes nothing: %s is this site's consolidated site already.", parent.Name)
	return nil
}

func revokeConsolidate(s *script, l *nameList) error {
	for _, n := range l.Names {
		if p := s.peers[catalog.Fold(n.text)]; p != nil && p.Consolidated {
			return failf(n.offset, "a remote cannot leave its consolidated site: "+
				"run REVOKE REMOTE FROM %s at %s, or `dbremote extract` a new copy from another site",
				quoteName(s.catalog.Site), p.Name)
		}
		s.notef("REVOKE CONSOLIDATE changes nothing: %s is not this site's consolidated site.", n)
	}
	return nil
}

func remoteDBA(s *script, _ *nameList) error {
	s.notef("Granting or revoking REMOTE DBA changes nothing: the agent has the rights of the user who runs it.")
	return nil
}

func setMessageType(s *script, m *messageTypeStmt) error {
	linkName, err := m.Link.catalogName()
	if err != nil {
		return err
	}
	if a := m.Address; a != nil && a.text != "" && a.text != s.catalog.Address {
		return failf(a.offset, "this site's address is %s: a message type is replaced by `dbremote init --address`, with "+
			"`dbremote link set` or the configuration file for the link",
			show(s.catalog.Address))
	}
	if linkName == "" {
		s.notef("REMOTE MESSAGE TYPE changes nothing: the default link is set by `dbremote link set`.")
	} else {
		s.notef("REMOTE MESSAGE TYPE changes nothing: to use TYPE %[1]s, name a link %[1]s in the configuration file.",
			show(linkName))
	}
	return nil
}

func dropMessageType(s *script, l *linkName) error {
	linkName, err := l.catalogName()
	if err != nil {
		return err
	}
	for _, p := range s.catalog.Peers {
		if p.LinkName == linkName {
			return failf(s.offset, "%s uses this link: "+
				"move it with ALTER REMOTE, or change the link with `dbremote link set` or in the configuration file", p.Name)
		}
	}
	for _, ch := range s.catalog.Channels {
		if linkName != "" && ch.LinkName == linkName {
			return failf(s.offset,
				"channel %s uses this link: move it with ALTER CHANNEL, or change the link in the configuration file", ch.Name)
		}
	}
	s.notef("DROP REMOTE MESSAGE TYPE changes nothing: links are in the configuration file, or set by `dbremote link set`.")
	return nil
}
