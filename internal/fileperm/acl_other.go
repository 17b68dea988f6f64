//go:build !linux

package fileperm

func hasACL(string) bool { return false }
