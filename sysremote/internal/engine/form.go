package engine

// A Form says how a column converts a value that comes from a column of another type, so that a
// verification can compare the two. The numbers travel in messages.
type Form uint8

// The forms.
const (
	// AsGiven keeps every value as it is.
	AsGiven Form = iota
	// AsText turns numbers into text, and AsPadded also adds spaces.
	AsText
	AsPadded
	// AsBlob turns text into its bytes.
	AsBlob
	// AsNumber keeps a number's value, but not its class or its spelling.
	AsNumber
	// AsDouble and AsSingle take the nearest real of 64 or 32 bits.
	AsDouble
	AsSingle
	AsBoolean
	// AsTime respells a date, a time of day or both, in UTC.
	AsTime
	AsUUID
	AsJSON
	// AsUnknown may respell a value in a way that only the database knows.
	AsUnknown
	// AsDuration keeps only the length of an interval. Only a site with Django's spelling has it, which no released site makes.
	AsDuration
)
