package postgres

// An inspector asks the server what its catalog says of tables, types and the user's rights.
// Each question stands in the file of the feature that needs the answer.
type inspector struct{ on *session }

func (db *database) inspect() inspector { return inspector{db.main} }
