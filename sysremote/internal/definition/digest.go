package definition

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/store"
)

// Digests sums up a remote's definition and share. The site stores that, to find out later what the remote has to be sent.
func (b *Builder) Digests(remote *catalog.Peer, def *Definition) (*store.SentDefinition, error) {
	sent := &store.SentDefinition{
		Definition: digestOf(def), Address: remote.Address, LinkName: remote.LinkName, Tables: map[change.TableID]store.SentTable{},
	}
	for _, v := range b.plan.Share(remote.Name).Views() {
		sent.Tables[v.Table.ID] = v.Digest()
	}
	if len(def.Channels) > 0 {
		sent.Channels, sent.Links = map[string]string{}, map[string]string{}
	}
	for _, ch := range def.Channels {
		// The changes on a channel depend on the definition, less what is known not to concern them.
		part := *def
		part.Address, part.Terms, part.Keys, part.Rules = "", catalog.Terms{}, catalog.KeyBlocks{}, nil
		part.Counters, part.NoGlobalKeys, part.AsksTriggers = nil, false, false
		part.Standbys, part.Standby = catalog.Standbys{}, false
		part.Tables = slices.DeleteFunc(slices.Clone(def.Tables), func(t *catalog.Table) bool { return !slices.Contains(ch.Tables, t.ID) })
		part.Arrangement = partOf(def.Arrangement, ch.Name)
		var err error
		if part.Dump, err = b.dump(part.Tables); err != nil {
			return nil, err
		}
		sent.Channels[ch.Name], sent.Links[ch.Name] = digestOf(&part), ch.LinkName
	}
	return sent, nil
}

// ChannelDigests sums up the tables and the group of each channel.
func ChannelDigests(a catalog.Arrangement) map[string]string {
	digests := map[string]string{}
	for _, channel := range a.ChannelNames() {
		digests[channel] = digestOf(partOf(a, channel))
	}
	return digests
}

// partOf returns one channel's tables, and its group.
func partOf(a catalog.Arrangement, channel string) (part catalog.Arrangement) {
	for _, ch := range a.Channels {
		// Main has the tables that the others lack.
		if ch.Name == channel || channel == catalog.MainChannel {
			part.Channels = append(part.Channels, &catalog.Channel{Tables: ch.Tables})
		}
	}
	if g := a.GroupOf(channel); g != nil {
		part.Groups = []*catalog.Group{g}
	}
	return part
}

func digestOf[T *Definition | catalog.Arrangement](value T) string {
	encoded, _ := json.Marshal(value) // Plain values always encode.
	digest := sha256.Sum256(encoded)
	return hex.EncodeToString(digest[:])
}
