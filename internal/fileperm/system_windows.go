package fileperm

import "io/fs"

const supported = false

func accessOf(fs.FileInfo) access { return access{} }

func umask() fs.FileMode { return 0 }
