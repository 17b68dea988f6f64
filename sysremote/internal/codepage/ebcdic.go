package codepage

import (
	"fmt"
	"strings"
)

// nationalPages are the EBCDIC pages that differ from IBM037 only in where some characters are: the byte
// that is from[i] in IBM037 is to[i] in them. Each has two numbers, and the plain one has ¤ in place of €.
var nationalPages = []struct {
	plain, euro int
	from, to    string
}{
	{273, 1141, "ä¢|ß!¬Ä¦@¤~^§[]{ö}ü\\ÖÜ", "{Ä!~Ü^[ö§€ß¢@¬|ä¦ü}Ö\\]"},           // Germany, Austria
	{277, 1142, "å¢|!$¬Å¦ø#@ØæÆ¤~^[]{}ü", "}#!€Å^$ø¦ÆØ@{[]ü¢¬|æå~"},             // Denmark, Norway
	{278, 1143, "äå¢|é!$¬ÄÅ¦É`#@¤~^§[]{ö}ü\\Ö", "{}§!`€Å^#$ö\\éÄÖ]ü¢[¬|ä¦å~É@"}, // Finland, Sweden
	{280, 1144, "àç¢|éèì!¬¦`#@°¤~^£§[]{ò}ù\\", "{\\°!]}~é^òù£§[€ì¢#@¬|à¦è`ç"},   // Italy
	{284, 1145, "ñ¢!Ñ¦#¤~^[]¨", "¦[]#ñÑ€¨¢^!~"},                                 // Spain
	{285, 1146, "¢$¤~^£[¯", "$£€¯¢[^~"},                                         // United Kingdom
	{297, 1147, "àç¢|éè!¬¦`#@°¤µ~^£§[]¨{}ù\\", "@\\°!{}§^ùµ£à[€`¨¢#]¬|~éè¦ç"},   // France
	{500, 1148, "¢|!¬¤^[]", "[!]^€¢¬|"},                                         // international
	{871, 1149, "¢|!¬`@ðþæÆ¤~ÐÞ^[]´{ö}\\Ö", "Þ!ÆÖðÐ`{}]€ö@[¢¬|\\þ~æ´^"},         // Iceland
}

// nationalEBCDIC returns what corrects text that was read as IBM037, or nil if the name is none of these pages.
func nationalEBCDIC(name string) *strings.Replacer {
	for _, n := range nationalPages {
		to := n.to
		switch name {
		case fmt.Sprint("IBM", n.plain), fmt.Sprint("CP", n.plain):
			to = strings.ReplaceAll(to, "€", "¤")
		case fmt.Sprint("IBM0", n.euro), fmt.Sprint("CP0", n.euro), fmt.Sprint("CCSID0", n.euro):
		default:
			continue
		}
		var pairs []string
		from := []rune(n.from)
		for i, r := range []rune(to) {
			pairs = append(pairs, string(from[i]), string(r))
		}
		return strings.NewReplacer(pairs...)
	}
	return nil
}
